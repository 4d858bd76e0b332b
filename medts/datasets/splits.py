"""Assign subjects to partitions, and build the table of each fold's training, validation and test subjects."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from itertools import product

import polars as pl

from medts.datasets.split_config import TRAIN_ONLY, Partitions, SplitConfig
from medts.errors import DataError
from medts.schemas import SPLITS, SPLITS_IN_ORDER


def assign_partitions(label_table: pl.DataFrame, split: SplitConfig, previous_partitions: Partitions) -> Partitions:
    """Return the stratified or k-fold partitions of the subjects in `label_table`, as `split` specifies.

    Subjects in `previous_partitions` keep theirs. Each new subject joins the partition that is furthest below its
    fraction of that subject's class, or `TRAIN_ONLY` if the subject is unlabelled.
    """
    subjects = sorted(
        _group_by_subject(label_table).to_dicts(), key=lambda row: _hash_subject(row["subject"], split.seed)
    )
    partitions = {}
    counts: dict[str | None, Counter[int]] = defaultdict(Counter)
    for row in subjects:
        if row["subject"] in previous_partitions:
            partitions[row["subject"]] = previous_partitions[row["subject"]]
            if row["labelled"]:
                counts[row["label"]][max(partitions[row["subject"]])] += 1
    for row in subjects:
        if row["subject"] not in partitions:
            partition = _select_partition(counts, row["label"], split.fractions) if row["labelled"] else TRAIN_ONLY
            partitions[row["subject"]] = {partition}
            counts[row["label"]][partition] += 1
    return partitions


def assign_listed_partitions(
    label_table: pl.DataFrame,
    split: SplitConfig,
    previous_partitions: Partitions,
    matches: Mapping[str, Collection[str]],
) -> Partitions:
    """Return the partitions of the subjects in `label_table` under `split.subjects` and `previous_partitions`.

    `matches` maps each listed ID that the dataset has, or had, to the IDs under which that subject appears now. Any
    other listed ID is a `DataError`, because the subject that it was meant to name would be trained on.
    """
    partitions = {subject: {0, *previous_partitions.get(subject, ())} for subject in label_table["subject"]}
    for split_name, listed_ids in split.subjects.items():
        if unknown_ids := sorted(set(listed_ids) - matches.keys()):
            raise DataError(
                f"split.subjects.{split_name}: the dataset has no subject {', '.join(unknown_ids)}. "
                "Correct or remove the ID."
            )
        for listed_id in listed_ids:
            for subject in partitions.keys() & matches[listed_id]:
                partitions[subject].add(SPLITS_IN_ORDER.index(split_name))
    return partitions


def build_split_table(label_table: pl.DataFrame, split: SplitConfig, partitions: Partitions) -> pl.DataFrame:
    """Return the SPLITS table of the subjects in `label_table`, from their `partitions` under `split`."""
    subjects = _group_by_subject(label_table).to_dicts()
    fold_tables = []
    for fold in range(split.fold_count):
        split_names = [split.get_split_name(partitions[row["subject"]], fold) for row in subjects]
        fold_tables.append(_build_fold_table(fold, subjects, split_names, split.seed))
    split_table = pl.concat(fold_tables)
    return split_table if split.method == "listed" else split_table.sort("fold", "subject")


def build_benchmark_table(label_table: pl.DataFrame, cuts: tuple[float, float] | None) -> pl.DataFrame:
    """Return the paper's SPLITS table for `label_table`: each class divided at `cuts`, or else the published lists."""
    subjects = _group_by_subject(label_table)
    if cuts:
        rank, size = pl.int_range(pl.len()).over("label"), pl.len().over("label")
        partitions = subjects.select(pl.sum_horizontal(rank >= (cut * size).floor() for cut in cuts)).to_series()
        return _build_fold_table(0, subjects.to_dicts(), [SPLITS_IN_ORDER[index] for index in partitions], seed=0)
    for subject, split_names in subjects.select("subject", "published_split").iter_rows():
        if len(split_names) != 1:
            raise DataError(
                f"subject {subject} is in {' and '.join(split_names) or 'no split'} of the benchmark, and must be in "
                "exactly one. Add it to split.exclude, or set split.method to stratified."
            )
    table = _build_fold_table(0, subjects.to_dicts(), subjects["published_split"].list.first().to_list(), seed=0)
    if subjects["published_labelled_from"].is_null().all():
        return table
    return table.with_columns(labelled_from=subjects["published_labelled_from"])


