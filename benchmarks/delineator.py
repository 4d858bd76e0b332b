"""Time R-U-Net's Mean Teacher steps, including data loading, against a reference that augments each window in SciPy."""

from copy import deepcopy

import numpy as np
import scipy.signal
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from benchmarks.reference_r_u_net import ReferenceRUNet
from benchmarks.timing import Comparison, compare_workloads
from benchmarks.trainer import GPU_STEP_COUNT, make_network_config, run_training
from medts.training.machine import DeviceContext
from medts.training.recipe import get_default_training_config
from medts.training.windows import Windows

RATE_HZ = 250
SAMPLE_COUNT = 2500
BATCH_SIZE = 16
CLASS_COUNT = 4
FILTERS = [
    scipy.signal.butter(5, cutoff_hz, filter_type, fs=RATE_HZ, output="sos")
    for cutoff_hz, filter_type in ((0.67, "highpass"), (40, "lowpass"))
]
Signal = NDArray[np.float64]
Targets = NDArray[np.int64]


def make_weak_view(raw_signal: Signal, raw_targets: Targets, rng: np.random.Generator) -> tuple[Signal, Targets]:
    """Resample and filter `raw_signal`, then rescale it and `raw_targets` in time by a factor drawn from `rng`."""
    signal = scipy.signal.resample(raw_signal, SAMPLE_COUNT)
    for sections in FILTERS:
        signal = scipy.signal.sosfiltfilt(sections, signal)
    length = int(SAMPLE_COUNT * rng.uniform(0.5, 2))
    signal = scipy.signal.resample(signal, length)
    targets = raw_targets[np.linspace(0, len(raw_targets) - 1, length).astype(int)]
    if length < SAMPLE_COUNT:
        left_padding = (SAMPLE_COUNT - length) // 2
        padding = (left_padding, SAMPLE_COUNT - length - left_padding)
        return np.pad(signal, padding), np.pad(targets, padding)
    start = rng.integers(length - SAMPLE_COUNT + 1)
    return signal[start : start + SAMPLE_COUNT], targets[start : start + SAMPLE_COUNT]


def make_strong_view(signal: Signal, rng: np.random.Generator) -> Signal:
    """Select three of four transforms with `rng`, and apply each to a copy of `signal` with probability 0.5."""
    signal = signal.copy()
    time_indices = np.arange(SAMPLE_COUNT)
    for transform_index in rng.permutation(4)[:3][rng.random(3) < 0.5]:
        length = rng.integers(SAMPLE_COUNT // 2)
        start = rng.integers(SAMPLE_COUNT - length)
        if transform_index == 0:
            signal *= rng.normal(1, 0.5, SAMPLE_COUNT)
        elif transform_index == 1:
            amplitude = np.ptp(np.percentile(signal, (5, 95))) / 2
            signal += amplitude * np.sin(2 * np.pi * rng.choice((50, 60)) / RATE_HZ * time_indices)
        elif transform_index == 2:
            signal[start : start + length] += rng.standard_normal(length)
        else:
            signal[start : start + length] += np.sin(4 * np.pi / SAMPLE_COUNT * time_indices[:length])
    return signal


def benchmark_training(precision: str) -> Comparison:
    """Time Mean Teacher steps on random windows, with medts at `precision`."""
    rng = np.random.default_rng(0)
    device = DeviceContext.detect().device
    timed_step_count = GPU_STEP_COUNT // 3 if device.type == "cuda" else 40
    raw_signals = rng.standard_normal((20 * BATCH_SIZE, 2 * SAMPLE_COUNT))
    raw_targets = rng.integers(CLASS_COUNT, size=raw_signals.shape)
    windows = Windows(
        raw_signals[:, None, ::2].astype(np.float32), raw_targets[:, ::2].astype(np.int8), np.arange(len(raw_signals))
    )
    student = ReferenceRUNet(CLASS_COUNT).to(device)
    teacher = deepcopy(student).eval()
    optimiser = torch.optim.AdamW(student.parameters(), weight_decay=0.05)

    def collate_views(views: tuple[Signal, ...]) -> torch.Tensor:
        standardised_views = np.stack([(view - view.mean()) / view.std() for view in views])
        return torch.from_numpy(standardised_views).float()[:, None].to(device)

    def train_reference(step_count: int = timed_step_count) -> None:
        for _ in range(step_count):
            rows = rng.integers(len(raw_signals), size=2 * BATCH_SIZE)
            views, targets = zip(
                *(make_weak_view(raw_signals[row], raw_targets[row], rng) for row in rows), strict=True
            )
            labelled_views, unlabelled_views = views[:BATCH_SIZE], views[BATCH_SIZE:]
            with torch.no_grad():
                teacher_probabilities = teacher(collate_views(unlabelled_views)).softmax(1)
            strong_views = tuple(make_strong_view(view, rng) for view in unlabelled_views)
            logits = student(collate_views(labelled_views + strong_views))
            labelled_targets = torch.from_numpy(np.stack(targets[:BATCH_SIZE])).to(device)
            supervised_loss = F.cross_entropy(logits[:BATCH_SIZE], labelled_targets)
            consistency_loss = F.cross_entropy(logits[BATCH_SIZE:], teacher_probabilities)
            optimiser.zero_grad()
            ((supervised_loss + consistency_loss) / 2).backward()
            optimiser.step()
            tensor_pairs = zip(teacher.state_dict().values(), student.state_dict().values(), strict=True)
            for teacher_tensor, student_tensor in tensor_pairs:
                teacher_tensor.copy_(0.99 * teacher_tensor + 0.01 * student_tensor)
            supervised_loss.item()

    def train_medts(step_count: int = timed_step_count) -> None:
        overrides = {"epochs": 1, "steps_per_epoch": step_count, "precision": precision}
        training_config = get_default_training_config("r_u_net", "delineation").model_copy(update=overrides)
        run_training(make_network_config("r_u_net", windows, CLASS_COUNT), "mean_teacher", windows, training_config)

    train_medts(step_count=1)
    train_reference(step_count=1)
    return compare_workloads(f"R-U-Net, {timed_step_count} Mean Teacher steps", train_medts, train_reference)
