"""Convert one lead's runs to waves: merge fragments, drop short runs, and detect noise.

The thresholds were tuned on the validation subjects of the shipped delineator's preset, and on synthetic noise.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import uniform_filter1d

from medts.inference.runs import WaveRecords, get_amplitudes, get_durations_s, lag_values, make_records, merge_runs
from medts.inference.segmentation import QRS, P, T
from medts.inference.standstill import detect_standstill_waves
from medts.inference.usability import BLOCKS_PER_S, State, States, rasterise_intervals
from medts.schemas import UNKNOWN_TARGET
from medts.signals.waves import find_runs

MIN_WAVE_DURATION_S = 0.014
MAX_FRAGMENT_GAP_S = np.array([0, 0.04, 0.04, 0.06])
MIN_WEIGHTED_DURATION_S = np.array([0, 0.03, 0.025, 0.04])
"""Both are indexed by wave class. Weighted duration is a wave's duration times its mean probability."""
P_WINDOW_WAVE_COUNT = 31
MIN_P_WEIGHTED_DURATION_PER_BEAT_S = 0.03
MIN_ISOLATED_P_CONFIDENCE = 0.85

BACKGROUND_RADIUS_S = 1.0
QUALITY_WINDOW_COMPLEX_COUNT = 7
MIN_MEDIAN_QRS_QUALITY = 28
"""Threshold on the rolling median of QRS quality. Typical values: 5 to 12 in noise, 6,000 in a resting ECG."""
MIN_QRS_QUALITY = 8
IMPULSE_QUALITY_WEIGHT = 0.01
REGULAR_RR_TOLERANCE = 0.1
"""A fraction of the previous RR interval."""
MIN_QRS_AMPLITUDE_MV = 0.02
FILTER_EDGE_S = 0.06
MAX_PAUSE_S = 6.0
BEAT_BEFORE_QRS_S, BEAT_AFTER_QRS_S = 0.4, 0.6
"""The extent of a valid beat around its QRS complex."""
MAX_RHYTHM_RR_S = 2.0
MIN_RHYTHM_BEAT_COUNT = 2


class LeadWaves(NamedTuple):
    waves: WaveRecords  # Fields wave, onset_s, peak_s and offset_s, in chronological order.
    states: States
    qrs_amplitude: float  # The median peak-to-peak range, or NaN if the lead has no rhythm.


def find_waves(run_records: WaveRecords, flat_mask: NDArray[np.bool_], is_calibrated: bool) -> LeadWaves:
    """Extract one lead's waves from the output of `measure_runs`, and assign a state to each block of `flat_mask`."""
    duration_s = run_records["offset_s"][-1]
    waves = _merge_fragments(run_records)
    waves = waves[~_detect_spurious_p_waves(waves)]
    is_complex = waves["wave"] == QRS
    complexes = waves[is_complex]

    qrs_quality = _compute_qrs_quality(complexes, run_records)
    if is_calibrated:
        qrs_quality[get_amplitudes(complexes) < MIN_QRS_AMPLITUDE_MV] = 0
    quality_weights = np.where(_detect_impulses(waves, duration_s), IMPULSE_QUALITY_WEIGHT, 1)
    is_noisy = _detect_noisy_complexes(complexes, qrs_quality * quality_weights, duration_s)
    is_valid = ~is_noisy & (qrs_quality >= MIN_QRS_QUALITY)
    standstill_mask = detect_standstill_waves(waves, is_valid)
    is_valid &= ~standstill_mask[is_complex]

    missing_mask = _rasterise_records(run_records[run_records["wave"] == UNKNOWN_TARGET], len(flat_mask))
    noise_mask = _detect_noise_blocks(complexes[is_valid], complexes[is_noisy], ~flat_mask & ~missing_mask)
    states = np.select([flat_mask, missing_mask, noise_mask], [State.FLAT, State.MISSING, State.NOISE], State.ANALYSED)

    selection_mask = ~is_complex & ~standstill_mask
    selection_mask[is_complex] = is_valid
    waves = waves[selection_mask]
    return LeadWaves(
        make_records(
            wave=waves["wave"], onset_s=waves["onset_s"], peak_s=_locate_r_peaks(waves), offset_s=waves["offset_s"]
        ),
        states.astype(np.int8),
        _measure_qrs_amplitude(waves),
    )


