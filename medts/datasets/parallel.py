"""Process recordings in parallel, in worker processes or threads."""

import gc
import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Thread
from typing import Any

from medts.errors import MedtsError

SHARD_RECORDS = 500
"""The number of records per worker task, and per file of the signal store."""
MAX_WORKERS = 4
"""Limits a stage's memory to 2 GB on any machine."""

_PRELOADED = ["medts.datasets.measuring", "medts.datasets.store", "medts.datasets.own.folder"]
_worker_function: Callable[..., Any]  # in a worker


def get_worker_count() -> int:
    """Return the number of available CPUs, at most `MAX_WORKERS`."""
    return min(os.process_cpu_count() or 1, MAX_WORKERS)


def can_fork() -> bool:
    """A forked worker starts at once, with all imported. But forking is unsafe on macOS, and would hang Polars."""
    return sys.platform == "linux" and "polars" not in sys.modules


def map_in_processes[T, R](function: Callable[[T], R], records: Sequence[T]) -> list[R]:
    """Return `function(record)` for each of `records`, in order, computed in worker processes."""
    return [result for results in map_shards(partial(_map_shard, function), records) for result in results]


def _map_shard[T, R](function: Callable[[T], R], _shard_index: int, shard: Sequence[T]) -> list[R]:
    return list(map(function, shard))


def map_shards[R](function: Callable[[int, Any], R], records: Sequence[Any]) -> list[R]:
    """Return `function(shard_index, shard)` for each shard of `records`, in order."""
    _keep_freed_memory()
    shards = [records[start : start + SHARD_RECORDS] for start in range(0, len(records), SHARD_RECORDS)]
    if (worker_count := min(len(shards), get_worker_count())) < 2:
        return [function(shard_index, shard) for shard_index, shard in enumerate(shards)]
    with open_process_pool(worker_count, function) as submit:
        return [future.result() for future in [submit(shard_index, shard) for shard_index, shard in enumerate(shards)]]


@contextmanager
def open_process_pool[R](worker_count: int, function: Callable[..., R]) -> Iterator[Callable[..., Future[R]]]:
    """Yield a callable that submits calls of `function` to `worker_count` processes, which exit with their parent."""
    method = "fork" if can_fork() else "spawn" if sys.platform == "win32" else "forkserver"
    if method == "forkserver":
        multiprocessing.set_forkserver_preload(_PRELOADED)
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context(method), _initialise_worker, (function,))
    try:
        yield lambda *arguments: pool.submit(_call_worker_function, *arguments)
    except BrokenExecutor:
        raise MedtsError("a worker process was killed, most likely for lack of memory. Run it again.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _initialise_worker(function: Callable[..., Any]) -> None:
    """Initialise a worker. `function` may reference an entire catalogue, so it is transferred only once."""
    global _worker_function
    _worker_function = function
    gc.freeze()  # or collecting would touch, and so copy, all that was inherited
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_on_parent_death, daemon=True).start()


def _call_worker_function(*arguments: object) -> Any:
    return _worker_function(*arguments)


def _exit_on_parent_death() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones, and stops asking the system for fresh pages."""
    bytes(30 << 20)


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)` for each of `items`, in order, with bounded prefetching. Suits NumPy and Arrow code."""
    _keep_freed_memory()
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(worker_count := get_worker_count()) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
