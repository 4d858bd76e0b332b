"""Divide the subjects into training, validation and test, consistently with the split history."""

import logging

import polars as pl

from medts.datasets import splits
from medts.datasets.split_config import Partitions, SplitConfig
from medts.datasets.split_history import DatasetHistory, PartitionAssignment
from medts.datasets.summaries import Cohort, Identities
from medts.errors import DataError
from medts.layout import DatasetPaths, Workspace
from medts.registry.history_store import HistoryStore, lock_history
from medts.registry.history_versions import HistoryVersion, write_atomically
from medts.schemas import FINDINGS, LABELS, SPLITS, SPLITS_IN_ORDER

log = logging.getLogger(__name__)


def run(workspace: Workspace, name: str) -> None:
    """Split the dataset `name` of `workspace`, and record the result in the split history."""
    paths = workspace.dataset(name)
    split, cohort, label_table = (
        SplitConfig.load(paths.split_plan),
        Cohort.load(paths.cohort),
        LABELS.read(paths.labels),
    )
    identities = Identities.load(paths.identities)
    if paths.places.exists():
        PartitionAssignment.load(
            paths.places
        )  # A corrupt file may be the only history of a 0.2.0 workspace: do not replace it.

    with lock_history(workspace):
        store = HistoryStore(workspace)
        previous_history = store.merge_related(name, identities.group_signals(used_only=True), cohort.classes)
        previous_history = previous_history.link_by_record_name(identities, cohort.channels)
        try:
            split_table, partitions = _assign_subjects(paths, split, cohort, label_table, identities, previous_history)
            splits.require_classes(
                split_table, label_table, cohort.classes if cohort.task == "classification" else [None]
            )
        except DataError:
            store.require_complete(name)  # Report the root cause first.
            raise
        version = store.build_version(name, previous_history.add_split(name, cohort, identities, split, partitions))
        assignment = PartitionAssignment.from_history(split, version.history)
        store.require_complete(name, recomputed=[version, HistoryVersion(name, assignment.serialise())])
        store.save(version)

    write_atomically(paths.split_history, version.content)
    write_atomically(paths.places, assignment.serialise())
    SPLITS.write(split_table, paths.splits)
    subject_counts = (split_table.filter(fold=0, split=split_name).height for split_name in SPLITS_IN_ORDER)
    log.info("%s: %d / %d / %d subjects for training / validation / test", name, *subject_counts)


def _assign_subjects(
    paths: DatasetPaths,
    split: SplitConfig,
    cohort: Cohort,
    label_table: pl.DataFrame,
    identities: Identities,
    history: DatasetHistory,
) -> tuple[pl.DataFrame, Partitions]:
    """Return the SPLITS table of `label_table`, and the partitions to record."""
    previous_partitions = history.find_partitions(split.history_key, identities.group_signals(used_only=True))
    if split.method == "benchmark":
        split_table = splits.build_benchmark_table(label_table, cohort.benchmark_cuts)
        rows = split_table.select("fold", "subject", "split").rows()
        if leaked_subjects := split.find_leaked_subjects(rows, previous_partitions):
            raise DataError(
                f"split.method 'benchmark' would train on {len(leaked_subjects)} subjects that it held out in an "
                f"earlier cohort, such as {leaked_subjects[0]}. Restore the cohort, or change split.seed, which starts "
                "a new history and does not affect a benchmark's split."
            )
        return split_table, {subject: {SPLITS_IN_ORDER.index(split_name)} for _, subject, split_name in rows}
    if split.method == "listed":
        signals_by_subject = identities.group_signals(used_only=False)
        for subject in FINDINGS.read(paths.findings)["subject"].drop_nulls():
            signals_by_subject.setdefault(subject, set())
        listed_ids = [subject for subjects in split.subjects.values() for subject in subjects]
        matches = history.match_subjects(listed_ids, signals_by_subject)
        partitions = splits.assign_listed_partitions(label_table, split, previous_partitions, matches)
    else:
        partitions = splits.assign_partitions(label_table, split, previous_partitions)
    return splits.build_split_table(label_table, split, partitions), partitions
