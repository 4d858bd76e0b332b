"""Export a model as one ONNX file, and verify it against PyTorch in ONNX Runtime."""

import logging
import warnings
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from medts import extras
from medts.bundle import Manifest
from medts.errors import ConfigError
from medts.inference.model import Model

TOLERANCE = 1e-3
"""Limit on the absolute difference in any probability between ONNX Runtime and PyTorch."""
VERIFIED_BATCH_SIZES = (1, 5)
INPUT_NAME, OUTPUT_NAME = "windows", "probabilities"


def export_onnx(model: Model, path: Path) -> float:
    """Write `model.predict_windows` to `path` as a float32 graph with a dynamic batch size.

    Returns the maximum absolute difference from PyTorch's probabilities.
    """
    extras.require_extra("onnx", "exporting")
    network = deepcopy(model.calibrated_network).cpu()
    onnx_bytes = _convert_to_onnx(network, model.manifest)
    difference = _measure_max_difference(onnx_bytes, network, model.manifest)
    if not difference <= TOLERANCE:
        raise ConfigError(
            f"{model.manifest.name}: expected ONNX Runtime to match PyTorch within {TOLERANCE:g}, "
            f"found a difference of {difference:.2g}. Nothing was written."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(onnx_bytes)
    return difference


def _make_test_windows(manifest: Manifest, batch_size: int) -> Tensor:
    """Return `batch_size` windows of seeded Gaussian noise, with the second set to zero."""
    shape = (batch_size, manifest.network.channels, manifest.network.samples)
    windows = 0.1 * torch.randn(shape, generator=torch.Generator().manual_seed(batch_size))
    windows[1:2] = 0
    return windows


def _convert_to_onnx(network: nn.Module, manifest: Manifest) -> bytes:
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It warns about each missing optional library.
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network,
                (_make_test_windows(manifest, 3),),
                input_names=[INPUT_NAME],
                output_names=[OUTPUT_NAME],
                dynamic_shapes=({0: "batch"},),
                optimize=False,  # The optimiser replaces a small epsilon with zero, so a flat window gives NaN.
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ConfigError(f"{manifest.name}: PyTorch cannot export {manifest.network.name} ({cause})") from None
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # Removes stack traces, which contain local paths.
    program.model.metadata_props["medts.manifest"] = manifest.model_dump_json(
        include={"name", "task", "classes", "preprocessing", "weights_sha256"}
    )
    return program.model_proto.SerializeToString()


def _measure_max_difference(onnx_bytes: bytes, network: nn.Module, manifest: Manifest) -> float:
    """Return the maximum absolute difference between the outputs of `onnx_bytes` and `network`."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    differences = []
    try:
        session = onnxruntime.InferenceSession(onnx_bytes, providers=["CPUExecutionProvider"])
        for batch_size in VERIFIED_BATCH_SIZES:
            windows = _make_test_windows(manifest, batch_size)
            with torch.inference_mode():
                expected = network(windows).numpy()
            actual = session.run([OUTPUT_NAME], {INPUT_NAME: windows.numpy()})[0]
            differences.append(np.abs(actual - expected)[np.isfinite(expected)].max())
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise ConfigError(f"{manifest.name}: ONNX Runtime cannot run the export ({error})") from None
    return float(np.max(differences))
