"""Distinguish asystole and ventricular fibrillation from noise.

Only blocks that already have state `NOISE` are reclassified, so no beat is removed. The fibrillation thresholds were
tuned on the odd-numbered records of CUDB and the first channel of each NSTDB noise recording.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import next_fast_len, rfft, rfftfreq
from scipy.ndimage import binary_opening, binary_propagation, uniform_filter1d

from medts.inference.usability import BLOCKS_PER_S, State, States, rasterise_intervals
from medts.signals.recording import MILLIVOLTS, Signal, Stream
from medts.signals.resampling import resample
from medts.signals.waves import find_runs

FRAME_S = 2
HOP_S = 0.5
CHUNK_VALUES = 1 << 18
"""The number of samples, over all leads, that are loaded at once. Overlapping frames contain four times as many."""

ECG_BAND_HZ = (0.75, 30)
SEED_BAND_HZ = (2.75, 9.25)
MIN_SEED_FRACTION = 0.75
"""Fibrillation needs `MIN_FRAME_COUNT` consecutive frames with this fraction of their power in `SEED_BAND_HZ`."""
EXTENSION_BAND_HZ = (1.75, 9.25)
MIN_EXTENSION_FRACTION = 0.5
"""It extends over adjacent frames with this fraction in `EXTENSION_BAND_HZ`. White noise has 0.26."""
MIN_FRAME_COUNT = 3

BASELINE_WINDOW_S = 0.3
MAX_ASYSTOLE_RANGE = 0.25
"""Limit on a frame's peak-to-peak range, as a fraction of the lead's QRS amplitude. It admits P waves."""
MAX_ASYSTOLE_DEVIATION = 0.02
"""Limit on a frame's median absolute deviation, as a fraction of the lead's QRS amplitude. It excludes noise."""
QRS_AMPLITUDE_RANGE_MV = (0.4, 1.5)
"""A calibrated lead's QRS amplitude is clipped to this range. The minimum gives the usual asystole limit of 0.1 mV."""
MIN_AMPLIFIER_NOISE_MV = 0.005
"""A lead with no beats and a smaller peak-to-peak range has a wrong unit, and is no evidence of asystole."""

MAX_TRANSITION_S = 2
"""A noise interval of at most this duration next to an episode becomes part of the episode."""


class FrameFeatures(NamedTuple):
    """Each array has one value per frame, or NaN if the frame was not measured."""

    seed_fraction: NDArray[np.floating]
    extension_fraction: NDArray[np.floating]
    peak_to_peak: NDArray[np.floating]
    median_deviation: NDArray[np.floating]


def classify_noise(stream: Stream, states: States, qrs_amplitudes: NDArray[np.float64]) -> States:
    """Return a copy of `states` in which noise is reclassified as asystole or fibrillation where it is one.

    An interval stays noise while any other lead is analysed, because a cardiac arrest affects all leads.

    Parameters
    ----------
    stream
        The raw leads.
    states
        The state of each block, of shape [leads, blocks].
    qrs_amplitudes
        Each lead's median QRS amplitude in the unit of `stream`, or NaN for a lead with no rhythm.
    """
    states = states.copy()
    candidate_blocks = (states == State.NOISE) & (states != State.ANALYSED).all(0)
    if stream.duration_s < FRAME_S or not candidate_blocks.any():
        return states
    frame_blocks, hop_blocks = round(FRAME_S * BLOCKS_PER_S), round(HOP_S * BLOCKS_PER_S)
    candidate_frames = sliding_window_view(candidate_blocks, frame_blocks, axis=1)[:, ::hop_blocks].all(-1)
    features = _measure_frames(stream, candidate_frames)
    fibrillation_frames = _detect_fibrillation(features)
    asystole_frames = _detect_asystole(features, qrs_amplitudes, np.array(stream.units) == MILLIVOLTS)
    # Fibrillation below the asystole amplitude counts as asystole, unless it is larger in another lead.
    fibrillation_frames &= ~asystole_frames
    asystole_frames &= ~fibrillation_frames.any(0)
    for lead_index, lead_states in enumerate(states):
        for state, frame_mask in (
            (State.ASYSTOLE, asystole_frames[lead_index]),
            (State.VENTRICULAR_FIBRILLATION, fibrillation_frames[lead_index]),
        ):
            starts_s = np.flatnonzero(frame_mask) * HOP_S
            lead_states[rasterise_intervals(starts_s, starts_s + FRAME_S, len(lead_states))] = state
        _absorb_transitions(lead_states)
    return states


