"""Reject an ECG whose heart rate is outside the delineator's range, such as a rat's or a mouse's.

The network misses beats at such rates, and wave decoding cannot represent a QRS complex of under 24 ms. The rate is
therefore estimated from the raw signal, in a bounded number of evenly spaced windows.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from medts.errors import DataError
from medts.signals.recording import Signal, Stream

MAX_HEART_RATE_BPM = 280
MAX_NARROW_QRS_HEART_RATE_BPM = 180
"""The limit if the R wave is narrower than `MIN_HUMAN_R_WIDTH_S`, as in an anaesthetised rat."""
MIN_HUMAN_R_WIDTH_S = 0.0075
"""Full width at half maximum, after subtraction of the baseline."""

WINDOW_S = 2
MAX_WINDOW_COUNT = 32
MIN_FAST_WINDOW_FRACTION = 0.15
BASELINE_WINDOW_S = 0.04
"""Subtracting a moving average of this length suppresses T waves, flutter waves and fibrillation."""
SMOOTHING_WINDOW_S = 0.002
MIN_RR_S = 0.05
MIN_RELATIVE_PEAK_HEIGHT = 0.4
MIN_CREST_FACTOR = 6
"""Threshold on a window's median peak height over its median absolute value. White noise has about 3.5."""
DRIFT_WINDOW_S = 0.25
MIN_RANGE_FRACTION = 0.2
"""Threshold on the same height over the window's range without drift. The notches of a wide complex are below it."""
RR_TOLERANCE = 0.2
MIN_REGULAR_FRACTION = 0.7
"""The fraction of a window that RR intervals within `RR_TOLERANCE` of their median must cover."""


class Rhythm(NamedTuple):
    heart_rate_bpm: float  # NaN if the peaks are too few or irregular
    r_width_s: float

    @property
    def exceeds_limit(self) -> bool:
        if self.r_width_s < MIN_HUMAN_R_WIDTH_S:
            return self.heart_rate_bpm > MAX_NARROW_QRS_HEART_RATE_BPM
        return self.heart_rate_bpm > MAX_HEART_RATE_BPM


def check_heart_rate(stream: Stream, source_name: str) -> None:
    """Raise `DataError` if most of the windows of `stream` that contain QRS complexes exceed the heart rate limit."""
    window_samples = min(round(WINDOW_S * stream.rate_hz), stream.samples)
    window_count = min(math.ceil(stream.duration_s / (2 * WINDOW_S)), MAX_WINDOW_COUNT)
    starts = ((np.arange(window_count) + 0.5) / window_count * (stream.samples - window_samples)).astype(int)
    rhythms = [
        rhythm
        for start in starts
        for rhythm in _estimate_rhythms(stream.load(start, start + window_samples), stream.rate_hz)
    ]
    fast_rates_bpm = [rhythm.heart_rate_bpm for rhythm in rhythms if rhythm.exceeds_limit]
    min_fast_count = MIN_FAST_WINDOW_FRACTION * window_count * len(stream.channels)
    if 2 * len(fast_rates_bpm) > len(rhythms) and len(fast_rates_bpm) >= min_fast_count:
        raise DataError(
            f"{source_name}: the heart rate is about {np.median(fast_rates_bpm):.0f} bpm; expected at most "
            f"{MAX_HEART_RATE_BPM} bpm, or {MAX_NARROW_QRS_HEART_RATE_BPM} bpm with R waves narrower than "
            f"{1000 * MIN_HUMAN_R_WIDTH_S:g} ms. Rodent ECG is not supported. "
            f"For a human ECG, check the sampling rate of {stream.rate_hz:g} Hz."
        )


def _estimate_rhythms(window: Signal, rate_hz: float) -> list[Rhythm]:
    """Return the rhythm of each lead of `window` [leads, time] that has distinct peaks. Invalid samples are zeroed."""

    def count_odd_samples(duration_s: float) -> int:
        return 2 * int(duration_s * rate_hz / 2) + 1

    is_valid = np.isfinite(window)
    offsets = np.sum(window, axis=1, where=is_valid, keepdims=True) / is_valid.sum(1, keepdims=True).clip(1)
    window = np.where(is_valid, window - offsets, 0)
    baseline = uniform_filter1d(window, count_odd_samples(BASELINE_WINDOW_S))
    residual = uniform_filter1d(window - baseline, count_odd_samples(SMOOTHING_WINDOW_S))
    residual[residual.max(1) < -residual.min(1)] *= -1
    peak_mask = residual == maximum_filter1d(residual, count_odd_samples(2 * MIN_RR_S))
    peak_mask &= residual > MIN_RELATIVE_PEAK_HEIGHT * residual.max(1, keepdims=True)
    ranges = np.ptp(window - uniform_filter1d(window, count_odd_samples(DRIFT_WINDOW_S)), axis=1)
    min_heights = np.maximum(MIN_CREST_FACTOR * np.median(np.abs(residual), axis=1), MIN_RANGE_FRACTION * ranges)
    rhythms = []
    for lead_residual, lead_mask, min_height in zip(residual, peak_mask, min_heights, strict=True):
        peak_indices = np.flatnonzero(lead_mask)
        if 2 * np.count_nonzero(lead_residual[peak_indices] > min_height) > len(peak_indices):
            rhythms.append(_measure_rhythm(lead_residual, peak_indices, rate_hz))
    return rhythms


def _measure_rhythm(residual: NDArray[np.floating], peak_indices: NDArray[np.intp], rate_hz: float) -> Rhythm:
    """Measure the rate and the width of the peaks of `residual`. Rates far below the limits are reported as NaN."""
    rr_samples = np.diff(peak_indices)
    if len(rr_samples) < max(2, MIN_REGULAR_FRACTION * len(residual) / rate_hz * MAX_NARROW_QRS_HEART_RATE_BPM / 60):
        return Rhythm(math.nan, math.nan)
    median_rr = np.median(rr_samples)
    regular_rr = rr_samples[np.abs(rr_samples - median_rr) <= RR_TOLERANCE * median_rr]
    if regular_rr.sum() < MIN_REGULAR_FRACTION * (len(residual) - median_rr):
        return Rhythm(math.nan, math.nan)

    from scipy.signal import peak_widths  # Slow to import.

    heights = residual[peak_indices].astype(np.float64)
    bases = (np.zeros_like(peak_indices), np.full_like(peak_indices, len(residual) - 1))
    widths = peak_widths(residual, peak_indices, prominence_data=(heights, *bases))[0]
    return Rhythm(60 * rate_hz / regular_rr.mean(), max(np.median(widths), 1) / rate_hz)
