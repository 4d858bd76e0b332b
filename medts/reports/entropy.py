"""Distribution shift between subjects in the signals: the spectral entropy of each split's windows."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy.special import entr

from medts.evaluation.bootstrap import compute_nanmean, compute_ratio
from medts.reports.contents import Dataset
from medts.reports.drawing import assign_colours, create_axes, render_svg, subsample_indices
from medts.schemas import SPLITS_IN_ORDER

MAX_WINDOWS_PER_SPLIT = 1000
SPLIT_COLOURS = assign_colours(SPLITS_IN_ORDER)

EntropiesBySplit = Mapping[str, NDArray[np.float64]]


def compute_spectral_entropy(window: NDArray[np.floating]) -> float:
    """Average the spectral entropy over the non-constant channels of the [channels, time] `window`.

    It is normalised to 0 for a pure tone and 1 for a flat spectrum.
    """
    power = np.abs(np.fft.rfft(window - window[:, :1]))[:, 1:] ** 2
    channel_entropies = entr(compute_ratio(power, power.sum(1, keepdims=True))).sum(1)
    return float(compute_nanmean(channel_entropies) / np.log(power.shape[1]))


def compute_split_entropies(dataset: Dataset) -> EntropiesBySplit:
    """Return the sorted spectral entropies of a subsample of each split's windows in fold 0 of `dataset`."""
    entropies_by_split = {}
    for split in SPLITS_IN_ORDER:
        windows = np.asarray(dataset.load_windows(split, 0))
        indices = subsample_indices(len(windows), MAX_WINDOWS_PER_SPLIT)
        entropies = np.array([compute_spectral_entropy(windows[index]) for index in indices])
        entropies_by_split[split] = np.sort(entropies[np.isfinite(entropies)])
    return entropies_by_split


@render_svg
def plot_histograms(entropies_by_split: EntropiesBySplit) -> Axes:
    """Plot a histogram of each split in `entropies_by_split`, with common bins."""
    axes = create_axes(title="Spectral entropy by split", xlabel="Spectral entropy", ylabel="Windows, %")
    edges = np.histogram_bin_edges(np.concatenate(list(entropies_by_split.values())), 30)
    for split, entropies in entropies_by_split.items():
        percentages = 100 * np.histogram(entropies, edges)[0] / max(len(entropies), 1)
        axes.stairs(percentages, edges, color=SPLIT_COLOURS[split], linewidth=1.2)
    return axes


@render_svg
def plot_cumulative_distributions(entropies_by_split: EntropiesBySplit) -> Axes:
    """Plot the empirical cumulative distribution of each split in `entropies_by_split`."""
    axes = create_axes(title="Cumulative", xlabel="Spectral entropy", ylabel="Windows, %")
    for split, entropies in entropies_by_split.items():
        axes.plot(entropies, np.linspace(0, 100, len(entropies)), color=SPLIT_COLOURS[split])
    return axes
