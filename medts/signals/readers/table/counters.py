"""Sample counters: columns that advance by a constant step in each row, with or without wrapping."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from medts.signals.channels import UNCALIBRATED

MIN_COUNTER_ROW_COUNT = 8
MIN_COUNTER_REGULAR_FRACTION = 0.75
"""For a step of exactly 1. The other steps are lost samples or restarts."""

MIN_RAMP_ROW_COUNT = 100
MIN_RAMP_REGULAR_FRACTION = 0.95
RAMP_STEP_TOLERANCE = 0.4
"""For any other step, as in an unnamed time column with rounded values. A lost sample changes a step by 1."""

_SCREENING_ROW_COUNT = 256
_MIN_RISING_FRACTION = 0.6


class SampleCounter(NamedTuple):
    step: float
    modulus: float | None  # None: the counter does not wrap regularly, so a decrease is a restart

    def count_lost_samples(self, differences: NDArray[np.float64]) -> NDArray[np.int64]:
        """Return the number of samples that each of `differences` between consecutive rows skips."""
        if self.modulus:
            differences = differences % self.modulus
        return np.nan_to_num(np.rint(differences / self.step) - 1, posinf=0).clip(0, 1 << 53).astype(np.int64)


def detect_counter(values: NDArray[np.float64], unit: str) -> SampleCounter | None:
    """Return the counter that `values` are, or None if they may be a signal.

    A step of 1 identifies a counter whatever its `unit`. Another step does so only in an uncalibrated column, since a
    slow physical quantity may rise steadily.
    """
    first_differences = np.diff(values[:_SCREENING_ROW_COUNT])
    rising_count = np.count_nonzero(first_differences > 0)
    if len(values) < MIN_COUNTER_ROW_COUNT or rising_count < _MIN_RISING_FRACTION * len(first_differences):
        return None

    differences = np.diff(values)
    minimum, maximum = np.nanmin(values), np.nanmax(values)
    is_wrap = (values[:-1] == maximum) & (values[1:] == minimum)
    is_regular = differences == 1
    if np.mean(is_regular | is_wrap) < MIN_COUNTER_REGULAR_FRACTION:
        median_step = np.median(differences[differences > 0])
        is_regular = np.abs(differences - median_step) <= RAMP_STEP_TOLERANCE * median_step
        is_ramp = is_regular.any() and np.mean(is_regular | is_wrap) >= MIN_RAMP_REGULAR_FRACTION
        if not is_ramp or unit != UNCALIBRATED or len(values) < MIN_RAMP_ROW_COUNT:
            return None
    if not is_regular.any():
        return None

    step = float(differences[is_regular].mean())
    wrap_count = np.count_nonzero(is_wrap)
    modulus = maximum - minimum + step
    min_wrap_count = 1 if np.log2(modulus).is_integer() else 2  # One wrap at another value may be a restart.
    wraps_regularly = wrap_count >= max(min_wrap_count, np.count_nonzero(differences < 0) / 2)
    return SampleCounter(step, modulus if wraps_regularly else None)
