"""Measure wall-clock time and peak memory."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import get_context
from statistics import median
from threading import Event, Thread
from typing import Self

import psutil

Workload = Callable[[], object]

MEMORY_POLL_INTERVAL_S = 0.1


@dataclass(frozen=True)
class Comparison:
    """The result of a benchmark. The field names are the keys of the `--json` output."""

    work: str
    """A description of the workload."""
    medts_s: float
    baseline_s: float
    ratio: float
    """The median, over the rounds, of the baseline's time divided by that of medts."""
    peak_memory_mb: float
    """The maximum resident set size of the process and its children during the medts workload."""


def compare_workloads(
    description: str,
    run_medts: Workload,
    run_baseline: Workload,
    round_count: int = 3,
    reset_state: Workload = lambda: None,
) -> Comparison:
    """Time `run_medts` and `run_baseline` for `round_count` rounds, and label the result with `description`.

    The two alternate, so that both run under the same system load. An untimed `reset_state` precedes each call. The
    caller warms up both workloads, unless it measures a cold start.
    """
    medts_times_s, baseline_times_s = [], []
    peak_mb = 0.0
    for _ in range(round_count):
        reset_state()
        with MemoryMonitor() as memory:
            medts_times_s.append(measure_time_s(run_medts))
        peak_mb = max(peak_mb, memory.peak_mb)
        reset_state()
        baseline_times_s.append(measure_time_s(run_baseline))
    ratios = [baseline_s / medts_s for baseline_s, medts_s in zip(baseline_times_s, medts_times_s, strict=True)]
    return Comparison(description, median(medts_times_s), median(baseline_times_s), median(ratios), peak_mb)


def measure_time_s(function: Workload) -> float:
    """Call `function` and return the elapsed wall-clock time in seconds."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def run_in_new_process[Result](function: Callable[..., Result], *arguments: object) -> Result:
    """Call `function` with `arguments` in a spawned process, and return its result."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class MemoryMonitor:
    """Records in `peak_mb` the peak total resident set size of all child processes, plus this one if `include_self`."""

    def __init__(self, include_self: bool = True) -> None:
        self.peak_mb = 0.0
        self._include_self = include_self
        self._stop_event = Event()
        self._thread = Thread(target=self._poll_memory)

    def _poll_memory(self) -> None:
        current_process = psutil.Process()
        while True:
            with suppress(psutil.NoSuchProcess):
                processes = current_process.children(recursive=True)
                if self._include_self:
                    processes.append(current_process)
                resident_bytes = sum(process.memory_info().rss for process in processes)
                self.peak_mb = max(self.peak_mb, resident_bytes / 2**20)
            if self._stop_event.wait(MEMORY_POLL_INTERVAL_S):
                return

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