def _measure_frames(stream: Stream, frame_mask: NDArray[np.bool_]) -> FrameFeatures:
    """Measure the frames in `frame_mask` [leads, frames], and load only the chunks of `stream` that contain one."""
    interpolated = resample(stream, stream.rate_hz, "polyphase")  # At an unchanged rate, this only fills short gaps.
    frame_samples = int(FRAME_S * stream.rate_hz)
    frames_per_chunk = max(1, int(CHUNK_VALUES / (len(stream.channels) * HOP_S * stream.rate_hz)))
    features = np.full((len(FrameFeatures._fields), *frame_mask.shape), np.nan, np.float32)
    for first_frame in range(0, frame_mask.shape[1], frames_per_chunk):
        lead_indices, frame_indices = np.nonzero(frame_mask[:, first_frame : first_frame + frames_per_chunk])
        if not len(frame_indices):
            continue
        frame_indices += first_frame
        starts = np.minimum(frame_indices * HOP_S * stream.rate_hz, stream.samples - frame_samples).astype(int)
        chunk = interpolated.load(starts.min(), starts.max() + frame_samples)
        frames = sliding_window_view(chunk, frame_samples, axis=1)[lead_indices, starts - starts.min()]
        features[:, lead_indices, frame_indices] = _compute_features(frames, stream.rate_hz)
    return FrameFeatures(*features)


def _compute_features(frames: Signal, rate_hz: float) -> FrameFeatures:
    """Compute the features of `frames` [frames, time]. Amplitudes are relative to a moving-average baseline."""
    frames = frames - frames.mean(1, keepdims=True)
    fft_length = next_fast_len(frames.shape[1], real=True)
    frequencies_hz = rfftfreq(fft_length, 1 / rate_hz)
    spectrum = rfft(frames * np.hanning(frames.shape[1]).astype(np.float32), fft_length)

    def sum_power(band_hz: tuple[float, float]) -> NDArray[np.float64]:
        band = spectrum[:, slice(*np.searchsorted(frequencies_hz, band_hz))]
        return np.square(np.abs(band), dtype=np.float64).sum(1)

    total_power = np.maximum(sum_power(ECG_BAND_HZ), np.finfo(float).tiny)
    residual = frames - uniform_filter1d(frames, max(1, round(BASELINE_WINDOW_S * rate_hz)), mode="nearest")
    return FrameFeatures(
        seed_fraction=sum_power(SEED_BAND_HZ) / total_power,
        extension_fraction=sum_power(EXTENSION_BAND_HZ) / total_power,
        peak_to_peak=np.ptp(residual, axis=1),
        median_deviation=np.median(np.abs(residual), axis=1),
    )


def _remove_short_runs(frame_mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Clear the runs of fewer than `MIN_FRAME_COUNT` frames in `frame_mask` [leads, frames]."""
    return binary_opening(frame_mask, np.ones((1, MIN_FRAME_COUNT), bool))


def _detect_fibrillation(features: FrameFeatures) -> NDArray[np.bool_]:
    """Return a mask [leads, frames] of fibrillation, by hysteresis thresholding of the band fractions."""
    seeds = _remove_short_runs(features.seed_fraction >= MIN_SEED_FRACTION)
    return binary_propagation(seeds, np.ones((1, 3), bool), mask=features.extension_fraction >= MIN_EXTENSION_FRACTION)


def _detect_asystole(
    features: FrameFeatures, qrs_amplitudes: NDArray[np.float64], is_calibrated: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return a mask [leads, frames] of low-amplitude frames. An uncalibrated lead with no rhythm has none."""
    min_peak_to_peak = np.where(np.isnan(qrs_amplitudes), MIN_AMPLIFIER_NOISE_MV, 0)[:, None]
    clipped_amplitudes = np.nan_to_num(qrs_amplitudes).clip(*QRS_AMPLITUDE_RANGE_MV)
    reference_amplitudes = np.where(is_calibrated, clipped_amplitudes, qrs_amplitudes)[:, None]
    return _remove_short_runs(
        (features.peak_to_peak >= min_peak_to_peak)
        & (features.peak_to_peak < MAX_ASYSTOLE_RANGE * reference_amplitudes)
        & (features.median_deviation < MAX_ASYSTOLE_DEVIATION * reference_amplitudes)
    )


def _absorb_transitions(lead_states: States) -> None:
    """Assign each noise interval of at most `MAX_TRANSITION_S` to an adjacent episode, in place."""
    starts, stops = find_runs(lead_states)
    run_states = lead_states[starts]
    is_transition = (run_states == State.NOISE) & (stops - starts <= MAX_TRANSITION_S * BLOCKS_PER_S)
    padded_states = np.pad(run_states, 1)
    for state in (State.ASYSTOLE, State.VENTRICULAR_FIBRILLATION):
        is_adjacent = (padded_states[:-2] == state) | (padded_states[2:] == state)
        run_states[is_transition & is_adjacent] = state
    lead_states[:] = np.repeat(run_states, stops - starts)
