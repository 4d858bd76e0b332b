"""Distribution shift between subjects in MedTS-TTT's head input: t-SNE of the features without and with CLSA."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from medts.evaluation.predictions import stack_lists
from medts.reports.contents import Experiment
from medts.reports.drawing import SERIES_COLOURS, assign_colours, create_axes, render_svg, subsample_indices
from medts.schemas import FEATURES

MAX_WINDOWS_PER_SPLIT = 250
MIN_WINDOW_COUNT = 10
MARKER_STYLES: dict[str, dict[str, Any]] = {
    "train": {"marker": "o", "alpha": 0.3, "markersize": 4.5},
    "test": {"marker": "^", "markersize": 5},
}


def read_feature_tables(study: Sequence[Experiment]) -> dict[str, pl.DataFrame]:
    """Return the features to embed for the ablation `study`, by plot title.

    The result is empty if `study` has no experiment without CLSA, or if a table has fewer than `MIN_WINDOW_COUNT` rows.
    """
    without_clsa = next((experiment for experiment in study if experiment.ablation == "without CLSA"), None)
    if without_clsa is None:
        return {}
    tables = {"Without CLSA": _subsample_features(without_clsa), "With CLSA": _subsample_features(study[0])}
    return tables if all(len(table) >= MIN_WINDOW_COUNT for table in tables.values()) else {}


def _subsample_features(experiment: Experiment) -> pl.DataFrame:
    feature_table = FEATURES.read(experiment.paths.features)
    split_tables = [feature_table.filter(pl.col("label") >= 0, split=split) for split in MARKER_STYLES]
    return pl.concat(table[subsample_indices(len(table), MAX_WINDOWS_PER_SPLIT)] for table in split_tables)


@render_svg
def plot_tsne(title: str, feature_table: pl.DataFrame, classes: Sequence[str]) -> Axes:
    """Plot the t-SNE of `feature_table` under `title`, with a marker per split and a colour for each of `classes`."""
    from sklearn.manifold import TSNE  # The import is slow, and most reports have no ablation study.

    tsne = TSNE(perplexity=min(30, len(feature_table) / 4), max_iter=500, init="random", random_state=0)
    x, y = np.transpose(tsne.fit_transform(stack_lists(feature_table["features"])))
    axes = create_axes(4.2, 4.2, left_margin_in=0.15, title=title, xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    class_colours = assign_colours(classes)
    point_groups = feature_table.with_columns(x=x, y=y).partition_by("split", "label", as_dict=True)
    for (split, class_index), points in point_groups.items():
        colour = class_colours.get(classes[class_index], SERIES_COLOURS[0])
        axes.plot(points["x"], points["y"], linestyle="", color=colour, markeredgewidth=0, **MARKER_STYLES[split])
    return axes
