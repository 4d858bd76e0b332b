"""Share this machine's cores and GPUs between the stages of a run."""

import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Self

from joblib import cpu_count


class ResourcePool:
    def __init__(self, core_count: int, gpus: Sequence[str], thread_count: int) -> None:
        """`thread_count` is the number of cores that torch uses without a GPU."""
        self._cores = threading.Semaphore(core_count)
        self._acquisition_lock = threading.Lock()
        self._thread_count = min(thread_count, core_count)
        self._has_gpus = bool(gpus)
        self._free_gpus: SimpleQueue[str] = SimpleQueue()
        for gpu in gpus:
            self._free_gpus.put(gpu)

    @classmethod
    def detect(cls) -> Self:
        """Return a pool of this machine's cores and GPUs, with the thread count from `OMP_NUM_THREADS`."""
        core_count, raw_thread_count = cpu_count(), os.environ.get("OMP_NUM_THREADS", "")
        thread_count = int(raw_thread_count) if raw_thread_count.isdigit() else 0
        return cls(core_count, _list_gpus(), thread_count or core_count)

    @contextmanager
    def acquire_cores(self, count: int = 1) -> Iterator[dict[str, str]]:
        """Reserve `count` cores, and yield the environment variables for the stage, of which there are none."""
        with ExitStack() as stack:
            with self._acquisition_lock:  # Two partial reservations could deadlock.
                for _ in range(count):
                    stack.enter_context(self._cores)
            yield {}

    @contextmanager
    def acquire_device(self) -> Iterator[dict[str, str]]:
        """Reserve a GPU, and yield the environment variables that select it.

        Without a GPU, reserve a core for each torch thread. The thread count is unchanged: the weights depend on it.
        """
        if not self._has_gpus:
            with self.acquire_cores(self._thread_count):
                yield {}
            return
        gpu = self._free_gpus.get()
        try:
            with self.acquire_cores():
                yield {"CUDA_VISIBLE_DEVICES": gpu}
        finally:
            self._free_gpus.put(gpu)


def _list_gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):  # Avoids importing torch.
        return []
    import torch

    gpu_count = torch.cuda.device_count()
    if visible_devices := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return visible_devices.split(",")[:gpu_count]
    return [str(index) for index in range(gpu_count)]