def _measure_qrs_amplitude(waves: WaveRecords) -> float:
    """Return the median range of the complexes that have a T wave and follow another within `MAX_RHYTHM_RR_S`.

    These conditions exclude artefacts. The result is NaN if fewer than `MIN_RHYTHM_BEAT_COUNT` complexes meet them.
    """
    is_complex = waves["wave"] == QRS
    has_t_wave = np.append(waves["wave"] == T, False)[1:][is_complex]
    complexes = waves[is_complex]
    complexes = complexes[has_t_wave & (complexes["onset_s"] - lag_values(complexes["onset_s"]) <= MAX_RHYTHM_RR_S)]
    if len(complexes) < MIN_RHYTHM_BEAT_COUNT:
        return np.nan
    return float(np.median(get_amplitudes(complexes)))


def _rasterise_records(records: WaveRecords, block_count: int) -> NDArray[np.bool_]:
    return rasterise_intervals(records["onset_s"], records["offset_s"], block_count)


def _merge_fragments(run_records: WaveRecords) -> WaveRecords:
    """Merge the P, QRS and T runs that a chunk boundary or a short gap splits, and drop those that are too short."""

    def merge_adjacent(waves: WaveRecords, max_gap_s: ArrayLike) -> WaveRecords:
        gaps_s = waves["onset_s"] - lag_values(waves["offset_s"])
        return merge_runs(waves, (waves["wave"] == lag_values(waves["wave"])) & (gaps_s - 1e-6 < max_gap_s))

    waves = merge_adjacent(run_records[run_records["wave"] > 0], 0)
    waves = waves[get_durations_s(waves) > MIN_WAVE_DURATION_S]
    waves = merge_adjacent(waves, MAX_FRAGMENT_GAP_S[waves["wave"]])
    return waves[waves["weighted_duration_s"] >= MIN_WEIGHTED_DURATION_S[waves["wave"]]]


def _detect_spurious_p_waves(waves: WaveRecords) -> NDArray[np.bool_]:
    """Return a mask of the low-confidence P waves that are last in `waves`, or among beats that mostly have none.

    The second case occurs in atrial fibrillation. The first occurs because the network extrapolates the rhythm at
    the end of a recording, and can predict a P wave that is not in the signal.
    """
    is_p, weighted_durations_s = waves["wave"] == P, waves["weighted_duration_s"]
    surpluses_s = weighted_durations_s * is_p - MIN_P_WEIGHTED_DURATION_PER_BEAT_S * (waves["wave"] == QRS)
    is_isolated = uniform_filter1d(surpluses_s, P_WINDOW_WAVE_COUNT, mode="constant") < 0
    is_last = np.arange(len(waves)) == len(waves) - 1
    return is_p & (is_isolated | is_last) & (weighted_durations_s < MIN_ISOLATED_P_CONFIDENCE * get_durations_s(waves))


