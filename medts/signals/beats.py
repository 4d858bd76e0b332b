"""Extract one window per heartbeat, as the Medformer benchmark does for PTB."""

import math
import warnings
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from medts.signals.recording import Signal
from medts.signals.waves import find_runs

MIN_DETECTION_DURATION_S = 1.0
"""The detector's smoothing window is almost 1 s, so it detects no peak in a shorter signal."""


def extract_beat_windows(signal: Signal, rate_hz: float, window_samples: int) -> tuple[NDArray[np.int64], Signal]:
    """Return each beat's start index in `signal` [channels, time], and windows [beats, channels, window_samples].

    Each lead is z-scored, and its R peaks are detected at `rate_hz`. Beat i is centred on the median over leads of
    their i-th R peak, so a lead that misses a beat is misaligned from there on. A beat spans half the median RR
    interval on each side, and is zero-padded. The benchmark drops a recording whose RR interval exceeds the window
    length; here such beats are cropped.

    Peaks are detected separately in each segment between gaps (NaN in any lead). A beat is omitted if a gap lies within
    its span, or within `window_samples` of its first sample.
    """
    z_scores = _compute_z_scores(signal)
    sample_count = signal.shape[1]
    is_valid = np.isfinite(signal).all(0)
    segments = [(start, stop) for start, stop in zip(*find_runs(is_valid), strict=True) if is_valid[start]]
    peaks_by_segment = [_detect_r_peaks(z_scores[:, start:stop], rate_hz) for start, stop in segments]
    rr_samples = _compute_median_rr(peaks_by_segment)
    if math.isinf(rr_samples):
        return np.empty(0, np.int64), np.empty((0, len(signal), window_samples), np.float32)
    half_span = int(min(rr_samples, window_samples) / 2)
    segment_centres = []
    for (start, stop), peaks in zip(segments, peaks_by_segment, strict=True):
        if not any(map(len, peaks)):
            continue
        centres = start + np.nanmedian(list(zip_longest(*peaks, fillvalue=np.nan)), axis=1).astype(np.int64)
        if start > 0:
            centres = centres[centres - half_span >= start]
        if stop < sample_count:
            centres = centres[np.maximum(centres - half_span, 0) + window_samples <= stop]
        segment_centres.append(centres)
    centres = np.concatenate(segment_centres)
    starts = np.maximum(centres - half_span, 0)
    windows = np.zeros((len(centres), len(signal), window_samples), np.float32)
    for window, start, stop in zip(windows, starts, centres + half_span, strict=True):
        beat = z_scores[:, start:stop]
        left_padding = (window_samples - beat.shape[1]) // 2
        window[:, left_padding : left_padding + beat.shape[1]] = beat
    return starts, windows


def compute_median_rr_samples(signal: Signal, rate_hz: float) -> float:
    """Return the median over the leads of `signal` of their median RR interval; infinity if no lead has two beats."""
    return _compute_median_rr([_detect_r_peaks(_compute_z_scores(signal), rate_hz)])


def _compute_z_scores(signal: Signal) -> NDArray[np.float64]:
    """Z-score each lead of `signal`. Flat leads and non-finite samples become 0."""
    masked_signal = np.ma.masked_invalid(signal.astype(np.float64))
    return (
        (masked_signal - masked_signal.mean(axis=1, keepdims=True)) / masked_signal.std(axis=1, keepdims=True)
    ).filled(0)


def _detect_r_peaks(signal: NDArray[np.float64], rate_hz: float) -> list[NDArray[np.int64]]:
    """Return the sample indices of the R peaks in each lead of `signal` [channels, time]."""
    import neurokit2  # slow to import, and required only for beat alignment

    peaks = [np.empty(0, np.int64)] * len(signal)
    if signal.shape[1] < MIN_DETECTION_DURATION_S * rate_hz:
        return peaks
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty mean in a lead without beats
        for index in np.flatnonzero(signal.any(1)):
            cleaned = neurokit2.ecg_clean(signal[index], sampling_rate=rate_hz)
            peaks[index] = neurokit2.ecg_findpeaks(cleaned, sampling_rate=rate_hz)["ECG_R_Peaks"]
    return peaks


def _compute_median_rr(peaks_by_segment: list[list[NDArray[np.int64]]]) -> float:
    """Return the median over leads of the median RR interval. No interval spans two segments."""
    peaks_by_lead = zip(*peaks_by_segment, strict=True)
    intervals_by_lead = [np.concatenate([np.diff(peaks) for peaks in lead_peaks]) for lead_peaks in peaks_by_lead]
    medians = [np.median(intervals) for intervals in intervals_by_lead if len(intervals)]
    return float(np.median(medians)) if medians else math.inf
