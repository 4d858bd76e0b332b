"""Batch the windows of many recordings together, because a short recording fills only part of a batch."""

from concurrent.futures import Future

import numpy as np
from numpy.typing import NDArray

from medts.inference.model import Model
from medts.signals.recording import Signal

MAX_PENDING_VALUES = 1 << 22

ProbabilityFuture = Future[NDArray[np.float32]]


class WindowPool:
    """A queue of windows that `model` predicts on `flush`, or when it reaches `MAX_PENDING_VALUES` samples."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.pending_value_count = 0
        self.pending_windows: dict[ProbabilityFuture, Signal] = {}

    def submit(self, windows: Signal) -> ProbabilityFuture:
        """Queue `windows` [n, channels, time], and return a future of their probabilities [n, classes]."""
        future = ProbabilityFuture()
        self.pending_windows[future] = windows
        self.pending_value_count += windows.size
        if self.pending_value_count >= MAX_PENDING_VALUES:
            self.flush()
        return future

    def flush(self) -> None:
        """Predict all pending windows, and resolve their futures."""
        if self.pending_windows:
            probabilities = self.model.predict_windows(np.concatenate(list(self.pending_windows.values())))
            stops = np.cumsum([len(windows) for windows in self.pending_windows.values()])
            for future, result in zip(self.pending_windows, np.split(probabilities, stops[:-1]), strict=True):
                future.set_result(result)
        self.pending_windows, self.pending_value_count = {}, 0
