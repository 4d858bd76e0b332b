"""Chunked resampling and filtering of a stream of any length.

`scipy.signal` is imported lazily, because its import takes 0.5 s.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from medts.signals.polyphase import polyphase
from medts.signals.recording import Signal, Stream
from medts.signals.waves import find_runs

MAX_INTERPOLATED_GAP_S = 0.04
"""A gap up to this duration is interpolated linearly. A longer gap remains NaN."""
SETTLING_CYCLES = 12
"""The settling time of a filter, in periods of its corner frequency."""
MAX_RATIO_DENOMINATOR = 10_000
"""Bounds the length of the polyphase filter."""
MAX_DRIFT_SAMPLES = 1e-3
"""A rational rate ratio counts as exact if it displaces the last output sample by no more than this."""
SPLINE_ORDER = 5
"""The gain of a quintic spline is within 0.1% of 1 up to a fifth of the sampling rate, at any fractional delay."""


def compute_resampled_length(sample_count: int, rate_hz: float, target_hz: float, method: str) -> int:
    """Return the length of `sample_count` samples after resampling from `rate_hz` to `target_hz` by `method`."""
    exact_length = sample_count if rate_hz == target_hz else sample_count / rate_hz * target_hz
    return int(exact_length) if method == "linear" else round(exact_length)


def compute_source_positions(
    stream: Stream, target_hz: float, method: str, start: int, stop: int
) -> NDArray[np.float64]:
    """Return the fractional indices in `stream` of samples [start, stop) after resampling to `target_hz` by `method`.

    The benchmarks' methods, `linear` and `fft`, space the output evenly from the first input sample to the last.
    SemiSegECG (`fft`) does so for its labels only.
    """
    if method == "polyphase":
        return np.arange(start, stop, dtype=np.float64) * (stream.rate_hz / target_hz)
    length = compute_resampled_length(stream.samples, stream.rate_hz, target_hz, method)
    return np.arange(start, stop, dtype=np.float64) * ((stream.samples - 1) / max(length - 1, 1))


def get_output_rate_hz(stream: Stream, target_hz: float, method: str) -> float:
    """Return the rate that converts an index of `resample`'s output to a time in `stream`.

    It is `target_hz`, except that method `linear` scales the time axis to end on the last sample of `stream`.
    """
    if method != "linear":
        return target_hz
    return stream.rate_hz / float(compute_source_positions(stream, target_hz, method, 1, 2)[0])


def resample(
    stream: Stream, rate_hz: float, method: str, highpass_hz: float | None = None, lowpass_hz: float | None = None
) -> Stream:
    """Resample `stream` to `rate_hz`, then filter it. Chunks overlap by the settling time of the filters.

    Methods `polyphase` and `fft` convert by a rational ratio. If that only approximates the ratio of the rates, as 1/1
    does for 250.01 Hz to 250 Hz, a spline interpolates the result at the exact output times, so no drift accumulates.
    """
    length = compute_resampled_length(stream.samples, stream.rate_hz, rate_hz, method)
    up, down = _approximate_ratio(rate_hz / stream.rate_hz)
    # The rational conversion's output is the grid. Output sample i lies at grid position i * grid_step.
    grid_step = stream.rate_hz * up / (rate_hz * down)
    is_exact = method == "linear" or abs(grid_step - 1) * length <= MAX_DRIFT_SAMPLES
    if is_exact:
        grid_step, grid_length = 1, length
    else:
        grid_length = max(1, round(stream.samples * up / down))
    corners_hz = [corner_hz for corner_hz in (highpass_hz, lowpass_hz) if corner_hz]
    margin = math.ceil(rate_hz * max([1, *(SETTLING_CYCLES / corner_hz for corner_hz in corners_hz)]))
    filters = [
        _design_butterworth(rate_hz, corner_hz, filter_type)
        for filter_type, corner_hz in (("highpass", highpass_hz), ("lowpass", lowpass_hz))
        if corner_hz
    ]

    def load_samples(start: int, stop: int) -> Signal:
        padded_start, padded_stop = max(start - margin, 0), stop + margin
        grid_start = math.floor(padded_start * grid_step) // up * up
        grid_stop = min(math.ceil(padded_stop * grid_step / up) * up, grid_length)
        if method == "linear":
            positions = compute_source_positions(stream, rate_hz, method, grid_start, grid_stop)
        else:
            positions = np.arange(grid_start, grid_stop, dtype=np.float64) * (down / up)
        source_start = int(positions[0] + 1e-6)
        source_stop = int(positions[-1]) + 2 if method == "linear" else grid_stop * down // up
        if grid_stop == grid_length or source_stop > stream.samples:
            source_stop = stream.samples
        source, gap_mask = _interpolate_gaps(
            stream.load(source_start, source_stop), round(MAX_INTERPOLATED_GAP_S * stream.rate_hz)
        )
        positions = np.clip(positions - source_start, 0, source.shape[1] - 1)
        chunk, chunk_start = _convert_rate(source, method, up, down, positions), grid_start
        if not is_exact:
            grid_positions = np.arange(padded_start, min(padded_stop, length)) * grid_step - grid_start
            chunk, chunk_start = _interpolate_spline(chunk, grid_positions), padded_start
            positions = np.minimum(grid_positions * (down / up), source.shape[1] - 1)
        chunk = _apply_filters(chunk, filters).astype(np.float32, copy=False)
        if gap_mask is not None:
            chunk[gap_mask[:, positions.round().astype(int)]] = np.nan
        return chunk[:, start - chunk_start : stop - chunk_start]

    return replace(stream, load=load_samples, samples=length, rate_hz=rate_hz)


def _approximate_ratio(ratio: float) -> tuple[int, int]:
    """Return the positive integers (up, down) of the fraction that is closest to `ratio`."""
    max_denominator = max(MAX_RATIO_DENOMINATOR, math.ceil(1 / ratio))
    return Fraction(ratio).limit_denominator(max_denominator).as_integer_ratio()


def _interpolate_spline(signal: NDArray[np.floating], positions: NDArray[np.float64]) -> NDArray[np.floating]:
    """Evaluate `signal` [channels, time] at the fractional sample indices `positions`."""
    from scipy.ndimage import map_coordinates

    return np.stack([map_coordinates(row, positions[None], order=SPLINE_ORDER, mode="nearest") for row in signal])


def _interpolate_gaps(signal: Signal, max_gap_samples: int) -> tuple[Signal, NDArray[np.bool_] | None]:
    """Interpolate every gap in `signal` linearly, so that it can be filtered.

    Also return a mask of the gaps longer than `max_gap_samples`, or None if `signal` has no gap.
    """
    if (finite_mask := np.isfinite(signal)).all():
        return signal, None
    signal, gap_mask = signal.copy(), ~finite_mask
    for row, row_gap_mask in zip(signal, gap_mask, strict=True):
        valid_indices = np.flatnonzero(~row_gap_mask)
        row[row_gap_mask] = (
            np.interp(np.flatnonzero(row_gap_mask), valid_indices, row[valid_indices]) if valid_indices.size else 0
        )
        starts, stops = find_runs(row_gap_mask)
        row_gap_mask &= np.repeat(stops - starts > max_gap_samples, stops - starts)
    return signal, gap_mask


def _convert_rate(
    signal: Signal, method: str, up: int, down: int, positions: NDArray[np.float64]
) -> NDArray[np.floating]:
    """Resample `signal` by the ratio `up / down`. `positions` are the fractional input indices of the output."""
    if method == "linear":
        left = positions.astype(int)
        before, after = signal.take(left, 1), signal.take(left + 1, 1, mode="clip")
        return before + (after - before) * (positions - left).astype(np.float32)
    if method == "fft":
        from scipy.signal import resample as resample_fft

        return resample_fft(signal, len(positions), axis=1)
    if up != down:
        return polyphase(signal, up, down, len(positions))
    return signal.take(np.arange(len(positions)), 1, mode="clip")


@cache
def _design_butterworth(rate_hz: float, corner_hz: float, filter_type: str) -> NDArray[np.float64]:
    """Return the second-order sections of a Butterworth filter of order 5."""
    from scipy.signal import butter

    return butter(5, corner_hz, filter_type, fs=rate_hz, output="sos")


def _apply_filters(signal: NDArray[np.floating], filters: Sequence[NDArray[np.float64]]) -> NDArray[np.floating]:
    """Apply each of `filters` to `signal` forwards and backwards, for zero phase."""
    for sections in filters:
        from scipy.signal import sosfiltfilt

        signal = sosfiltfilt(sections, signal, padlen=min(18, signal.shape[1] - 1))
    return signal
