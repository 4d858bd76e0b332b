"""Group the waves of one lead into rows of the beat table."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from medts.inference.runs import WaveRecords, get_durations_s, lag_values
from medts.inference.segmentation import QRS, P, T
from medts.inference.usability import BLOCKS_PER_S, State, States, get_block_indices
from medts.schemas import WAVE_CLASSES
from medts.signals.waves import find_runs

TIME_COLUMNS = ("p_onset_s", "p_offset_s", "qrs_onset_s", "r_peak_s", "qrs_offset_s", "t_onset_s", "t_offset_s")
INTERVAL_COLUMNS = ("rr_ms", "pr_ms", "qrs_ms", "qt_ms", "qtc_ms")
QTC_FORMULA = "Fridericia"

MAX_PR_S = 0.5
MAX_ST_S = 0.5
TRUNCATION_MARGIN_S = 0.02
"""A wave boundary this close to the edge of an analysed segment may result from truncation, and is omitted."""


def select_analysed_waves(waves: WaveRecords, states: States) -> WaveRecords:
    """Return the `waves` whose midpoint is in a block with state `ANALYSED`."""
    return waves[states[_get_midpoint_blocks(waves, states)] == State.ANALYSED]


def _get_midpoint_blocks(waves: WaveRecords, states: States) -> NDArray[np.intp]:
    return get_block_indices((waves["onset_s"] + waves["offset_s"]) / 2, len(states))


def _get_segment_bounds_s(waves: WaveRecords, states: States) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the start and stop of each wave's segment, which is the run of equal `states` around its midpoint."""
    starts, stops = find_runs(states)
    segment_indices = np.searchsorted(starts, _get_midpoint_blocks(waves, states), "right") - 1
    return starts[segment_indices] / BLOCKS_PER_S, stops[segment_indices] / BLOCKS_PER_S


def build_beat_table(lead: str, waves: WaveRecords, states: States, duration_s: float) -> pl.DataFrame:
    """Return a row for each QRS complex and each non-conducted P wave in `waves`.

    No row or interval spans two segments, where a segment is a run of equal `states`.
    """
    waves = waves[_detect_beat_waves(waves, _get_segment_bounds_s(waves, states)[0])]
    segment_starts_s, segment_stops_s = _get_segment_bounds_s(waves, states)
    has_onset = waves["onset_s"] > segment_starts_s + TRUNCATION_MARGIN_S
    has_offset = waves["offset_s"] < np.minimum(segment_stops_s, duration_s) - TRUNCATION_MARGIN_S
    is_valid_by_field = {"onset_s": has_onset, "peak_s": has_onset & has_offset, "offset_s": has_offset}

    row_indices = _assign_rows(waves, segment_starts_s)
    row_count = row_indices.max(initial=-1) + 1
    times_s = np.full((len(TIME_COLUMNS), row_count), np.nan)
    for column, column_times_s in zip(TIME_COLUMNS, times_s, strict=True):
        prefix, field = column.split("_", 1)
        wave_class = {"p": P, "qrs": QRS, "r": QRS, "t": T}[prefix]
        wave_mask = (waves["wave"] == wave_class) & is_valid_by_field[field]
        column_times_s[row_indices[wave_mask]] = waves[field][wave_mask]

    row_segment_starts_s = np.empty(row_count)
    row_segment_starts_s[row_indices] = segment_starts_s
    intervals_ms = _compute_intervals_ms(dict(zip(TIME_COLUMNS, times_s, strict=True)), row_segment_starts_s)
    is_empty_row = np.isnan(times_s).all(0)
    values = np.vstack((times_s.round(4), np.round(intervals_ms, 1)))[:, ~is_empty_row]
    columns = dict(zip(TIME_COLUMNS + INTERVAL_COLUMNS, values, strict=True))
    return pl.DataFrame({"lead": pl.Series([lead] * values.shape[1], dtype=pl.String), **columns}, nan_to_null=True)


def _forward_fill_from_qrs(waves: WaveRecords, ascending_values: NDArray[Any]) -> NDArray[Any]:
    """Return for each wave the element of `ascending_values` at the latest QRS complex, or -1 before the first."""
    return np.maximum.accumulate(np.where(waves["wave"] == QRS, ascending_values, -1))


def _detect_beat_waves(waves: WaveRecords, segment_starts_s: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return a mask of all P and QRS `waves`, and of the longest T wave after each complex or segment start.

    The T wave must start within `MAX_ST_S` of that reference point.
    """
    wave_mask = waves["wave"] != T
    references_s = np.maximum(_forward_fill_from_qrs(waves, waves["offset_s"]), segment_starts_s)
    t_indices = np.flatnonzero(~wave_mask & (waves["onset_s"] - references_s <= MAX_ST_S))
    t_indices = t_indices[np.argsort(-get_durations_s(waves)[t_indices], stable=True)]
    _, first_occurrences = np.unique(references_s[t_indices], return_index=True)
    wave_mask[t_indices[first_occurrences]] = True
    return wave_mask


def _assign_rows(waves: WaveRecords, segment_starts_s: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return each wave's row index. Within a segment, a complex shares the row of its P wave and of its T wave."""
    classes, onsets_s = waves["wave"], waves["onset_s"]
    is_within_pr = (onsets_s - lag_values(onsets_s) <= MAX_PR_S) & (segment_starts_s == lag_values(segment_starts_s))
    is_conducted = (classes == QRS) & (lag_values(classes) == P) & is_within_pr
    follows_complex = (classes == T) & (_forward_fill_from_qrs(waves, segment_starts_s) == segment_starts_s)
    row_indices = np.cumsum(~is_conducted & ~follows_complex) - 1
    return np.where(follows_complex, _forward_fill_from_qrs(waves, row_indices), row_indices)


def _compute_intervals_ms(
    times_s: dict[str, NDArray[np.float64]], segment_starts_s: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return an array [INTERVAL_COLUMNS, rows] from `times_s`, which is keyed by `TIME_COLUMNS`."""
    peaks_s, qrs_onsets_s = times_s["r_peak_s"], times_s["qrs_onset_s"]
    previous_peaks_s = lag_values(np.fmax.accumulate(peaks_s))
    rr_s = np.where(previous_peaks_s > segment_starts_s, peaks_s - previous_peaks_s, np.nan)
    pr_s = qrs_onsets_s - times_s["p_onset_s"]
    qrs_s = times_s["qrs_offset_s"] - qrs_onsets_s
    qt_s = times_s["t_offset_s"] - qrs_onsets_s
    return 1000 * np.array([rr_s, pr_s, qrs_s, qt_s, qt_s / np.cbrt(rr_s)])


def extract_wave_table(beats: pl.DataFrame) -> pl.DataFrame:
    """Convert one lead's `beats` to a chronological table of wave (class name), onset_s, peak_s and offset_s."""
    class_tables = (
        beats.select(
            wave=pl.lit(name),
            onset_s=f"{name.lower()}_onset_s",
            peak_s=pl.when(name == "QRS").then("r_peak_s"),
            offset_s=f"{name.lower()}_offset_s",
        )
        for name in WAVE_CLASSES[1:]
    )
    time_s = pl.coalesce("onset_s", "offset_s")
    return pl.concat(class_tables).filter(time_s.is_not_null()).sort(time_s)
