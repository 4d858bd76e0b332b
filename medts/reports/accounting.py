"""Counts of a dataset's excluded recordings, and of the subjects and windows in each split."""

from dataclasses import dataclass

import polars as pl

from medts.reports.contents import Dataset
from medts.schemas import FINDINGS, SPLITS, SPLITS_IN_ORDER, WINDOWS


@dataclass(frozen=True)
class IssueGroup:
    """The validation issues that one check reported."""

    check: str
    count: int
    """An excluded recording is counted only under its first issue, so that the counts sum to the excluded total."""
    details: list[tuple[str, list[str]]]
    """Each distinct message, with the IDs of the recordings or subjects that it applies to."""


def group_issues(dataset: Dataset) -> tuple[list[IssueGroup], list[IssueGroup]]:
    """Return the issues of `dataset` that excluded a recording, and its other issues, both by descending count."""
    issue_table = FINDINGS.read(dataset.paths.findings)
    is_exclusion = (pl.col("action") == "excluded") & pl.col("record").is_not_null()
    exclusions = issue_table.filter(is_exclusion).with_columns(is_counted=pl.col("record").is_first_distinct())
    other_issues = issue_table.filter(~is_exclusion).with_columns(is_counted=True)
    return _group_by_check(exclusions), _group_by_check(other_issues)


def _group_by_check(issue_table: pl.DataFrame) -> list[IssueGroup]:
    affected_ids = pl.coalesce("record", "subject").drop_nulls().unique(maintain_order=True)
    groups = [
        IssueGroup(
            check=check_issues["check"][0],
            count=int(check_issues["is_counted"].sum()),
            details=check_issues.group_by("detail", maintain_order=True).agg(affected_ids).rows(),
        )
        for check_issues in issue_table.partition_by("check")
    ]
    return sorted(groups, key=lambda group: -group.count)


def read_subject_warnings(dataset: Dataset) -> list[str]:
    """Return the warnings about unknown subject identity in `dataset`. They affect every score."""
    issue_table = FINDINGS.read(dataset.paths.findings)
    return issue_table.filter(pl.col("record").is_null(), check="subject", action="noted")["detail"].to_list()


@dataclass(frozen=True)
class SplitSummary:
    """The size of one split of one fold."""

    fold: int
    split: str
    subject_count: int
    window_count: int
    subject_count_by_class: dict[str, int]


def summarise_splits(dataset: Dataset) -> list[SplitSummary]:
    """Count the subjects and windows in each split of each fold of `dataset`."""
    split_table = SPLITS.read(dataset.paths.splits)
    summaries = []
    for fold in range(dataset.window_shape.folds):
        for split in SPLITS_IN_ORDER:
            subjects = split_table.filter(fold=fold, split=split)
            window_count = len(WINDOWS.read(dataset.paths.window_files(split, fold).index))
            subject_count_by_class = dict(subjects["label"].value_counts().rows())
            summaries.append(SplitSummary(fold, split, len(subjects), window_count, subject_count_by_class))
    return summaries


def count_labelled_subjects(dataset: Dataset, labelled_fraction: float) -> int:
    """Count the training subjects in fold 0 of `dataset` whose labels are used at `labelled_fraction`."""
    split_table = SPLITS.read(dataset.paths.splits)
    return len(split_table.filter(pl.col("labelled_from") <= labelled_fraction, fold=0, split="train"))
