"""The batched forward pass that validation, the predict stage and inference share."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from medts.training.machine import DeviceContext
from medts.training.windows import Windows

BATCH_SAMPLES = 1 << 14
"""Time steps per batch on a CPU, chosen so that the activations fit in its cache."""
SINGLE_CHANNEL_BATCH_SAMPLES = 12 * 2500
"""The same for a delineator, whose activations are smaller. One batch contains a resting 12-lead ECG."""


def compute_batch_size(channel_count: int, sample_count: int, device_context: DeviceContext) -> int:
    """Return the number of [`channel_count`, `sample_count`] windows per prediction batch on `device_context`."""
    samples_per_batch = SINGLE_CHANNEL_BATCH_SAMPLES if channel_count == 1 else BATCH_SAMPLES
    cpu_batch_size = max(4, samples_per_batch // sample_count)
    return 16 * cpu_batch_size if device_context.is_gpu else cpu_batch_size


def predict_in_batches(
    function: Callable[[Tensor], Tensor], windows: Windows, device_context: DeviceContext
) -> NDArray[Any]:
    """Apply `function` to the non-empty `windows` in batches on `device_context`, and concatenate the outputs.

    `function` is a network in evaluation mode, or wraps one. The last batch is zero-padded to the common size, so a
    window's rounding errors do not depend on the other windows.
    """
    _, channel_count, sample_count = windows.signals.shape
    batch_size = compute_batch_size(channel_count, sample_count, device_context)
    outputs = []
    for start in range(0, len(windows), batch_size):
        batch = torch.tensor(windows.read_signals(start, start + batch_size), device=device_context.device)
        with torch.inference_mode(), device_context.autocast():
            output = function(F.pad(batch, (0, 0, 0, 0, 0, batch_size - len(batch))))[: len(batch)]
        outputs.append(output.float() if output.is_floating_point() else output)
    # A single copy to the host lets the GPU compute while the next batch is read.
    return torch.cat(outputs).cpu().numpy()


def decode_classes(logits: Tensor) -> Tensor:
    """Return the argmax of `logits` on axis 1: int64 of shape [batch], or int8 of shape [batch, time]."""
    # On an inner axis, `max` is several times as fast as `argmax`.
    return logits.max(1).indices.to(torch.int8 if logits.ndim == 3 else torch.int64)
