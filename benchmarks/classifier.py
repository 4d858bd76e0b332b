"""Time MedTS-TTT against its float32 reference implementation, on batches of 128 windows of 19 × 256."""

from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional as F

import medts
from benchmarks.reference_ttt import ReferenceMedTsTtt
from benchmarks.timing import Comparison, compare_workloads
from benchmarks.trainer import GPU_STEP_COUNT, make_network_config, run_training, write_bundle
from medts.training.fit import MIN_SAMPLES_TO_COMPILE
from medts.training.machine import DeviceContext
from medts.training.recipe import TrainingConfig
from medts.training.windows import Windows

CHANNEL_COUNT = 19
SAMPLE_COUNT = 256
CLASS_COUNT = 3
BATCH_SIZE = 128


def make_random_windows(window_count: int) -> Windows:
    """Return `window_count` windows of Gaussian noise with random classes."""
    rng = np.random.default_rng(0)
    signals = rng.standard_normal((window_count, CHANNEL_COUNT, SAMPLE_COUNT), np.float32)
    return Windows(signals, rng.integers(CLASS_COUNT, size=window_count), np.arange(window_count))


def benchmark_training(precision: str) -> Comparison:
    """Time an epoch at `precision` with compiled layers, as in a long run. An untimed warm-up compiles them."""
    device = DeviceContext.detect().device
    windows = make_random_windows(10 * BATCH_SIZE)
    steps_per_epoch = GPU_STEP_COUNT if device.type == "cuda" else 10
    network_config = make_network_config("medts_ttt", windows, CLASS_COUNT)
    reference_network = ReferenceMedTsTtt(CHANNEL_COUNT, CLASS_COUNT).to(device)
    optimiser = torch.optim.Adam(reference_network.parameters(), lr=1e-4)

    def train_medts(step_count: int = steps_per_epoch) -> None:
        training_config = TrainingConfig(
            epochs=1, steps_per_epoch=step_count, batch_size=BATCH_SIZE, precision=precision
        )
        run_training(network_config, "supervised", windows, training_config)

    def train_reference(step_count: int = steps_per_epoch) -> None:
        for rows in np.resize(windows.rows, (step_count, BATCH_SIZE)):
            signals = torch.from_numpy(windows.signals[rows]).to(device)
            targets = torch.from_numpy(windows.labels[rows]).to(device)
            optimiser.zero_grad()
            loss = F.cross_entropy(reference_network(signals), targets)
            loss.backward()
            nn.utils.clip_grad_norm_(reference_network.parameters(), 4.0)
            optimiser.step()
            loss.item()

    with patch.dict(MIN_SAMPLES_TO_COMPILE, {device.type: 0}):
        train_medts(step_count=1)
        train_reference(step_count=1)
        return compare_workloads(f"MedTS-TTT, a fit() epoch of {steps_per_epoch} steps", train_medts, train_reference)


def benchmark_inference(precision: str, window_count: int = 4096) -> Comparison:
    """Time `predict_windows` on `window_count` windows at `precision`."""
    windows = make_random_windows(window_count)
    with TemporaryDirectory() as directory:
        network_config = make_network_config("medts_ttt", windows, CLASS_COUNT)
        model = medts.load(write_bundle(Path(directory), network_config, precision=precision))
    device = DeviceContext.detect().device
    reference_network = ReferenceMedTsTtt(CHANNEL_COUNT, CLASS_COUNT).to(device).eval()

    @torch.inference_mode()
    def predict_reference(signals: NDArray[np.float32]) -> None:
        for batch in torch.from_numpy(signals).split(BATCH_SIZE):
            reference_network(batch.to(device)).softmax(1).cpu()

    model.predict_windows(windows.signals[:BATCH_SIZE])
    predict_reference(windows.signals[:BATCH_SIZE])
    return compare_workloads(
        f"MedTS-TTT, probabilities of {window_count:,} windows",
        lambda: model.predict_windows(windows.signals),
        lambda: predict_reference(windows.signals),
    )