def require_classes(split_table: pl.DataFrame, label_table: pl.DataFrame, classes: Sequence[str | None]) -> None:
    """Raise `DataError` if a split of `split_table` has no subject of one of `classes` in `label_table`.

    In delineation the only class is None.
    """
    members = label_table.filter("labelled").select("subject", "label").unique()
    present = set(split_table.drop("label").join(members, on="subject").select("fold", "split", "label").iter_rows())
    fold_count = split_table["fold"].n_unique()
    for label, fold, split_name in product(classes, range(fold_count), SPLITS_IN_ORDER):
        if (fold, split_name, label) in present:
            continue
        subject_count, min_subject_count = members.filter(pl.col("label").eq_missing(label)).height, max(fold_count, 3)
        location = f"the {split_name} split of fold {fold}" if fold_count > 1 else f"the {split_name} split"
        description = "labelled subject" if label is None else f"subject of class {label!r}"
        correction = "Add subjects, or merge or exclude the class."
        if subject_count >= min_subject_count:
            correction += " A new split.seed reassigns all subjects, including former test subjects."
        raise DataError(
            f"{location} has no {description}: {subject_count} usable in all, and it takes {min_subject_count}. "
            f"{correction}"
        )


def _group_by_subject(label_table: pl.DataFrame) -> pl.DataFrame:
    """Return one row per subject, in the order of `label_table`. A subject's class is that of its first recording."""
    return label_table.group_by("subject", maintain_order=True).agg(
        pl.col("label").first(),
        pl.col("labelled").any(),
        pl.col("published_split").drop_nulls().unique().sort(),
        pl.col("published_labelled_from").min(),
    )


def _hash_subject(subject: str, seed: int) -> bytes:
    return sha256(f"{seed}:{subject}".encode()).digest()


def _select_partition(counts: Mapping[str | None, Counter[int]], label: str | None, fractions: Sequence[float]) -> int:
    """Return an empty partition of class `label`, else the least full; ties go to the least full over all classes."""

    def compute_fill_ratios(partition: int) -> tuple[bool, float, float]:
        class_count, total_count = counts[label][partition], sum(count[partition] for count in counts.values())
        return class_count > 0, round((class_count + 0.5) / fractions[partition], 6), total_count / fractions[partition]

    return min(range(len(fractions)), key=compute_fill_ratios)


def _build_fold_table(
    fold: int, subjects: Sequence[Mapping[str, object]], split_names: Sequence[str], seed: int
) -> pl.DataFrame:
    """Rank each class's labelled training subjects by hash, so that a labelled subset contains every smaller one."""
    subjects_by_class: dict[object, list[str]] = defaultdict(list)
    for row, split_name in zip(subjects, split_names, strict=True):
        if split_name == "train" and row["labelled"]:
            subjects_by_class[row["label"]].append(str(row["subject"]))
    labelled_from = {
        subject: (rank + 1) / len(members) if rank else 0.0
        for members in subjects_by_class.values()
        for rank, subject in enumerate(sorted(members, key=lambda subject: _hash_subject(subject, seed)))
    }
    return SPLITS.frame(
        [
            {**row, "fold": fold, "split": split_name, "labelled_from": labelled_from.get(str(row["subject"]))}
            for row, split_name in zip(subjects, split_names, strict=True)
        ]
    )
