"""Load training batches from a memory map, or from GPU memory if the windows fit in it."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from medts.training.windows import Windows

MAX_GPU_MEMORY_FRACTION = 0.25
"""Windows are cached on the GPU if they need less than this fraction of its free memory."""
UPLOAD_CHUNK_BYTES = 2**28


class BatchLoader:
    """Loads batches of `windows` onto `device`. A batch is [signals], or [signals, targets] if there are targets."""

    def __init__(self, windows: Windows, device: torch.device) -> None:
        self.windows = windows
        self.device = device
        self.arrays = [array for array in (windows.signals, windows.targets) if array is not None]
        self.cached_tensors = None
        byte_count = len(windows) * sum(array[:1].nbytes for array in self.arrays)
        if device.type == "cuda" and byte_count < MAX_GPU_MEMORY_FRACTION * torch.cuda.mem_get_info()[0]:
            index_chunks = np.array_split(np.arange(len(windows)), 1 + byte_count // UPLOAD_CHUNK_BYTES)
            chunks = [self._load_batch(indices) for indices in index_chunks]
            self.cached_tensors = [torch.cat(column) for column in zip(*chunks, strict=True)]

    def _load_batch(self, indices: NDArray[np.intp]) -> list[Tensor]:
        tensors = [torch.from_numpy(array[self.windows.rows[indices]]) for array in self.arrays]
        if self.device.type == "cpu":
            return tensors
        return [tensor.pin_memory().to(self.device, non_blocking=True) for tensor in tensors]

    def sample_batches(self, batch_size: int, window_count: int, rng: np.random.Generator) -> Iterator[list[Tensor]]:
        """Return `window_count` windows in batches of `batch_size`. `rng` reshuffles the set for each pass."""
        pass_count = math.ceil(window_count / len(self.windows))
        order = np.concatenate([rng.permutation(len(self.windows)) for _ in range(pass_count)])[:window_count]
        if self.cached_tensors is None:
            starts = range(0, window_count, batch_size)
            return (self._load_batch(order[start : start + batch_size]) for start in starts)
        index_batches = torch.from_numpy(order).to(self.device).split(batch_size)
        return ([tensor[indices] for tensor in self.cached_tensors] for indices in index_batches)
