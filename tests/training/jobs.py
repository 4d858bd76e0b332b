"""Small training jobs on synthetic windows of 128 samples and four classes."""

import numpy as np

from medts.models import NetworkConfig
from medts.training.job import TrainingJob
from medts.training.machine import DeviceContext
from medts.training.recipe import TrainingConfig
from medts.training.windows import Windows


def make_step_windows(window_count, seed):
    """Return piecewise constant windows for delineation. A sample's mean value is its class index minus 1.5."""
    rng = np.random.default_rng(seed)
    targets = rng.integers(4, size=(window_count, 8)).repeat(16, axis=1).astype(np.int8)
    signals = (targets - 1.5 + 0.1 * rng.standard_normal(targets.shape)).astype(np.float32)
    return Windows(signals[:, None], targets, np.arange(window_count))


def make_sine_windows(window_count, seed):
    """Return sine windows for classification. A window's class determines its frequency."""
    rng = np.random.default_rng(seed)
    targets = (np.arange(window_count) % 4).astype(np.int16)
    phases = 0.3 * (1 + targets[:, None]) * np.arange(128) + rng.uniform(0, 6, (window_count, 1))
    return Windows(np.sin(phases)[:, None].astype(np.float32), targets, np.arange(window_count))


def make_job(
    directory, make_windows=make_step_windows, model="compact_delineator", model_options=None, seed=0, **overrides
):
    """Return a job of 18 labelled and 20 unlabelled windows that saves to `directory`, with config `overrides`."""
    network_config = NetworkConfig(
        name=model,
        options={"widths": [8, 8]} if model_options is None else model_options,
        channels=1,
        samples=128,
        classes=4,
        amplitude=False,
    )
    unlabelled_windows = make_windows(20, seed=2)
    return TrainingJob(
        build_network=network_config.build,
        class_count=4,
        rate_hz=250,
        labelled_windows=make_windows(18, seed=0),
        unlabelled_windows=Windows(unlabelled_windows.signals, None, unlabelled_windows.rows),
        validation_windows=make_windows(8, seed=1),
        config=TrainingConfig(**{"epochs": 3, "batch_size": 8, "learning_rate": 1e-2} | overrides),
        seed=seed,
        device_context=DeviceContext.detect(),
        checkpoint_path=directory / "run.pt",
        supports_cuda_graph=True,
    )
