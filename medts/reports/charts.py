"""Plots of an experiment's training and scores. They contain no user-defined names: the page renders the legends."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from medts.evaluation.boundaries import CSE_TOLERANCES_MS
from medts.evaluation.details import ClassificationDetails, Curve, Strip
from medts.evaluation.scores import PRIMARY_METRICS
from medts.reports.contents import Dataset, Experiment
from medts.reports.drawing import (
    FOREGROUND_COLOUR,
    GUIDELINE_COLOUR,
    MUTED_COLOUR,
    QUARTER_WIDTH_IN,
    SERIES_COLOURS,
    WAVE_COLOURS,
    create_axes,
    render_svg,
)
from medts.reports.ecg_paper import plot_ecg_strip
from medts.reports.formatting import DISPLAY_NAMES, format_score

MAX_STRIP_DURATION_S = 10
MAX_PLOTTED_ERROR_MS = 80
MIN_OFF_SCALE_FRACTION = 0.0005
"""A smaller fraction of errors beyond `MAX_PLOTTED_ERROR_MS` is not annotated: it would be printed as 0.0%."""
CALIBRATION_LEGEND = {"as trained": "#9aa3af", "with temperature": FOREGROUND_COLOUR}


@render_svg
def plot_training_loss(experiment: Experiment) -> Axes:
    """Plot the loss per epoch of each run of `experiment`."""
    return _plot_learning_curves(experiment, "Training loss", "loss", scale=1)


@render_svg
def plot_validation_score(experiment: Experiment) -> Axes:
    """Plot the validation score per epoch of each run of `experiment`, with a marker at its selected checkpoint."""
    axes = _plot_learning_curves(experiment, "Validation score", "validation_score", scale=100)
    axes.set_ylabel(f"{DISPLAY_NAMES[PRIMARY_METRICS[experiment.scores.task]]}, %")
    checkpoints = np.array([(run.best_epoch, 100 * run.validation_score) for run in experiment.training.runs])
    axes.plot(*checkpoints.T, "o", color=FOREGROUND_COLOUR, markersize=4)
    return axes


def _plot_learning_curves(experiment: Experiment, title: str, column: str, scale: float) -> Axes:
    axes = create_axes(QUARTER_WIDTH_IN, title=title, xlabel="Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    for run_history in experiment.history.drop_nulls(column).partition_by("seed", "fold"):
        marker = "." if len(run_history) == 1 else ""
        values = scale * run_history[column]
        axes.plot(run_history["epoch"], values, color=MUTED_COLOUR, alpha=0.8, linewidth=1.1, marker=marker)
    return axes


def _create_unit_axes(**properties: Any) -> Axes:
    """Create axes that span the unit square, with its diagonal."""
    ticks, limits = [0, 0.5, 1], (-0.02, 1.02)
    axes = create_axes(QUARTER_WIDTH_IN, xticks=ticks, yticks=ticks, xlim=limits, ylim=limits, **properties)
    axes.plot([0, 1], [0, 1], color=GUIDELINE_COLOUR, linewidth=1)
    return axes


@render_svg
def plot_roc_curves(details: ClassificationDetails, class_colours: Mapping[str, str]) -> Axes:
    """Plot the ROC curves in `details`. If `class_colours` is empty, all have the same translucent colour."""
    axes = _create_unit_axes(title="ROC, test windows", xlabel="1 − specificity", ylabel="Sensitivity")
    alpha = 1 if class_colours else 0.4
    for class_name, curve in details.roc.items():
        axes.plot(curve.x, curve.y, color=class_colours.get(class_name, SERIES_COLOURS[0]), alpha=alpha)
    return axes


@render_svg
def plot_reliability_curves(details: ClassificationDetails) -> Axes:
    """Plot the reliability curves in `details`, before and after temperature scaling."""
    axes = _create_unit_axes(title="Calibration, test windows", xlabel="Confidence", ylabel="Accuracy")
    curves = details.reliability_uncalibrated, details.reliability
    for curve, colour in zip(curves, CALIBRATION_LEGEND.values(), strict=True):
        axes.plot(curve.x, curve.y, ".-", color=colour)
    return axes


@render_svg
def plot_boundary_errors(histograms: Mapping[str, Curve], wave_class: str) -> Axes:
    """Plot the onset error histogram of `wave_class` above its offset error histogram.

    `histograms` contains every boundary, so that the plots of all wave classes have the same scales.
    """
    axes = create_axes(
        left_margin_in=0.15,
        title=f"{wave_class} boundaries",
        xlabel="Error, ms",
        xlim=(-MAX_PLOTTED_ERROR_MS, MAX_PLOTTED_ERROR_MS),
        ylim=(0, 2),
        yticks=[],
    )
    axes.spines["left"].set_visible(False)
    axes.axvline(0, color=FOREGROUND_COLOUR, linewidth=0.5)
    max_fraction = max((max(histogram.y) for histogram in histograms.values()), default=1)
    for baseline, edge in ((1, "onset"), (0, "offset")):
        boundary = f"{wave_class.lower()}_{edge}"
        axes.axhline(baseline, color=GUIDELINE_COLOUR, linewidth=0.8)
        axes.text(-MAX_PLOTTED_ERROR_MS, baseline + 0.7, edge, color=MUTED_COLOUR)
        if tolerance_ms := CSE_TOLERANCES_MS.get(boundary):
            band_ms = [-tolerance_ms, tolerance_ms]
            axes.fill_between(band_ms, baseline, baseline + 0.92, color=GUIDELINE_COLOUR, alpha=0.7, linewidth=0)
        if histogram := histograms.get(boundary):
            edges_ms, fractions = np.array(histogram.x), np.array(histogram.y)
            heights = baseline + 0.9 * fractions / max_fraction
            axes.stairs(heights, edges_ms, baseline=baseline, fill=True, color=WAVE_COLOURS[wave_class])
            centres_ms = (edges_ms[1:] + edges_ms[:-1]) / 2
            off_scale_fraction = fractions[np.abs(centres_ms) > MAX_PLOTTED_ERROR_MS].sum()
            if off_scale_fraction >= MIN_OFF_SCALE_FRACTION:
                text = f"{format_score(off_scale_fraction)}% off scale"
                axes.text(MAX_PLOTTED_ERROR_MS, baseline + 0.7, text, color=MUTED_COLOUR, ha="right")
    return axes


def plot_test_strip(dataset: Dataset, strip: Strip) -> str:
    """Plot the start of the preprocessed test window `strip` of `dataset`, and return an SVG data URL."""
    rate_hz = dataset.window_shape.preprocessing.rate_hz
    signal = dataset.load_windows("test", strip.fold)[strip.window, 0, : round(MAX_STRIP_DURATION_S * rate_hz)]
    tracks = {"True": strip.true, "Predicted": strip.predicted}
    return plot_ecg_strip(signal, rate_hz, tracks, strip.start_s, dataset.window_shape.calibrated)


@render_svg
def plot_ablation_study(study: Sequence[Experiment], metric: str) -> Axes:
    """Plot the mean, interval and per-seed values of `metric` for each of `study`, whose first is the full model."""
    axes = create_axes(
        height_in=0.8 + 0.55 * len(study),
        left_margin_in=0.15,
        title=DISPLAY_NAMES[metric],
        xlabel="Test score, %",
        yticks=[],
    )
    axes.set_ylim(len(study) - 0.6, -0.6)
    axes.spines["left"].set_visible(False)
    row_transform = axes.get_yaxis_transform()  # x in axes coordinates, y in data coordinates.
    full_model_percent = 100 * study[0].scores.test[metric]
    for y, experiment in enumerate(study):
        estimate = experiment.scores.estimates[metric]
        colour = SERIES_COLOURS[0] if y == 0 else SERIES_COLOURS[1]
        axes.text(0, y - 0.25, experiment.ablation or "full model", transform=row_transform)
        axes.text(1, y - 0.25, format_score(estimate.mean), transform=row_transform, ha="right", weight="bold")
        axes.axhline(y, color=GUIDELINE_COLOUR, linewidth=0.6)
        axes.plot([full_model_percent] * 2, [y - 0.17, y + 0.17], color=SERIES_COLOURS[0], linewidth=0.8)
        interval = estimate.interval or (estimate.mean, estimate.mean)
        axes.plot(100 * np.array(interval), [y, y], color=colour, linewidth=4, alpha=0.4)
        if estimate.seed_sd is not None:
            seed_percents = 100 * np.array(estimate.by_seed)
            axes.plot(seed_percents, [y + 0.2] * len(seed_percents), "|", color=FOREGROUND_COLOUR, markersize=4)
        axes.plot(100 * estimate.mean, y, "o", color=colour, markersize=7)
    return axes
