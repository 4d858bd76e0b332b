"""Process the chunks of a long recording in parallel threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from medts.training.machine import DeviceContext

MAX_THREADS = 8
"""This bounds memory use, because each thread loads one chunk."""


def map_chunks_parallel[Result](
    function: Callable[[int], Result], chunk_indices: Sequence[int], device_context: DeviceContext
) -> list[Result]:
    """Map `function` over `chunk_indices`, dividing torch's thread count among the workers.

    With intra-op parallelism instead, all threads but one would be idle between layers.
    """
    torch_thread_count = torch.get_num_threads()
    worker_count = 1 if device_context.is_gpu else min(torch_thread_count, len(chunk_indices), MAX_THREADS)
    if worker_count == 1:
        return list(map(function, chunk_indices))
    threads_per_worker = torch_thread_count // worker_count
    try:
        with ThreadPoolExecutor(
            worker_count, initializer=torch.set_num_threads, initargs=(threads_per_worker,)
        ) as pool:
            return list(pool.map(function, chunk_indices))
    finally:
        torch.set_num_threads(torch_thread_count)
