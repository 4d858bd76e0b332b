"""PTB-XL from PhysioNet at 500 Hz, with five diagnostic classes or with no labels."""

import re
from itertools import groupby
from pathlib import Path

from medts.datasets.public import protocols
from medts.datasets.public.packed import describe_partial_dataset, open_raw_archive
from medts.datasets.public.physionet import PhysioNetSource
from medts.datasets.public.tables import read_table_rows
from medts.datasets.source import (
    OUTSIDE_COHORT,
    BenchmarkCohortSource,
    Catalogue,
    DatasetMetadata,
    Entry,
    ValidationIssue,
)
from medts.errors import DataError
from medts.signals.channels import ECG_LEADS
from medts.signals.preprocessing import Preprocessing

RECORD_COUNT = 21_799
DATABASE_FILE = "ptbxl_database.csv"
STATEMENTS_FILE = "scp_statements.csv"


class PtbXl(PhysioNetSource, BenchmarkCohortSource):
    """A record's class is the superclass of its most likely diagnostic statement."""

    name: str = "ptbxl"
    unlabelled: bool = False
    """Provide every record as unlabelled ECG for delineation, instead of the classification benchmark."""

    slug = "ptb-xl"
    version = "1.0.3"
    file_patterns = (DATABASE_FILE, STATEMENTS_FILE, "records500/*")
    downloads_zip = True

    @property
    def about(self) -> DatasetMetadata:
        metadata = DatasetMetadata(
            title="PTB-XL",
            task="delineation",
            version=self.version,
            url=self.url,
            licence="CC BY 4.0",
            citation="Wagner et al., PTB-XL, a large publicly available electrocardiography dataset. "
            "Scientific Data 7, 2020. doi:10.1038/s41597-020-0495-6",
        )
        if self.unlabelled:
            return metadata
        benchmark_fields = {
            "task": "classification",
            "classes": ("NORM", "MI", "STTC", "CD", "HYP"),
            "benchmark": "PTB-XL",
            "benchmark_cuts": (0.6, 0.8),
            "oddities": (
                "A record has one class, that of its most likely statement; the first listed wins a tie.",
                "A patient is left out if any record's winning statement is not diagnostic, or the records disagree.",
                "The official folds are ignored, so scores are not comparable with the usual PTB-XL benchmark.",
                protocols.UNSHUFFLED,
                protocols.NO_ANTI_ALIASING,
            ),
        }
        return metadata.model_copy(update=benchmark_fields)

    @property
    def protocol(self) -> Preprocessing:
        if self.unlabelled:
            return protocols.DEFAULT_DELINEATION
        return protocols.make_medformer_protocol(ECG_LEADS, 250, 250)

    def catalogue(self, raw: Path) -> Catalogue:
        archive = open_raw_archive(raw)
        statements = read_table_rows(archive.read_member(STATEMENTS_FILE), STATEMENTS_FILE, ("", "diagnostic_class"))
        superclass_by_code = {row[""]: row["diagnostic_class"] for row in statements}
        entries, issues = [], []
        for patient, record, path, codes in _parse_database(archive.read_member(DATABASE_FILE)):
            if self.unlabelled:
                entries.append(Entry(str(record), str(patient), path, published_split="train"))
                continue
            labels = [superclass_by_code.get(code) or None for code in _rank_statements(codes)]
            if not self.benchmark_cohort:  # The benchmark lets a rhythm or form statement outrank a diagnosis.
                labels = list(filter(None, labels))
            entries.append(Entry(str(record), str(patient), path, labels[0] if labels else None))
        if not self.unlabelled:
            issues = (
                _exclude_mixed_patients(entries) if self.benchmark_cohort else _exclude_undiagnosed_records(entries)
            )
        return Catalogue(entries, issues, describe_partial_dataset(len(entries), RECORD_COUNT, "records"))


def _parse_database(content: bytes) -> list[tuple[int, int, str, str]]:
    """Return sorted (patient ID, record ID, path, SCP codes) rows of `content`, which users may edit by hand."""
    rows = read_table_rows(content, DATABASE_FILE, ("patient_id", "ecg_id", "filename_hr", "scp_codes"))
    try:
        return sorted(
            (int(float(row["patient_id"])), int(float(row["ecg_id"])), row["filename_hr"], row["scp_codes"])
            for row in rows
        )
    except ValueError, OverflowError:
        raise DataError(f"{DATABASE_FILE}: expected numbers for patient_id and ecg_id in every row.") from None


def _rank_statements(codes: str) -> list[str]:
    """Return the codes in text such as `{'NORM': 100.0, 'SR': 0.0}`, most likely first; ties keep their order."""
    likelihoods = {code: float(value) for code, value in re.findall(r"'([^']+)': *(\d+\.?\d*)", codes)}
    return sorted(likelihoods, key=likelihoods.__getitem__, reverse=True)


def _exclude_undiagnosed_records(entries: list[Entry]) -> list[ValidationIssue]:
    reason = "the record has no diagnostic statement"
    return [
        ValidationIssue(OUTSIDE_COHORT, reason, entry.record, subject=entry.subject)
        for entry in entries
        if not entry.label
    ]


def _exclude_mixed_patients(entries: list[Entry]) -> list[ValidationIssue]:
    """Exclude all records of each patient who has a record with no class, or records of different classes."""
    issues = []
    for patient, group in groupby(entries, key=lambda entry: entry.subject):
        records = list(group)
        labels = {entry.label for entry in records}
        if None in labels:
            reason = "the most likely statement in one of this patient's records is not diagnostic"
        elif len(labels) > 1:
            reason = "this patient's records have different classes"
        else:
            continue
        issues += [ValidationIssue(OUTSIDE_COHORT, reason, entry.record, subject=patient) for entry in records]
    return issues
