"""Build a bundle's network. A custom network is built only from the code that it was trained with.

A bundle stores hashes of that code, never the code. It is taken from the workspace around the working directory, from
the import path, or from the git commit of a release in that workspace.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from safetensors.torch import load_file
from torch import nn

from medts.bundle import WEIGHTS, CustomNetwork, Manifest
from medts.errors import ConfigError, MedtsError
from medts.models import NetworkConfig, find_workspace_root, require_network_class
from medts.registry.network_source import NETS_PACKAGE, NetworkSource, find_network_sources
from medts.registry.refs import open_catalogue
from medts.training import forward
from medts.training.machine import DeviceContext
from medts.training.windows import Windows

PROBE_AMPLITUDES_MV = (0.03, 1.0)
"""The standard deviations of the probe windows: typical of EEG and of ECG."""
MAX_PROBE_LOGIT_COUNT = 64
PROBE_TOLERANCE = 5e-3
"""Relative to the largest probe logit. It allows for TensorFloat-32 rounding on a GPU."""


def load_network(
    manifest: Manifest, bundle_directory: Path, sources: Iterable[NetworkSource] | None = None
) -> nn.Module:
    """Build the network of `manifest` with the weights in `bundle_directory`.

    Parameters
    ----------
    sources
        The candidates for a custom network's code. Default: all locations that the module's docstring lists.

    Raises
    ------
    ConfigError
        If no candidate has the recorded hashes, or if the network's logits differ from the recorded ones.
    """
    network_config = manifest.network
    if not network_config.is_custom:
        network = network_config.build()
        network.load_state_dict(load_file(bundle_directory / WEIGHTS))
        return network
    source = _select_source(manifest, bundle_directory, _find_all_sources(manifest) if sources is None else sources)
    network = _build_custom_network(network_config, source, bundle_directory)
    if manifest.custom_network and (expected_logits := manifest.custom_network.probe_logits):
        actual_logits = _compute_probe_logits(network, network_config)
        if not _are_logits_close(actual_logits, expected_logits):
            raise ConfigError(
                f"{manifest.name}: the network {network_config.name!r} gives other logits than when it was published, "
                "although its source files are unchanged. It depends on a package, file or random value that is not "
                "in its weights. Restore that, or train the model again."
            )
    return network


def describe_custom_network(
    network_config: NetworkConfig, source: NetworkSource, bundle_directory: Path
) -> CustomNetwork:
    """Return the hashes of `source`, and the probe logits of the network whose weights are in `bundle_directory`."""
    network = _build_custom_network(network_config, source, bundle_directory)
    logits = _compute_probe_logits(network, network_config)
    is_deterministic = _compute_probe_logits(network, network_config) == logits
    return CustomNetwork(
        in_workspace=source.in_workspace,
        source_sha256=source.file_sha256,
        probe_logits=logits if is_deterministic else None,
    )


def _find_all_sources(manifest: Manifest) -> Iterator[NetworkSource]:
    """Yield the candidates, opening git only after those on disk have been rejected."""
    model, workspace_root = manifest.network.name, find_workspace_root()
    in_workspace = model.startswith(f"{NETS_PACKAGE}.")
    if manifest.custom_network:
        in_workspace = manifest.custom_network.in_workspace
    disk_sources = find_network_sources(model, workspace_root, in_workspace=in_workspace)
    yield from disk_sources
    try:
        catalogue = open_catalogue()
    except MedtsError:  # There is no workspace, or the `pipeline` extra is not installed.
        return
    for release in catalogue.list_versions(manifest.name):
        if release.record.sha256[(release.bundle / WEIGHTS).as_posix()] == manifest.weights_sha256:
            source_root = catalogue.fetch_sources(release, manifest)
            yield NetworkSource(model, source_root, in_workspace=True)


def _select_source(manifest: Manifest, bundle_directory: Path, sources: Iterable[NetworkSource]) -> NetworkSource:
    """Return the first of `sources` that has the hashes in `manifest` and no file inside `bundle_directory`."""
    reasons = []
    for source in sources:
        if not source.module_file:
            continue
        if any(
            (source.root / path).resolve().is_relative_to(bundle_directory.resolve()) for path in source.file_sha256
        ):
            reasons.append("its code is inside the bundle's directory, from which medts imports nothing")
        elif changed_files := _list_changed_files(manifest, source):
            reasons.append(f"{', '.join(changed_files)} in {source.root} changed after training")
        else:
            return source
    reason = reasons[0] if reasons else "its module is neither in the current workspace nor on the import path"
    raise ConfigError(
        f"{manifest.name}: cannot load the network {manifest.network.name!r}: {reason}. Load the model in a "
        "workspace that has the code that it was trained with, or train it again."
    )


def _list_changed_files(manifest: Manifest, source: NetworkSource) -> list[str]:
    if manifest.custom_network:
        differences = manifest.custom_network.source_sha256.items() ^ source.file_sha256.items()
        return sorted({path for path, _ in differences})
    # A format 1 bundle has one hash for the module and the `nets` directory, even if the module is installed.
    nets_directories = [root / NETS_PACKAGE for root in (source.root, find_workspace_root()) if root]
    fingerprints = {source.compute_fingerprint(path, include_imports=False) for path in (*nets_directories, None)}
    if manifest.training.code_sha256.get(manifest.network.name) in fingerprints:
        return []
    return [f"{source.module_name} or another module of {NETS_PACKAGE}/"]


def _build_custom_network(network_config: NetworkConfig, source: NetworkSource, bundle_directory: Path) -> nn.Module:
    try:
        network = network_config.build(require_network_class(network_config.name, source.import_object()))
        network.load_state_dict(load_file(bundle_directory / WEIGHTS))
    except (ImportError, AttributeError, OSError, RuntimeError, SyntaxError) as error:
        raise ConfigError(f"cannot build the network {network_config.name!r}: {error}") from None
    return network


def _compute_probe_logits(network: nn.Module, network_config: NetworkConfig) -> tuple[float, ...]:
    """Return evenly spaced float32 logits of `network` for fixed noise windows."""
    generator = np.random.RandomState(0)  # Unlike `Generator`, its stream is the same in every NumPy version.
    shape = (network_config.channels, network_config.samples)
    signals = np.array([generator.normal(0, amplitude, shape) for amplitude in PROBE_AMPLITUDES_MV], np.float32)
    device_context = DeviceContext.detect("float32")
    try:
        logits = forward.predict_in_batches(
            network.to(device_context.device).eval(), Windows(signals, None, np.arange(len(signals))), device_context
        )
    except (ImportError, OSError) as error:
        raise ConfigError(f"cannot run the network {network_config.name!r}: {error}") from None
    indices = np.linspace(0, logits.size - 1, min(logits.size, MAX_PROBE_LOGIT_COUNT)).astype(int)
    return tuple(float(f"{logit:.4g}") for logit in np.nan_to_num(logits.ravel()[indices]))


def _are_logits_close(actual_logits: tuple[float, ...], expected_logits: tuple[float, ...]) -> bool:
    if len(actual_logits) != len(expected_logits):
        return False
    max_difference = np.abs(np.subtract(actual_logits, expected_logits)).max()
    return bool(max_difference <= PROBE_TOLERANCE * np.abs(expected_logits).max())
