"""The subject table: every subject of a dataset, with the subject's role in one trained model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

import polars as pl

from medts.datasets.store import SignalStore
from medts.datasets.subject_ids import normalise_subject_id
from medts.hashing import compute_fingerprint
from medts.layout import DatasetPaths
from medts.schemas import FINDINGS, LABELS, RECORDINGS, SPLITS, SUBJECTS, WAVES
from medts.signals.recording import UNCALIBRATED

LABELLED, UNLABELLED, VALIDATION, TEST, EXCLUDED = ROLES = (
    "labelled training",
    "unlabelled training",
    "validation",
    "test",
    "excluded",
)
UNKNOWN = "unknown"
"""The role of an ID that is not in the table. The person may still be there, under another ID."""
HASHED_SAMPLE_COUNT = 1024
"""The number of leading samples that are hashed, to distinguish recordings of the same name and length."""


@dataclass(frozen=True)
class Role:
    """A subject's role in a model. The field names are keys of `medts audit --json`."""

    subject: str
    role: str
    detail: str

    @property
    def is_used(self) -> bool:
        return self.role not in (EXCLUDED, UNKNOWN)


def build_subject_table(
    dataset_paths: DatasetPaths,
    fold: int,
    window_subjects_by_role: dict[str, pl.Series],
    statistics_by_subject: dict[str, list[float]],
) -> pl.DataFrame:
    """Return the SUBJECTS table of a run on `fold`.

    `window_subjects_by_role` has the subject ID of each window used in each role; a subject gets the first role in
    which it occurs. `statistics_by_subject` has the sufficient statistics of the validation subjects.
    """
    rows: dict[str, dict[str, object]] = {}
    for role, subjects in window_subjects_by_role.items():
        for subject, window_count in subjects.value_counts().iter_rows():
            rows.setdefault(subject, {"role": role, "windows": window_count})
    for subject, reason in _get_exclusion_reasons(dataset_paths, fold).items():
        rows.setdefault(subject, {"role": EXCLUDED, "windows": 0, "reason": reason})
    for subject, case_hash in _compute_case_hashes(dataset_paths, list(statistics_by_subject)).items():
        rows[subject] |= {"cases": case_hash, "tally": statistics_by_subject[subject]}
    return SUBJECTS.frame([{"subject": subject, **rows[subject]} for subject in sorted(rows)])


def get_role(subject_id: str, table_path: Path) -> Role:
    """Look up any spelling of `subject_id` in a SUBJECTS table. Of several matches, the earliest of `ROLES` is used."""
    rows, expected_key = SUBJECTS.read(table_path).to_dicts(), normalise_subject_id(subject_id)
    if matches := [row for row in rows if normalise_subject_id(row["subject"]) == expected_key]:
        row = min(matches, key=lambda row: ROLES.index(row["role"]))
        detail = row["reason"] or f"{row['windows']:,} of this subject's windows"
        if row["subject"] != subject_id:
            detail = f"as {row['subject']!r}; {detail}"
        return Role(subject_id, row["role"], detail)
    hint = "the person may be there under another"
    for row in rows:
        if normalise_subject_id(row["subject"].rpartition("/")[2]) == expected_key:  # A combined dataset's prefix.
            hint = f"did you mean {row['subject']!r}?"
            break
    return Role(subject_id, UNKNOWN, f"the dataset held no such ID; {hint}")


def _get_exclusion_reasons(dataset_paths: DatasetPaths, fold: int) -> dict[str, str]:
    """Return, by subject ID, the reason to report if none of the subject's windows is used in `fold`."""
    issues = (
        FINDINGS.read(dataset_paths.findings)
        .drop_nulls("subject")
        .sort(pl.col("action") != "excluded", maintain_order=True)
    )
    first_issues = issues.unique("subject", keep="first").select("subject", "check", "detail")
    reasons = {subject: f"{check}: {detail}" for subject, check, detail in first_issues.iter_rows()}
    for subject, split in SPLITS.read(dataset_paths.splits).filter(fold=fold).select("subject", "split").iter_rows():
        reasons[subject] = (
            "in the training split, but with no window in this experiment's labelled share or unlabelled pool"
            if split == "train"
            else f"in the {split} split, but with no labelled window"
        )
    return reasons


def _compute_case_hashes(dataset_paths: DatasetPaths, subjects: list[str]) -> dict[str, str]:
    """Return a hash of the recordings and labels of each of `subjects`, which can change while the ID stays the same.

    Releases store the hash, and promotion matches subjects by it. The hashed columns and their order must not change.
    """
    store = SignalStore(dataset_paths.signals)

    def compute_prefix_crc(row: dict[str, Any]) -> int:
        stream = store.open_stream(row["record"], row["samples"], row["rate_hz"], tuple(row["channels"]), UNCALIBRATED)
        return crc32(stream.load(0, min(stream.samples, HASHED_SAMPLE_COUNT)).tobytes())

    recordings = RECORDINGS.read(dataset_paths.recordings).filter(pl.col("subject").is_in(subjects))
    case_table = (
        recordings.select("subject", "record", "samples")
        .with_columns(prefix_crc=pl.Series([compute_prefix_crc(row) for row in recordings.to_dicts()]))
        .join(LABELS.read(dataset_paths.labels).select("record", "label"), on="record")
        .join(WAVES.read(dataset_paths.waves), on="record", how="left")
    )
    subject_tables = case_table.sort(case_table.columns).partition_by("subject")
    return {table["subject"][0]: compute_fingerprint(table.rows()) for table in subject_tables}
