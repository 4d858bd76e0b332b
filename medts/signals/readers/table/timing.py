"""Locate a table's rows in time: the sampling rate, and the number of samples lost before a row.

Each class consumes the batches of one block and stores only its gaps, so memory does not grow with the row count.
"""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from medts.errors import DataError
from medts.signals.readers.table.columns import Column, Role, infer_epoch_unit
from medts.signals.readers.table.counters import SampleCounter
from medts.signals.readers.table.rates import MIN_SIGNAL_RATE_HZ, RATE_TOLERANCE, rates_agree
from medts.signals.readers.table.rows import Batch

MAX_STEP_RATIO = 1.6
"""A time step longer than this multiple of the typical step is a gap. A lost sample gives 2, and rounding less."""

MIN_PAUSE_S = 1.5
"""The shortest gap that imprecise timestamps can show. Some have a resolution of one second."""

_MAX_IRREGULAR_STEP_COUNT = 10
_MAX_IRREGULAR_STEP_FRACTION = 0.01  # Beyond both limits, the timestamps may be imprecise.
_DEVICE_TIME_PRECISION = 1e-5  # six significant digits
_DAY_S = 86_400


class GapTracker(ABC):
    """Finds the gaps between the rows of consecutive batches."""

    def __init__(self) -> None:
        self._row_count = 0
        self._last_value: float | None = None
        self._lost_by_row: dict[int, int] = {}

    @abstractmethod
    def add_batch(self, batch: Batch) -> None: ...

    def get_gaps(self) -> dict[int, int]:
        """Return the number of lost samples by the index of the row that follows them."""
        return self._lost_by_row

    def _advance(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the difference between each of `values` and its predecessor, which is NaN for the very first."""
        differences = np.diff(values, prepend=np.nan if self._last_value is None else self._last_value)
        self._row_count += len(values)
        self._last_value = values[-1]
        return differences

    def _record_gaps(self, lost_counts: NDArray[np.int64]) -> None:
        """Store the positive `lost_counts`, which has an element for each row of the last batch."""
        indices = np.flatnonzero(lost_counts > 0)
        rows = indices + self._row_count - len(lost_counts)
        self._lost_by_row.update(zip(rows.tolist(), lost_counts[indices].tolist(), strict=True))


class EmptyRowTracker(GapTracker):
    """For a table with neither time nor counter. One empty row is ignored, and a run of several is lost samples."""

    def __init__(self, last_header_line: int) -> None:
        super().__init__()
        self._last_value = last_header_line

    def add_batch(self, batch: Batch) -> None:
        empty_row_counts = self._advance(batch.line_numbers.astype(np.float64)).astype(np.int64) - 1
        self._record_gaps(np.where(empty_row_counts > 1, empty_row_counts, 0))


class CounterTracker(GapTracker):
    """Each value that the counter in column `index` skips is a lost sample."""

    def __init__(self, index: int, counter: SampleCounter) -> None:
        super().__init__()
        self._index, self._counter = index, counter

    def add_batch(self, batch: Batch) -> None:
        self._record_gaps(self._counter.count_lost_samples(self._advance(batch.values[self._index])))


class _TimeTracker(GapTracker):
    """Reads the time column at `index`."""

    def __init__(self, index: int, column: Column) -> None:
        super().__init__()
        self._index = index
        self._unit_s = column.scale
        self._wraps_at_midnight = column.role is Role.CLOCK_TIME
        self._day_count = 0
        self._first_time = 0.0

    def _read_times(self, batch: Batch) -> NDArray[np.float64]:
        """Return the times of `batch` in the column's unit, continued across midnight."""
        times = batch.values[self._index]
        if (is_missing := ~np.isfinite(times)).any():
            raise DataError(f"line {batch.line_numbers[is_missing][0]} has no time")
        if self._last_value is None:
            self._first_time = times[0]
            # In any larger unit than that of a Unix time, such as the `s` of `ts`, it would be thousands of years.
            if epoch_unit_s := infer_epoch_unit(times[0]):
                self._unit_s = min(self._unit_s or 1, epoch_unit_s)
        if self._wraps_at_midnight:
            previous_time = times[0] if self._last_value is None else self._last_value - self._day_count * _DAY_S
            day_counts = self._day_count + np.cumsum(np.diff(times, prepend=previous_time) < -_DAY_S / 2)
            times, self._day_count = times + day_counts * _DAY_S, int(day_counts[-1])
        return times

    @staticmethod
    def _reject_rows(batch: Batch, does_not_advance: NDArray[np.bool_]) -> None:
        if does_not_advance.any():
            raise DataError(
                f"time does not advance at line {batch.line_numbers[does_not_advance][0]}; "
                "correct the time column, or remove it and give rate_hz"
            )


class DeviceTimeTracker(_TimeTracker):
    """Finds gaps in the time column of a device that states `rate_hz`. The times are rounded, or are arrival times."""

    def __init__(self, index: int, column: Column, rate_hz: float, *, has_arrival_times: bool) -> None:
        super().__init__(index, column)
        self._rate_hz, self._has_arrival_times = rate_hz, has_arrival_times
        self._max_step_s = 0.0

    def add_batch(self, batch: Batch) -> None:
        times = self._read_times(batch)
        unit_s = self._unit_s or 1
        steps_s = np.nan_to_num(self._advance(times)) * unit_s
        if self._has_arrival_times:
            self._max_step_s = MIN_PAUSE_S
            is_gap = steps_s > MIN_PAUSE_S
        else:
            self._reject_rows(batch, steps_s < 0)
            typical_step_s = np.median(steps_s[steps_s > 0]) if np.count_nonzero(steps_s) > 2 else 0
            rounding_errors_s = _DEVICE_TIME_PRECISION * np.abs(times) * unit_s
            max_steps_s = rounding_errors_s + MAX_STEP_RATIO * max(typical_step_s, 1 / self._rate_hz)
            self._max_step_s = max_steps_s[-1]
            is_gap = steps_s > max_steps_s
        self._record_gaps(np.where(is_gap, np.rint(steps_s * self._rate_hz).clip(0, 1 << 53) - 1, 0).astype(np.int64))

    def get_gaps(self) -> dict[int, int]:
        """Also raise `DataError` if the span of the time column contradicts the stated rate."""
        actual_span_s = ((self._last_value or 0) - self._first_time) * (self._unit_s or 1)
        expected_span_s = (self._row_count - 1 + sum(self._lost_by_row.values())) / self._rate_hz
        tolerance_s = RATE_TOLERANCE * expected_span_s + self._max_step_s
        if not self._has_arrival_times and abs(actual_span_s - expected_span_s) > tolerance_s:
            raise DataError(
                f"its time column spans {actual_span_s:g} s, but its rows span {expected_span_s:g} s "
                f"at the stated {self._rate_hz:g} Hz; export it again"
            )
        return self._lost_by_row


class RateEstimator(_TimeTracker):
    """Derives both the rate and the gaps from a time column."""

    def __init__(self, index: int, column: Column, nominal_rate_hz: float | None, rate_source: str) -> None:
        """`nominal_rate_hz`, if any, must agree with the column. `rate_source` names its origin in messages."""
        super().__init__(index, column)
        self._nominal_rate_hz, self._rate_source = nominal_rate_hz, rate_source
        self._time_by_row: dict[int, float] = {}  # of each row that follows a gap
        self._gap_step_sum = 0.0
        self._max_step = 0.0
        self._is_imprecise = False  # The times are coarsely rounded, or are the arrival times of packets.

    def add_batch(self, batch: Batch) -> None:
        first_row = self._row_count
        times = self._read_times(batch)
        steps = self._advance(times)
        if first_row == 0:
            self._calibrate_max_step(steps[1:])
        self._reject_rows(batch, steps < 0 if self._is_imprecise else steps <= 0)
        gap_indices = np.flatnonzero(steps > self._max_step)
        self._time_by_row.update(zip((first_row + gap_indices).tolist(), times[gap_indices].tolist(), strict=True))
        self._gap_step_sum += steps[gap_indices].sum()

    def _calibrate_max_step(self, steps: NDArray[np.float64]) -> None:
        """Set the longest step that is no gap. Only a nominal rate tells imprecise times from many lost samples."""
        if not steps.size or (steps < 0).any():
            return
        self._max_step = MAX_STEP_RATIO * steps[steps <= 2.5 * np.median(steps)].mean()
        irregular_count = np.count_nonzero((steps == 0) | (steps > self._max_step))
        if irregular_count <= max(_MAX_IRREGULAR_STEP_COUNT, _MAX_IRREGULAR_STEP_FRACTION * steps.size):
            return
        unit_s = self._unit_s or 1
        steps_without_pauses = steps[steps < MIN_PAUSE_S / unit_s]
        if not steps_without_pauses.any():
            return
        mean_rate_hz = 1 / (steps_without_pauses.mean() * unit_s)
        if self._nominal_rate_hz is None:
            raise DataError(
                f"its time steps are uneven, with {mean_rate_hz:.4g} rows a second on average, so either the "
                "timestamps are imprecise or many samples are lost; give the true rate as rate_hz"
            )
        if rates_agree(self._nominal_rate_hz, mean_rate_hz):
            self._is_imprecise, self._max_step = True, MIN_PAUSE_S / unit_s

    def _compute_mean_step(self) -> float:
        """Return the sampling interval in the column's unit."""
        step_count = self._row_count - 1 - len(self._time_by_row)
        if step_count < 1 or self._last_value is None:
            raise DataError("it contains no signal: one row is too few to give a sampling rate")
        return (self._last_value - self._first_time - self._gap_step_sum) / step_count

    def get_gaps(self) -> dict[int, int]:
        """Round the position of each segment, not the length of each gap, so that errors do not accumulate."""
        rows, times = np.array(list(self._time_by_row)), np.array(list(self._time_by_row.values()))
        total_lost = np.rint((times - self._first_time) / self._compute_mean_step()) - rows
        lost_counts = np.diff(np.maximum.accumulate(total_lost.clip(0)), prepend=0)
        return {row: int(count) for row, count in zip(self._time_by_row, lost_counts, strict=True)}

    def estimate_rate_hz(self) -> float:
        rate_hz, nominal_rate_hz = 1 / (self._compute_mean_step() * (self._unit_s or 1)), self._nominal_rate_hz
        if self._unit_s is None and rate_hz < MIN_SIGNAL_RATE_HZ:
            if nominal_rate_hz is None:
                raise DataError(
                    f"its time column has no unit, and in seconds would mean {rate_hz:.3g} Hz; "
                    "name the column time_s or time_ms, or give rate_hz"
                )
            return nominal_rate_hz
        # Rounded times turn 360 Hz into 360.002 Hz. The integer is used if it moves no sample by half a step.
        integer_rate_hz = round(rate_hz)
        if abs(integer_rate_hz / rate_hz - 1) * (self._row_count - 1) < 0.5 and rates_agree(integer_rate_hz, rate_hz):
            rate_hz = integer_rate_hz
        if nominal_rate_hz is not None and not rates_agree(nominal_rate_hz, rate_hz):
            correction = "omit rate_hz" if self._rate_source == "rate_hz" else "if that is right, specify rate_hz"
            raise DataError(
                f"{self._rate_source} is {nominal_rate_hz:g}, but its time column gives {rate_hz:g} Hz; {correction}"
            )
        return nominal_rate_hz or rate_hz