def _compute_qrs_quality(complexes: WaveRecords, run_records: WaveRecords) -> NDArray[np.float64]:
    """Return each complex's squared ratio of mean slope to background slope, times the network's odds for it.

    Slopes are averaged before they are squared, so that pacemaker spikes do not dominate the background.
    """
    is_background = (run_records["wave"] != QRS) & (run_records["wave"] != UNKNOWN_TARGET)
    run_bounds_s = np.concatenate(([0], run_records["offset_s"]))

    def sum_background(run_values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Sum `run_values` over the background within `BACKGROUND_RADIUS_S` of each complex."""
        cumulative_sums = np.concatenate(([0], np.cumsum(run_values * is_background)))
        sums_at_stop = np.interp(complexes["offset_s"] + BACKGROUND_RADIUS_S, run_bounds_s, cumulative_sums)
        return sums_at_stop - np.interp(complexes["onset_s"] - BACKGROUND_RADIUS_S, run_bounds_s, cumulative_sums)

    durations_s = get_durations_s(complexes)
    confidence = (complexes["weighted_duration_s"] / durations_s).clip(0, 0.99)
    background_variation = np.maximum(sum_background(run_records["total_variation"]), 1e-30)
    inverse_background_slope = sum_background(get_durations_s(run_records)) / background_variation
    slope_ratios = complexes["total_variation"] / durations_s * inverse_background_slope
    return np.square(slope_ratios) * confidence / (1 - confidence)


def _detect_impulses(waves: WaveRecords, duration_s: float) -> NDArray[np.bool_]:
    """Return a mask over the QRS complexes in `waves` of those with no T wave and an irregular RR interval.

    Such an impulse artefact can have the same quality score as a beat.
    """
    is_complex = waves["wave"] == QRS
    lacks_t_wave = np.append(waves["wave"] != T, True)[1:][is_complex]
    onsets_s = waves["onset_s"][is_complex]
    rr_s = onsets_s - lag_values(onsets_s)
    is_regular = abs(rr_s / lag_values(rr_s) - 1) < REGULAR_RR_TOLERANCE
    return lacks_t_wave & (onsets_s + BEAT_AFTER_QRS_S < duration_s) & ~is_regular


def _detect_noisy_complexes(
    complexes: WaveRecords, qrs_quality: NDArray[np.float64], duration_s: float
) -> NDArray[np.bool_]:
    """Return a mask of the `complexes` at which the rolling median of `qrs_quality` is below the threshold.

    The median excludes complexes within `FILTER_EDGE_S` of 0 or `duration_s`, where filter transients turn
    power-line interference into a spike with a high quality score.
    """
    is_interior = (complexes["onset_s"] > FILTER_EDGE_S) & (complexes["offset_s"] < duration_s - FILTER_EDGE_S)
    interior_quality = pl.Series(np.where(is_interior, qrs_quality, np.nan), nan_to_null=True)
    median_quality = interior_quality.rolling_median(QUALITY_WINDOW_COMPLEX_COUNT, center=True, min_samples=1)
    # The median of fewer complexes has a higher variance, so its threshold is higher.
    threshold = MIN_MEDIAN_QRS_QUALITY * max(1, QUALITY_WINDOW_COMPLEX_COUNT / max(is_interior.sum(), 1))
    return ~(median_quality.to_numpy() >= threshold)


def _detect_noise_blocks(
    valid_complexes: WaveRecords, noisy_complexes: WaveRecords, recorded_mask: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return a block mask of the gaps between valid beats that contain a noisy complex or exceed `MAX_PAUSE_S`.

    Only blocks in `recorded_mask` are included. With no `valid_complexes`, all of them are noise.
    """
    block_count = len(recorded_mask)
    beat_mask = rasterise_intervals(
        valid_complexes["onset_s"] - BEAT_BEFORE_QRS_S, valid_complexes["offset_s"] + BEAT_AFTER_QRS_S, block_count
    )
    gap_mask = recorded_mask & ~beat_mask
    starts, stops = find_runs(gap_mask)
    is_too_long = stops - starts > (MAX_PAUSE_S - (BEAT_BEFORE_QRS_S + BEAT_AFTER_QRS_S)) * BLOCKS_PER_S
    has_noisy_complex = np.logical_or.reduceat(_rasterise_records(noisy_complexes, block_count), starts)
    return gap_mask & np.repeat(is_too_long | has_noisy_complex | (len(valid_complexes) == 0), stops - starts)


def _locate_r_peaks(waves: WaveRecords) -> NDArray[np.float64]:
    """Return the peak time of each QRS complex in `waves`, and NaN for other waves.

    The peak has the lead's dominant polarity, unless the opposite peak is twice as large. Taking the larger peak of
    each complex would add jitter to RR intervals where R and S have similar amplitudes.
    """
    is_complex, positive_peaks, negative_peaks = waves["wave"] == QRS, waves["positive_peak"], waves["negative_peak"]
    if is_complex.any() and np.median((positive_peaks - negative_peaks)[is_complex]) > 0:
        is_positive = 2 * positive_peaks > negative_peaks
    else:
        is_positive = positive_peaks > 2 * negative_peaks
    peaks_s = np.where(is_positive, waves["positive_peak_s"], waves["negative_peak_s"])
    return np.where(is_complex, peaks_s.clip(waves["onset_s"] + 0.001, waves["offset_s"] - 0.001), np.nan)
