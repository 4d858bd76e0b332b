"""Paired differences between two experiments that were tested on the same subjects."""

import math
from dataclasses import dataclass

from scipy.special import stdtrit

from medts.evaluation.bootstrap import BootstrapReplicates, compute_interval
from medts.evaluation.scores import Estimate

MIN_SUBJECTS_FOR_COMPARISON = 6
"""With fewer subjects, a two-sided sign test has p > 0.05 even if one model is better on every subject."""


@dataclass(frozen=True)
class Difference:
    """The first experiment's score minus the second's, with its 95% bootstrap interval."""

    mean: float
    interval: tuple[float, float] | None
    inconclusive_reason: str | None
    """The reason that the difference is not significant; None if it is significant."""

    @property
    def is_significant(self) -> bool:
        return self.inconclusive_reason is None

    @property
    def outcome(self) -> str:
        if not self.is_significant:
            return "not distinguishable"
        return "better" if self.mean > 0 else "worse"


def compare_estimates(
    first: Estimate, second: Estimate, paired_differences: BootstrapReplicates, subject_count: int
) -> Difference:
    """Test whether `first` and `second` differ, for a metric in which higher is better.

    `paired_differences` is the replicates of `first` minus those of `second`, on `subject_count` test subjects.
    """
    mean_difference = first.mean - second.mean
    interval = compute_interval(paired_differences)
    inconclusive_reason = None
    if subject_count < MIN_SUBJECTS_FOR_COMPARISON or interval is None:
        inconclusive_reason = "too few test subjects"
    elif interval[0] <= 0 <= interval[1]:
        inconclusive_reason = "the interval includes zero"
    elif abs(mean_difference) <= compute_seed_margin(first, second):
        inconclusive_reason = "within the spread over seeds"
    return Difference(mean_difference, interval, inconclusive_reason)


def compute_seed_margin(*estimates: Estimate) -> float:
    """Return the half-width of Welch's 95% interval for the difference between the means over seeds of `estimates`.

    An estimate from a single seed contributes no variance.
    """
    variances_and_degrees = [
        (estimate.seed_sd**2 / len(estimate.by_seed), len(estimate.by_seed) - 1)
        for estimate in estimates
        if estimate.seed_sd
    ]
    if not variances_and_degrees:
        return 0.0
    total_variance = sum(variance for variance, _ in variances_and_degrees)
    degrees_of_freedom = total_variance**2 / sum(variance**2 / degrees for variance, degrees in variances_and_degrees)
    return float(stdtrit(degrees_of_freedom, 0.975)) * math.sqrt(total_variance)
