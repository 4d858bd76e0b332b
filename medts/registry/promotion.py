"""Decide whether a version becomes prod, by comparing two models on their shared validation subjects only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from medts.bundle import Manifest
from medts.confusion import compute_confusion_matrix, compute_iou, compute_macro_f1
from medts.evaluation.delineation import compute_window_confusions
from medts.evaluation.predictions import stack_lists
from medts.evaluation.scores import PRIMARY_METRICS
from medts.signals.preprocessing import Task

MIN_SHARED_FRACTION = 0.5
"""The fraction of the prod version's validation subjects that a candidate must also have been validated on."""


@dataclass(frozen=True)
class ValidatedVersion:
    version: str
    manifest: Manifest
    statistics: Mapping[str, Sequence[float]]
    """The statistics of each validation subject, by a key that is equal only for the same ID, recordings and labels."""


def compute_subject_statistics(predictions: pl.DataFrame, task: Task, class_count: int) -> dict[str, list[float]]:
    """Reduce the PREDICTIONS of one run to sufficient statistics of the primary metric, by subject ID.

    They are additive over subjects: a flattened [class_count, class_count] confusion matrix in classification, and
    the sum of the windows' mean IoUs and the window count in delineation.
    """
    statistics_by_subject = {}
    for (subject,), rows in predictions.group_by("subject"):
        if task == "classification":
            statistics = compute_confusion_matrix(
                rows["label"].to_numpy(), stack_lists(rows["logits"]).argmax(1), class_count
            ).ravel()
        else:
            statistics = np.array([compute_iou(compute_window_confusions(rows)).mean(-1).sum(), len(rows)])
        statistics_by_subject[subject] = statistics.astype(float).round(12).tolist()
    return statistics_by_subject


def compute_primary_metric(subject_statistics: Sequence[Sequence[float]], manifest: Manifest) -> float:
    """Return the score named by `PRIMARY_METRICS` on the subjects that have `subject_statistics`."""
    total = np.sum(subject_statistics, axis=0)
    if manifest.task == "classification":
        return round(float(compute_macro_f1(total.reshape(len(manifest.classes), -1))), 9)
    return round(float(total[0] / total[1]), 9)


def decide_promotion(candidate: ValidatedVersion, production: ValidatedVersion) -> tuple[bool, str]:
    """Return whether `candidate` replaces `production`, and the reason."""
    manifest = candidate.manifest
    if _get_problem_definition(manifest) != _get_problem_definition(production.manifest):
        return False, f"its dataset, task or classes are not those of {production.version}"
    shared_keys = sorted(candidate.statistics.keys() & production.statistics.keys())
    if not shared_keys or len(shared_keys) < MIN_SHARED_FRACTION * len(production.statistics):
        return False, (
            f"it shares only {len(shared_keys)} of the {len(production.statistics)} validation subjects of "
            f"{production.version}, too few to compare them"
        )
    candidate_statistics = [candidate.statistics[key] for key in shared_keys]
    if absent_classes := _list_absent_classes(candidate_statistics, manifest):
        return False, (
            f"the {len(shared_keys)} validation subjects that it shares with {production.version} include none of "
            f"class {', '.join(map(repr, absent_classes))}, so they cannot compare them"
        )
    candidate_score = compute_primary_metric(candidate_statistics, manifest)
    production_score = compute_primary_metric([production.statistics[key] for key in shared_keys], manifest)
    return candidate_score >= production_score, (
        f"{PRIMARY_METRICS[manifest.task]} {candidate_score:.4f} against {production_score:.4f} "
        f"for {production.version}, on the same {len(shared_keys)} validation subjects"
    )


def _list_absent_classes(subject_statistics: Sequence[Sequence[float]], manifest: Manifest) -> list[str]:
    """List the classes without a window. A delineator's score averages over all classes, present or not."""
    if manifest.task != "classification":
        return []
    window_counts = np.sum(subject_statistics, axis=0).reshape(len(manifest.classes), -1).sum(axis=1)
    return [name for name, count in zip(manifest.classes, window_counts, strict=True) if count == 0]


def _get_problem_definition(manifest: Manifest) -> tuple[object, ...]:
    return manifest.data.title, manifest.task, manifest.classes
