"""The schema of `scores.json`, and the aggregation of bootstrap replicates over seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import stdev

import numpy as np

from medts.evaluation.bootstrap import BootstrapReplicates, compute_interval, compute_nanmean
from medts.options import Options
from medts.signals.preprocessing import Task

PRIMARY_METRICS: dict[Task, str] = {"classification": "f1_macro", "delineation": "miou_per_sample"}
"""The metric by which checkpoints are selected and experiments are compared, for each task."""


class EvaluationFiles:
    """The paths of the files that the evaluate stage writes."""

    def __init__(self, output_directory: Path) -> None:
        self.scores = output_directory / "scores.json"  # Scores
        self.details = output_directory / "details.json"  # medts.evaluation.details.Details


class Estimate(Options):
    """The mean of one metric, with its variation over subjects and its variation over seeds reported separately."""

    mean: float
    interval: tuple[float, float] | None
    """The 95% bootstrap interval over subjects of the mean over seeds.

    None if it has zero width, as when no subject has an error: the uncertainty is then unknown, not zero.
    """
    by_seed: tuple[float, ...]

    @property
    def seed_sd(self) -> float | None:
        """The sample SD over seeds, which measures the variation between training runs. None for a single seed."""
        return stdev(self.by_seed) if len(self.by_seed) > 1 else None


def compute_estimate(replicates_by_seed: Sequence[BootstrapReplicates]) -> Estimate:
    """Aggregate one metric's `replicates_by_seed`, ignoring the seeds in which it is NaN."""
    mean_replicates = compute_nanmean(replicates_by_seed)
    seed_values = [float(replicates[0]) for replicates in replicates_by_seed]
    interval = compute_interval(mean_replicates)
    has_width = interval is not None and interval[0] < interval[1]
    return Estimate(
        mean=round(float(mean_replicates[0]), 12),
        interval=interval if has_width else None,
        by_seed=tuple(round(value, 12) for value in seed_values if not np.isnan(value)),
    )


def compute_estimates(scores_by_seed: Sequence[Mapping[str, BootstrapReplicates]]) -> dict[str, Estimate]:
    """Aggregate each metric in `scores_by_seed`. A metric that is NaN for every seed is omitted."""
    estimates = {}
    for metric in scores_by_seed[0]:
        replicates_by_seed = [scores[metric] for scores in scores_by_seed]
        if not np.isnan(compute_nanmean(replicates_by_seed)[0]):
            estimates[metric] = compute_estimate(replicates_by_seed)
    return estimates


class Temperature(Options):
    seed: int
    fold: int
    value: float


class Scores(Options):
    task: Task
    seeds: tuple[int, ...]
    test_subjects: int
    test_windows: int
    test: dict[str, float]
    """Means over seeds: fractions, or milliseconds where the name ends in `_ms`."""
    validation: dict[str, float]
    estimates: dict[str, Estimate]
    """The metrics of `test`, with their uncertainty."""
    temperatures: tuple[Temperature, ...]

    def get_temperature(self, seed: int, fold: int) -> float:
        """Return the divisor of the logits of run (`seed`, `fold`), fitted on validation data; 1 for delineation."""
        if self.task == "delineation":
            return 1.0
        temperature_by_run = {(entry.seed, entry.fold): entry.value for entry in self.temperatures}
        return temperature_by_run[seed, fold]
