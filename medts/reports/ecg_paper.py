"""A plot of one ECG lead and its waves on standard ECG paper: 25 mm/s and 10 mm/mV. Coordinates are in mm."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from medts.reports.drawing import FOREGROUND_COLOUR, GUIDELINE_COLOUR, MUTED_COLOUR, WAVE_COLOURS, render_svg
from medts.reports.formatting import format_lead_name
from medts.schemas import ANNOTATED
from medts.signals.waves import Wave

MM_PER_S = 25
MM_PER_MV = 10
MM_PER_INCH = 25.4
LARGE_SQUARE_MM = 5
MAX_TRACE_HEIGHT_MM = 45
UNCALIBRATED_HEIGHT_MM = 22
CALIBRATION_WIDTH_MM = 10
"""The width of the grid before the trace, which contains the calibration pulse."""
TRACK_HEIGHT_MM = 4
HEADER_HEIGHT_MM = 6
TIME_AXIS_HEIGHT_MM = 5
LEGEND_WIDTH_MM = 90
MIN_WIDTH_MM = 150
WAVE_BACKGROUND_COLOURS = {"P": "#cde5ff", "QRS": "#ffe3b3", "T": "#c6f2dc"}
TRACK_BACKGROUND_COLOUR = "#f5f6f8"
GRID_COLOUR = "#e0474c"


@render_svg
def plot_ecg_strip(
    signal: NDArray[np.floating],
    rate_hz: float,
    tracks: Mapping[str, Sequence[Wave]],
    start_s: float = 0.0,
    calibrated: bool = True,
) -> Axes:
    """Plot a lead at its physical size, at which ten seconds fill the width of the page.

    Parameters
    ----------
    signal, rate_hz
        Samples of shape [time], and their sampling rate.
    tracks
        The name and the waves of each annotation track below the grid. The last track also colours the grid's
        background. A track that has ANNOTATED intervals is grey outside them. The name of a single track is the title.
    start_s
        The time of the first sample, on the same time axis as the waves.
    calibrated
        Whether `signal` is in mV. Otherwise it is scaled to a fixed height.
    """
    trace_mm, mm_per_mv = _scale_trace(signal, calibrated)
    grid_bottom = _floor_to_large_square(np.nanmin(trace_mm, initial=0) - 2)
    grid_top = -_floor_to_large_square(-np.nanmax(trace_mm, initial=mm_per_mv or 0) - 2)
    length_mm = len(signal) / rate_hz * MM_PER_S
    tracks_bottom = grid_bottom - len(tracks) * TRACK_HEIGHT_MM
    header_y = grid_top + 1.2

    x_min, x_max = -CALIBRATION_WIDTH_MM - 6, max(length_mm, MIN_WIDTH_MM) + 1
    y_min, y_max = tracks_bottom - TIME_AXIS_HEIGHT_MM, grid_top + HEADER_HEIGHT_MM
    figure = Figure(figsize=((x_max - x_min) / MM_PER_INCH, (y_max - y_min) / MM_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(x_min, x_max), ylim=(y_min, y_max))
    axes.set_axis_off()

    has_title = len(tracks) == 1
    for track_number, (track_name, waves) in enumerate(tracks.items(), 1):
        spans_by_class = {
            wave_class: _compute_spans(waves, wave_class, start_s, length_mm)
            for wave_class in (ANNOTATED, *WAVE_COLOURS)
        }
        track_y = grid_bottom - track_number * TRACK_HEIGHT_MM
        _draw_track(axes, spans_by_class, length_mm, track_y)
        if has_title:
            axes.text(-CALIBRATION_WIDTH_MM, header_y, format_lead_name(track_name), fontsize=10, weight="bold")
        else:
            _draw_text(axes, -1, track_y + 0.5, track_name, "right")
    for wave_class, colour in WAVE_BACKGROUND_COLOURS.items():
        _fill_spans(axes, spans_by_class[wave_class], grid_bottom, grid_top, colour)
    _draw_grid(axes, length_mm, grid_bottom, grid_top)
    axes.plot(np.arange(len(signal)) / rate_hz * MM_PER_S, trace_mm, color=FOREGROUND_COLOUR, linewidth=0.8)
    if mm_per_mv:
        pulse_mm = np.array([0, 0, 1, 1, 0, 0]) * mm_per_mv
        axes.plot([-9.5, -7.5, -7.5, -2.5, -2.5, -1], pulse_mm, color=FOREGROUND_COLOUR, linewidth=0.8)
    gain_text = f"{mm_per_mv:g} mm/mV" if mm_per_mv else "amplitude not calibrated"
    legend_x = x_max - LEGEND_WIDTH_MM if has_title else 0
    _draw_legend(axes, f"{MM_PER_S} mm/s · {gain_text}", legend_x, header_y)
    _draw_time_axis(axes, start_s, length_mm, tracks_bottom)
    return axes


def _scale_trace(signal: NDArray[np.floating], calibrated: bool) -> tuple[NDArray[np.floating], float | None]:
    """Return `signal` in mm relative to its median, and the gain in mm/mV, which is None unless `calibrated`.

    As on a cardiograph, the gain is halved until the trace is at most `MAX_TRACE_HEIGHT_MM` high.
    """
    finite_samples = signal[np.isfinite(signal)]
    baseline = np.median(finite_samples) if len(finite_samples) else 0
    peak_to_peak = float(np.ptp(finite_samples)) if len(finite_samples) else 0
    if not calibrated:
        return (signal - baseline) * UNCALIBRATED_HEIGHT_MM / (peak_to_peak or 1), None
    mm_per_mv = float(MM_PER_MV)
    while peak_to_peak * mm_per_mv > MAX_TRACE_HEIGHT_MM:
        mm_per_mv /= 2
    return (signal - baseline) * mm_per_mv, mm_per_mv


def _floor_to_large_square(position_mm: float) -> int:
    return int(position_mm // LARGE_SQUARE_MM * LARGE_SQUARE_MM)


def _compute_spans(waves: Sequence[Wave], wave_class: str, start_s: float, length_mm: float) -> NDArray[np.float64]:
    """Return the [n, 2] start and end positions of the `waves` of `wave_class`, clipped to 0..`length_mm`."""
    spans_s = np.reshape([(wave.marks_s[0], wave.marks_s[-1]) for wave in waves if wave.wave == wave_class], (-1, 2))
    spans_mm = np.clip((spans_s - start_s) * MM_PER_S, 0, length_mm)
    return spans_mm[spans_mm[:, 0] < spans_mm[:, 1]]


def _fill_spans(axes: Axes, spans_mm: ArrayLike, bottom: float, top: float, colour: str) -> None:
    """Fill a rectangle for each of `spans_mm`. A single polygon makes a much smaller SVG than one per span."""
    x = np.repeat(spans_mm, 2)
    if len(x):
        axes.fill(x, np.resize([bottom, top, top, bottom], len(x)), facecolor=colour, clip_on=False)


def _draw_text(axes: Axes, x: float, y: float, text: str, alignment: str = "left") -> None:
    axes.text(x, y, text, ha=alignment, fontsize=8.5, color=MUTED_COLOUR)


def _draw_grid(axes: Axes, length_mm: float, bottom: int, top: int) -> None:
    """Draw the minor grid and the major grid, each as one line whose segments are separated by NaN."""
    left, separator = -CALIBRATION_WIDTH_MM, (np.nan, np.nan)
    for spacing_mm, alpha, line_width in ((1, 0.16, 0.35), (LARGE_SQUARE_MM, 0.42, 0.6)):
        vertical_segments = [((x, bottom), (x, top), separator) for x in range(left, int(length_mm) + 1, spacing_mm)]
        horizontal_segments = [((left, y), (length_mm, y), separator) for y in range(bottom, top + 1, spacing_mm)]
        vertices = np.reshape([*vertical_segments, *horizontal_segments], (-1, 2))
        axes.plot(*vertices.T, color=GRID_COLOUR, alpha=alpha, linewidth=line_width)


def _draw_track(axes: Axes, spans_by_class: Mapping[str, NDArray[np.float64]], length_mm: float, bottom: float) -> None:
    top = bottom + TRACK_HEIGHT_MM - 1
    unannotated_colour = GUIDELINE_COLOUR if len(spans_by_class[ANNOTATED]) else TRACK_BACKGROUND_COLOUR
    _fill_spans(axes, [0, length_mm], bottom, top, unannotated_colour)
    for wave_class, colour in {ANNOTATED: TRACK_BACKGROUND_COLOUR, **WAVE_COLOURS}.items():
        _fill_spans(axes, spans_by_class[wave_class], bottom, top, colour)


def _draw_legend(axes: Axes, scale_text: str, left: float, y: float) -> None:
    _draw_text(axes, left + 33, y, scale_text)
    for x, (wave_class, colour) in zip(left + np.array([0, 9, 22]), WAVE_COLOURS.items(), strict=True):
        _fill_spans(axes, [x, x + 2.2], y, y + 2.2, colour)
        _draw_text(axes, x + 3.2, y, wave_class)


def _draw_time_axis(axes: Axes, start_s: float, length_mm: float, y: float) -> None:
    """Draw a tick at each integer second, except in the last 0.5 s, where its label would not fit."""
    ticks_s = np.arange(math.ceil(start_s), start_s + length_mm / MM_PER_S - 0.5)
    ticks_mm = (ticks_s - start_s) * MM_PER_S
    axes.vlines(ticks_mm, y - 3.2, y, color=MUTED_COLOUR, linewidth=0.5)
    for tick_s, tick_mm in zip(ticks_s, ticks_mm, strict=True):
        _draw_text(axes, tick_mm + 0.8, y - 3.2, f"{tick_s:,.0f} s")
