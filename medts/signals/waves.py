"""ECG waves as time intervals, and their conversion to a class per sample."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from medts.schemas import ANNOTATED, UNKNOWN_TARGET, WAVE_CLASSES


class Wave(NamedTuple):
    """A P, QRS or T wave, or an ANNOTATED interval, over [onset, offset). An unspecified mark is None."""

    channel: str | None  # None: every channel
    wave: str
    onset_s: float | None
    peak_s: float | None
    offset_s: float | None

    @property
    def marks_s(self) -> list[float]:
        return [mark for mark in (self.onset_s, self.peak_s, self.offset_s) if mark is not None]


def rasterise_waves(waves: Iterable[Wave], times_s: NDArray[np.float64]) -> NDArray[np.int8]:
    """Return the index in `WAVE_CLASSES` at each of the ascending `times_s`; UNKNOWN outside all `waves`."""
    classes = np.full(len(times_s), UNKNOWN_TARGET, np.int8)
    for wave in sorted(waves, key=lambda wave: wave.wave != ANNOTATED):
        marks = wave.marks_s
        start, stop = np.searchsorted(times_s, (marks[0] - 1e-9, marks[-1] - 1e-9))
        classes[start:stop] = 0 if wave.wave == ANNOTATED else WAVE_CLASSES.index(wave.wave)
    return classes


def find_runs(values: NDArray[np.generic]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the start indices and the exclusive stop indices of the runs of equal elements in `values`."""
    edges = np.concatenate(([0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]))
    return edges[:-1], edges[1:]
