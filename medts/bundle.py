"""A model bundle: a directory of `safetensors` weights and a JSON manifest. Loading one runs no pickle."""

import json
import re
from pathlib import Path

from pydantic import JsonValue

from medts.errors import DataError
from medts.evaluation.trained import Run
from medts.hashing import compute_file_sha256
from medts.models import NetworkConfig
from medts.options import Options
from medts.signals.input_checks import Checks
from medts.signals.preprocessing import Preprocessing, Task

FORMAT_VERSION = 2
"""Format 2 adds optional fields to format 1, so both are read by the same classes."""
MANIFEST, WEIGHTS, CARD, CHECKSUMS = "manifest.json", "weights.safetensors", "README.md", "SHA256SUMS"
CHECKSUMMED_FILES = (CARD, MANIFEST, WEIGHTS)
"""The files whose hashes are listed in `CHECKSUMS`."""


class DataLineage(Options):
    """The dataset, from its source to its split. It contains no subject ID."""

    title: str
    version: str
    url: str
    licence: str
    citation: str
    simulated: bool
    partial: str | None
    mirrored: bool
    benchmark: str | None = None
    """The name of the benchmark whose split or preprocessing was applied. None for medts's defaults."""
    benchmark_notes: tuple[str, ...] = ()
    """How that benchmark's protocol deviates from medts's defaults, a sentence each."""
    found: int
    """The number of recordings; equal to `used + excluded`."""
    used: int
    excluded: int
    split: dict[str, JsonValue]
    subjects: dict[str, int]
    """The number of subjects per role in the published run."""
    raw_sha256: dict[str, str]
    labels_sha256: str | None
    """The hash of a user's label files, which are not copied. None for other datasets."""
    validation_sha256: str
    splits_sha256: str
    subjects_sha256: str
    """The hash of the subject table, which stays in the workspace."""

    @property
    def caveats(self) -> tuple[str, ...]:
        """The labels that must accompany every displayed score."""
        flags = {"simulated": self.simulated, "partial": bool(self.partial)}
        return tuple(label for label, is_set in flags.items() if is_set)


class TrainingLineage(Options):
    """The training run. Its parameters are untyped JSON, so that a bundle loads after the config classes change."""

    dataset: str
    method: str
    parameters: dict[str, JsonValue]
    """The experiment's other keys, with every default filled in."""
    run: Run
    """The published run."""
    runs: int
    """The number of runs in the experiment."""
    environment: dict[str, str]
    """The device, precision and packages of the training host."""
    data_packages: dict[str, str]
    """The versions of the readers and table libraries on the host that published the bundle."""
    code_sha256: dict[str, str]
    """The hash of each part of medts that affects the model, and of a custom network."""

    @property
    def augmentation(self) -> JsonValue:
        return self.get_training_option("augmentation")

    def get_training_option(self, key: str) -> JsonValue:
        """Return the value of `key` in the experiment's `training` section, or None."""
        training_options = self.parameters.get("training")
        return training_options.get(key) if isinstance(training_options, dict) else None


class CustomNetwork(Options):
    """The identity of the code of a network that is not part of medts."""

    in_workspace: bool
    """False for a network from an installed package."""
    source_sha256: dict[str, str]
    """The hashes of the network's module and of its imports, by path."""
    probe_logits: tuple[float, ...] | None
    """Logits for a fixed input, which reveal a change outside those files. None if the network is stochastic."""


class Manifest(Options):
    format: int = FORMAT_VERSION
    name: str
    task: Task
    classes: tuple[str, ...]
    network: NetworkConfig
    custom_network: CustomNetwork | None = None
    """None for a network of medts, and in format 1."""
    preprocessing: Preprocessing
    checks: Checks | None = None
    """The thresholds that the dataset was validated with; `min_rate_hz` is resolved. None in format 1."""
    precision: str
    """The precision of the training config, so that inference reproduces the scored predictions."""
    temperature: float
    """Logits are divided by this. It was fitted on the validation subjects."""
    weights_sha256: str
    scores: dict[str, dict[str, float]]
    """Validation and test scores of the experiment, as fractions averaged over its seeds."""
    data: DataLineage
    training: TrainingLineage


def read_manifest(bundle_directory: Path) -> Manifest:
    """Return the manifest in `bundle_directory`, after verifying its checksum and that of the weights."""
    manifest_path, weights_path = bundle_directory / MANIFEST, bundle_directory / WEIGHTS
    try:
        manifest = parse_manifest(manifest_path)
        weights_digest = compute_file_sha256(weights_path)
    except OSError as error:
        raise DataError(
            f"{bundle_directory}: expected a model bundle with {MANIFEST} and {WEIGHTS} ({error.strerror})."
        ) from None
    if (bundle_directory / CHECKSUMS).exists():
        expected_digests = read_checksums(bundle_directory)
        for path, actual_digest in (
            (manifest_path, compute_file_sha256(manifest_path)),
            (weights_path, weights_digest),
        ):
            if actual_digest != expected_digests.get(path.name):
                raise DataError(f"{path}: does not match its hash in {CHECKSUMS}. Get a complete copy of the bundle.")
    if weights_digest != manifest.weights_sha256:
        raise DataError(f"{weights_path}: does not match the hash in its manifest. Get a complete copy of the bundle.")
    return manifest


def parse_manifest(path: Path) -> Manifest:
    """Parse the manifest file at `path` without verifying any checksum."""
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT_VERSION:
            raise DataError(
                f"{path.parent}: has format {content['format']}, and this medts reads formats up to "
                f"{FORMAT_VERSION}. Upgrade medts."
            )
        return Manifest.model_validate(content)
    except (ValueError, LookupError, TypeError):
        raise DataError(f"{path}: is corrupt: expected a JSON manifest. Get a complete copy of the bundle.") from None


def write_checksums(bundle_directory: Path) -> None:
    """Write the `CHECKSUMS` file of `bundle_directory`, in the format that `sha256sum --check` reads."""
    lines = [f"{compute_file_sha256(bundle_directory / name)}  {name}\n" for name in CHECKSUMMED_FILES]
    (bundle_directory / CHECKSUMS).write_bytes("".join(lines).encode())


def read_checksums(bundle_directory: Path) -> dict[str, str]:
    """Return the digests that `bundle_directory` lists, by file name. Malformed lines are skipped."""
    text = (bundle_directory / CHECKSUMS).read_text(encoding="utf-8", errors="replace")
    return {name: digest for digest, name in re.findall(r"^([0-9a-f]{64})  (.+)$", text, re.MULTILINE)}
