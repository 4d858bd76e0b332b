"""Summarise an analysis: heart rate, median intervals, and the fraction of time in each state."""

from typing import Any

import numpy as np
import polars as pl

from medts.inference.beats import INTERVAL_COLUMNS, QTC_FORMULA, TIME_COLUMNS
from medts.inference.delineation import Analysis
from medts.inference.usability import BLOCKS_PER_S, State, States, get_state_intervals

HOUR_S = 3600
EMPTY_STATISTICS: dict[str, Any] = {"beats": 0} | dict.fromkeys(("heart_rate_bpm", *INTERVAL_COLUMNS))
REASON_DESCRIPTIONS = {
    "flat": "flat",
    "missing": "missing",
    "noise": "noise, with no clear heartbeat",
    "asystole": "possible asystole, with no QRS complex on a low-amplitude baseline",
    "ventricular_fibrillation": "possible ventricular fibrillation, flutter or fast wide-complex tachycardia",
}
"""The printed text for each `<key>_share` of the summary, except `analysed_share`."""


def summarise(analysis: Analysis) -> dict[str, Any]:
    """Return JSON-serialisable statistics for each lead of `analysis`, and for each hour if it exceeds one hour."""
    duration_s = analysis.stream.duration_s
    statistics_by_lead = _compute_beat_statistics(analysis.beats, pl.col("lead"))
    leads = {
        lead: statistics_by_lead.get(lead, EMPTY_STATISTICS)
        | _compute_state_fractions(states)
        | {"not_analysed": _list_unanalysed_intervals(states, duration_s)}
        for lead, states in analysis.states.items()
    }
    if duration_s > HOUR_S:
        for lead, states in analysis.states.items():
            leads[lead]["hours"] = _summarise_hours(analysis.beats.filter(lead=lead), states)
    return {"duration_s": duration_s, "rate_hz": analysis.stream.rate_hz, "qtc_formula": QTC_FORMULA, "leads": leads}


def _list_unanalysed_intervals(states: States, duration_s: float) -> list[dict[str, Any]]:
    return [
        {"start_s": start_s, "stop_s": stop_s, "reason": state.reason}
        for start_s, stop_s, state in get_state_intervals(states, duration_s)
        if state != State.ANALYSED
    ]


def _summarise_hours(beats: pl.DataFrame, states: States) -> list[dict[str, Any]]:
    """Return the statistics of each hour of one lead's `beats` and `states`."""
    statistics_by_hour = _compute_beat_statistics(beats, pl.coalesce("r_peak_s", *TIME_COLUMNS) // HOUR_S)
    blocks_per_hour = HOUR_S * BLOCKS_PER_S
    return [
        {"start_s": hour * HOUR_S}
        | statistics_by_hour.get(hour, EMPTY_STATISTICS)
        | _compute_state_fractions(hour_states)
        for hour, hour_states in enumerate(np.split(states, range(blocks_per_hour, len(states), blocks_per_hour)))
    ]


def _compute_beat_statistics(beats: pl.DataFrame, group_key: pl.Expr) -> dict[Any, dict[str, Any]]:
    """Return the beat count, mean heart rate and median intervals of `beats` for each value of `group_key`."""
    statistics = beats.group_by(group=group_key).agg(
        pl.col("r_peak_s").count().alias("beats"),
        (60_000 / pl.col("rr_ms").mean()).round(1).alias("heart_rate_bpm"),
        pl.col(INTERVAL_COLUMNS).median().round(1),
    )
    return statistics.rows_by_key("group", named=True, unique=True)


def _compute_state_fractions(states: States) -> dict[str, float]:
    fractions = np.bincount(states, minlength=len(State)) / len(states)
    return {f"{state.name.lower()}_share": round(float(fractions[state]), 4) for state in State}
