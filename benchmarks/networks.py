"""Time a training step and a prediction for each model and method, at several window lengths.

python -m benchmarks.networks [MODEL...] [--samples 256 10000] [--batch 32]
"""

import time
from functools import partial
from typing import Annotated
from unittest.mock import patch

import cyclopts
import numpy as np
import torch

from benchmarks.timing import MemoryMonitor, measure_time_s, run_in_new_process
from benchmarks.trainer import make_network_config, run_training
from medts.models import MODELS
from medts.training import forward
from medts.training.machine import DeviceContext, keep_freed_memory
from medts.training.methods import METHODS
from medts.training.progress import ProgressLogger
from medts.training.recipe import get_default_training_config
from medts.training.windows import Windows

CLASS_COUNT = 4
CHANNEL_COUNT_BY_TASK = {"classification": 12, "delineation": 1}


def make_random_windows(task: str, window_count: int, sample_count: int) -> Windows:
    """Return `window_count` windows of `sample_count` Gaussian samples, with random targets for `task`."""
    rng = np.random.default_rng(0)
    target_shape = (window_count,) if task == "classification" else (window_count, sample_count)
    targets = rng.integers(CLASS_COUNT, size=target_shape, dtype=np.int8)
    signals = rng.standard_normal((window_count, CHANNEL_COUNT_BY_TASK[task], sample_count), np.float32)
    return Windows(signals, targets, np.arange(window_count))


def measure_step_ms(model: str, method: str, windows: Windows, step_count: int) -> float:
    """Return the median duration of `step_count` steps of `fit()`, for `model` and `method` on the batch `windows`."""
    end_times_s = []

    def record_end_time(*_: object) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        end_times_s.append(time.perf_counter())

    overrides = {"epochs": 1, "steps_per_epoch": 1 + step_count, "batch_size": len(windows)}
    training_config = get_default_training_config(model, str(MODELS[model].task)).model_copy(update=overrides)
    with patch.object(ProgressLogger, "log_step", record_end_time):
        run_training(make_network_config(model, windows, CLASS_COUNT), method, windows, training_config)
    return 1000 * float(np.median(np.diff(end_times_s)))


def measure_prediction_ms(model: str, windows: Windows, device_context: DeviceContext) -> float:
    """Return the time that `model` takes to predict `windows` on `device_context`, after one warm-up call."""
    network = make_network_config(model, windows, CLASS_COUNT).build().to(device_context.device).eval()
    predict_windows = partial(forward.predict_in_batches, network, windows, device_context)
    predict_windows()
    return 1000 * measure_time_s(predict_windows)


def measure_model(model: str, sample_counts: tuple[int, ...], batch_size: int, step_count: int) -> list[float]:
    """Return the step and prediction times of `model` at each of `sample_counts`, then the overall peak memory in MB.

    Times are in ms per `batch_size` windows. A step time is the median of `step_count` steps.
    """
    keep_freed_memory()
    device_context = DeviceContext.detect()
    task = str(MODELS[model].task)
    times_ms = []
    with MemoryMonitor() as memory:
        for sample_count in sample_counts:
            windows = make_random_windows(task, batch_size, sample_count)
            times_ms.append(measure_step_ms(model, "supervised", windows, step_count))
            window_count = forward.compute_batch_size(CHANNEL_COUNT_BY_TASK[task], sample_count, device_context)
            windows = make_random_windows(task, window_count, sample_count)
            times_ms.append(measure_prediction_ms(model, windows, device_context) * batch_size / window_count)
    return [*times_ms, memory.peak_mb]


def main(
    *models: str,
    sample_counts: Annotated[tuple[int, ...], cyclopts.Parameter("--samples", consume_multiple=True)] = (250, 2500),
    batch_size: Annotated[int, cyclopts.Parameter("--batch")] = 16,
    step_count: Annotated[int, cyclopts.Parameter("--steps")] = 5,
    include_methods: Annotated[bool, cyclopts.Parameter("--methods")] = True,
) -> None:
    """Print Markdown tables of milliseconds per batch.

    Parameters
    ----------
    models
        The models to time. Default: all.
    sample_counts
        The window lengths.
    batch_size
        Windows per batch.
    step_count
        Timed steps per measurement. Increase it on a GPU, where the first steps capture the CUDA graph.
    include_methods
        Also time each training method.
    """
    keep_freed_memory()
    print(", ".join(DeviceContext.detect().describe().values()), end="\n\n")
    time_headers = "".join(f" Step, {count:,} | Prediction, {count:,} |" for count in sample_counts)
    print(f"| Model |{time_headers} Peak MB |")
    print("|---|" + "--:|--:|" * len(sample_counts) + "--:|")
    for model in models or MODELS:
        cells = run_in_new_process(measure_model, model, sample_counts, batch_size, step_count)
        print(f"| `{model}` |" + "".join(f" {cell:,.0f} |" for cell in cells), flush=True)
    if include_methods:
        print("\n| Method | Step of `compact_delineator`, 2,500 |\n|---|--:|")
        windows = make_random_windows("delineation", batch_size, 2500)
        for method in METHODS:
            step_ms = measure_step_ms("compact_delineator", method, windows, 4 * step_count)
            print(f"| `{method}` | {step_ms:,.0f} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
