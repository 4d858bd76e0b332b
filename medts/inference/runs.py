"""Run-length encode a segmented signal, with a record per run of one class, so that a 24-hour ECG fits in memory.

Every feature is a sum or an extremum, so the two parts of a run that spans a chunk boundary can be merged. The records
are NumPy structured arrays: on a ten-second lead, a data frame's overhead would be ten times the cost of the network.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from medts.inference.segmentation import SegmentedChunk
from medts.signals.recording import Signal
from medts.signals.waves import find_runs

type WaveRecords = Any
"""A structured array. With `NDArray[Any]`, mypy takes minutes to resolve the operators on its fields."""


def make_records(**fields: ArrayLike) -> WaveRecords:
    """Build a structured array from `fields` of equal length."""
    arrays = {name: np.asarray(values) for name, values in fields.items()}
    record_count = len(next(iter(arrays.values())))
    records = np.empty(record_count, [(name, array.dtype) for name, array in arrays.items()])
    for name, array in arrays.items():
        records[name] = array
    return records


def lag_values(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return the predecessor of each element of `values`, or NaN for the first."""
    return np.concatenate(([np.nan], values))[:-1]


def get_durations_s(records: WaveRecords) -> NDArray[np.float64]:
    return records["offset_s"] - records["onset_s"]


def measure_runs(chunk: SegmentedChunk, lead_index: int, rate_hz: float) -> WaveRecords:
    """Return a record for each run of one class in a lead of `chunk`. The fields are:

    - `wave`: the index into `WAVE_CLASSES`, or `UNKNOWN_TARGET`.
    - `onset_s`, `offset_s`: the bounds, relative to the start of the recording.
    - `weighted_duration_s`: the duration times the mean probability of the class.
    - `total_variation`, `max_slope`: the time integral and the maximum of the absolute central difference.
    - `positive_peak`, `negative_peak`: the maximum of the signal and of its negation.
    - `positive_peak_s`, `negative_peak_s`: their times.
    """
    signal = chunk.signal[lead_index]
    starts, stops = find_runs(chunk.classes[lead_index])
    positive_peaks, positive_positions = _interpolate_peaks(signal, starts)
    negative_peaks, negative_positions = _interpolate_peaks(-signal, starts)
    slopes = np.abs(signal[2:] - signal[:-2])
    return make_records(
        wave=chunk.classes[lead_index, starts],
        onset_s=(chunk.start + starts) / rate_hz,
        offset_s=(chunk.start + stops) / rate_hz,
        positive_peak_s=(chunk.start + positive_positions) / rate_hz,
        negative_peak_s=(chunk.start + negative_positions) / rate_hz,
        weighted_duration_s=np.add.reduceat(chunk.confidence[lead_index], starts, dtype=np.float64) / rate_hz,
        total_variation=np.add.reduceat(slopes, starts, dtype=np.float64) / rate_hz,
        max_slope=np.maximum.reduceat(slopes, starts),
        positive_peak=positive_peaks,
        negative_peak=negative_peaks,
    )


def get_amplitudes(records: WaveRecords) -> NDArray[np.float32]:
    """Return the peak-to-peak range of each of `records`."""
    return records["positive_peak"] + records["negative_peak"]


def merge_runs(records: WaveRecords, is_continuation: NDArray[np.bool_]) -> WaveRecords:
    """Merge each of `records` for which `is_continuation` is true into its predecessor."""
    starts = np.flatnonzero(~is_continuation)
    merged = records[starts]
    for field in ("offset_s", "max_slope"):
        merged[field] = np.maximum.reduceat(records[field], starts)
    for field in ("weighted_duration_s", "total_variation"):
        merged[field] = np.add.reduceat(records[field], starts)
    for field in ("positive_peak", "negative_peak"):
        peak_indices = _find_run_argmax(records[field], starts)
        merged[field] = records[field][peak_indices]
        merged[f"{field}_s"] = records[f"{field}_s"][peak_indices]
    return merged


def _find_run_argmax(values: Signal, starts: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the index of the first maximum of `values` in each run that begins at one of `starts`."""
    run_maxima = np.repeat(np.maximum.reduceat(values, starts), np.diff(starts, append=len(values)))
    maximum_indices = np.flatnonzero(values == run_maxima)
    return maximum_indices[np.searchsorted(maximum_indices, starts)]


def _interpolate_peaks(padded_signal: Signal, starts: NDArray[np.intp]) -> tuple[Signal, NDArray[np.float64]]:
    """Return each run's maximum and its fractional sample index, by three-point parabolic interpolation.

    `padded_signal` has one extra sample at each end, which `starts` and the result do not count.
    """
    peak_indices = _find_run_argmax(padded_signal[1:-1], starts)
    left, peaks, right = (padded_signal[peak_indices + offset] for offset in range(3))
    curvature = 2 * peaks - left - right
    shifts = np.divide(right - left, 2 * curvature, out=np.zeros_like(peaks), where=curvature > 0)
    return peaks, peak_indices + shifts.clip(-0.5, 0.5)
