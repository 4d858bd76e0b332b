"""Cluster bootstrap over subjects. The windows of a subject are not independent, so subjects are the sampling unit.

A resample is a vector of weights: the number of times each subject was sampled. A matrix product with per-subject sums
therefore computes a metric for all resamples at once.
"""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

RESAMPLE_COUNT = 1000
MIN_SUBJECTS_FOR_INTERVAL = 20
"""With fewer test subjects, a percentile interval is too narrow to have its nominal coverage."""

BootstrapReplicates = NDArray[np.float64]
"""Shape [1 + resamples, ...]: a statistic on the original sample, then on each resample. NaN where it is undefined."""


class Bootstrap:
    """Resamples of a set of subjects. Equal sets have equal resamples, which pairs replicates across runs."""

    def __init__(self, subjects: pl.Series, resample_count: int = RESAMPLE_COUNT) -> None:
        self.subjects = subjects.unique().sort()
        subject_count = len(self.subjects)
        rng = np.random.default_rng(0)
        probabilities = np.full(subject_count, 1 / subject_count)
        self.weights: BootstrapReplicates = np.ones((1 + resample_count, subject_count))
        for resample in self.weights[1:]:
            resample[:] = rng.multinomial(subject_count, probabilities)

    def get_subject_indices(self, subjects: pl.Series) -> NDArray[np.intp]:
        """Return the column index in `weights` of each element of `subjects`."""
        return subjects.cast(pl.Enum(self.subjects)).to_physical().to_numpy().astype(np.intp)

    def compute_sum(self, subjects: pl.Series, values: ArrayLike) -> BootstrapReplicates:
        """Sum the [n, ...] `values`, whose row i belongs to `subjects[i]`, in each replicate."""
        value_array = np.asarray(values, np.float64)
        subject_sums = np.zeros((len(self.subjects), *value_array.shape[1:]))
        np.add.at(subject_sums, self.get_subject_indices(subjects), value_array)
        return np.tensordot(self.weights, subject_sums, 1)

    def compute_mean(self, subjects: pl.Series, values: ArrayLike) -> BootstrapReplicates:
        """Average the [n] `values`, whose element i belongs to `subjects[i]`, in each replicate, ignoring NaN."""
        value_array = np.asarray(values, np.float64)
        sums = self.compute_sum(subjects, np.nan_to_num(value_array))
        counts = self.compute_sum(subjects, ~np.isnan(value_array))
        return compute_ratio(sums, counts)


def compute_ratio(numerator: ArrayLike, denominator: ArrayLike) -> NDArray[np.float64]:
    """Divide `numerator` by `denominator`; the result is NaN where `denominator` is not positive."""
    divisor = np.asarray(denominator, np.float64)
    return np.asarray(numerator, np.float64) / np.where(divisor > 0, divisor, np.nan)


def compute_nanmean(values: ArrayLike) -> NDArray[np.float64]:
    """Average `values` over axis 0, ignoring NaN. Unlike `np.nanmean`, it does not warn about an all-NaN column."""
    value_array = np.asarray(values, np.float64)
    return compute_ratio(np.nansum(value_array, 0), (~np.isnan(value_array)).sum(0))


def compute_interval(replicates: BootstrapReplicates) -> tuple[float, float] | None:
    """Return the 95% percentile interval of `replicates`, or None if the statistic is NaN in every resample."""
    resampled_values = replicates[1:]
    defined_values = resampled_values[~np.isnan(resampled_values)]
    if not len(defined_values):
        return None
    lower, upper = np.percentile(defined_values, (2.5, 97.5)).round(12).tolist()
    return lower, upper
