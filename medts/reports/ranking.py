"""Grouping of a dataset's experiments for paired comparison, and the axis limits of the comparison tables."""

import math
from dataclasses import dataclass
from functools import cached_property

from medts.evaluation.comparison import Difference, compare_estimates
from medts.reports.contents import Dataset, Experiment

type Comparisons = list[tuple[Experiment, Difference]]
"""Experiments, each with its difference from a common reference experiment."""


def compare_experiments(first: Experiment, second: Experiment) -> Difference:
    """Return the primary metric of `first` minus that of `second`. Both must use the same dataset."""
    paired_differences = first.primary_replicates - second.primary_replicates
    return compare_estimates(
        first.primary_estimate, second.primary_estimate, paired_differences, first.scores.test_subjects
    )


def compare_with_first(experiments: list[Experiment]) -> Comparisons:
    """Compare the first of `experiments`, as the reference, with each of the others."""
    reference, *candidates = experiments
    return [(candidate, compare_experiments(candidate, reference)) for candidate in candidates]


def compute_difference_limits(comparisons: Comparisons) -> tuple[float, float]:
    """Return axis limits that enclose zero and every difference in `comparisons` with its interval, plus a margin."""
    values = [0.0]
    for _, difference in comparisons:
        values += [difference.mean, *(difference.interval or ())]
    margin = (max(values) - min(values)) / 20 or 0.01
    return min(values) - margin, max(values) + margin


def compute_score_limits(dataset: Dataset) -> tuple[int, int]:
    """Return axis limits, in multiples of 10%, that enclose every primary metric on `dataset` with its interval."""
    estimates = [experiment.primary_estimate for experiment in dataset.experiments]
    values = [value for estimate in estimates for value in (estimate.mean, *(estimate.interval or ()))]
    lower_tenths = min(math.floor(10 * min(values)), 9)
    upper_tenths = max(math.ceil(10 * max(values)), lower_tenths + 1)
    return 10 * lower_tenths, 10 * upper_tenths


@dataclass(frozen=True)
class ComparisonGroup:
    """The experiments on a dataset that have the same labelled fraction, sorted by descending validation score."""

    labelled_fraction: float
    experiments: list[Experiment]

    @property
    def best_experiment(self) -> Experiment:
        return self.experiments[0]

    @cached_property
    def comparisons(self) -> Comparisons:
        return compare_with_first(self.experiments)

    @property
    def depends_on_single_seed(self) -> bool:
        """Whether a significant difference involves an experiment with one seed, whose seed variance is unknown."""
        return any(
            len(candidate.scores.seeds) == 1 or len(self.best_experiment.scores.seeds) == 1
            for candidate, difference in self.comparisons
            if difference.is_significant
        )

    def get_candidate_names(self, outcome: str) -> list[str]:
        """Return the names of the experiments whose comparison with `best_experiment` has `outcome`."""
        return [candidate.name for candidate, difference in self.comparisons if difference.outcome == outcome]


def group_experiments(dataset: Dataset) -> list[ComparisonGroup]:
    """Group the experiments of `dataset` by labelled fraction, in ascending order."""
    experiments_by_fraction: dict[float, list[Experiment]] = {}
    for experiment in dataset.experiments:
        experiments_by_fraction.setdefault(experiment.training.labelled, []).append(experiment)
    return [ComparisonGroup(fraction, experiments) for fraction, experiments in sorted(experiments_by_fraction.items())]


def find_ablation_study(dataset: Dataset) -> list[Experiment]:
    """Return a full MedTS-TTT on `dataset`, then its ablations with otherwise equal settings; empty if none has any."""

    def get_settings(experiment: Experiment) -> object:
        return experiment.non_ablation_options, experiment.training.method, experiment.training.labelled

    experiments = [experiment for experiment in dataset.experiments if experiment.training.model == "medts_ttt"]
    full_models = [experiment for experiment in experiments if not experiment.ablation]
    ablated_models = [experiment for experiment in experiments if experiment.ablation]
    for full_model in full_models:
        ablations = [ablated for ablated in ablated_models if get_settings(ablated) == get_settings(full_model)]
        if ablations:
            return [full_model, *ablations]
    return []
