"""Build a catalogue from a label sheet with one row per file or per subject."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from medts.datasets.own.columns import FAILED_FORMULA, Line, Table, read_table
from medts.datasets.own.files import BIDS_SHEET, Files
from medts.datasets.own.names import find_majority_spellings, normalise_name
from medts.datasets.own.options import FolderOptions
from medts.datasets.own.rows import OVERFLOW_MESSAGE, pair_rows
from medts.datasets.own.subjects import unify_subject_spellings
from medts.datasets.source import Catalogue, Entry, ValidationIssue


def build_labelled_catalogue(path: Path, files: Files, options: FolderOptions) -> Catalogue:
    """Return the catalogue of `files`, with subjects and labels from the sheet at `path`, read with `options`."""
    table = read_table(path, ("file", "subject", "label"), [("file", "subject"), ("label",)], options)
    pairing = pair_rows(table, files, options.subject_pattern)
    cells = [line.cells["label"] for line in table.lines if not line.overflows]
    classes = find_majority_spellings((cell for cell in cells if _is_label(cell, path)), _normalise_label)
    entries, issues = [], list(pairing.findings)
    excluded_records = {issue.record for issue in issues}
    for record, lines in pairing.lines.items():
        record_issues = [] if record in excluded_records else list(_validate_label_rows(record, lines, table, classes))
        is_valid = record not in excluded_records and all(issue.action == "noted" for issue in record_issues)
        label = classes[lines[0].cells["label"]] if is_valid else None
        entries.append(Entry(record, pairing.subjects[record], record, label))
        issues += record_issues
    return unify_subject_spellings(Catalogue(entries, issues))


def _is_label(cell: str, path: Path) -> bool:
    """Return whether `cell` is a label. `NA` and `None` are: only BIDS defines a missing-value marker."""
    return bool(cell) and not FAILED_FORMULA.fullmatch(cell) and (path.name, cell) != (BIDS_SHEET, "n/a")


def _normalise_label(label: str) -> str:
    """Return `normalise_name(label)` without accents or a final full stop."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", normalise_name(label))).removesuffix(".")


def _validate_label_rows(
    record: str, lines: list[Line], table: Table, classes: Mapping[str, str]
) -> Iterator[ValidationIssue]:
    """Yield the issues of the `lines` that label `record`. `classes` maps each spelling to its class."""
    labels = list(dict.fromkeys(classes.get(line.cells["label"]) for line in lines))
    if not lines:
        description = "it" if "file" in table.headers else "a subject that its path names"
        yield ValidationIssue("no row", f"{table.name} has no row for {description}", record)
    elif overflowing_lines := [line for line in lines if line.overflows]:
        yield ValidationIssue("label", f"{table.format_location(overflowing_lines)}: {OVERFLOW_MESSAGE}", record)
    elif len(labels) > 1:
        label_list = " and ".join(repr(label) if label else "none" for label in labels)
        yield ValidationIssue(
            "contradiction", f"{table.format_location(lines)} assign it different labels: {label_list}", record
        )
    elif labels == [None]:
        yield ValidationIssue(
            "label", f"{table.format_location(lines)}: the label is {lines[0].cells['label'] or 'empty'}", record
        )
    elif len(lines) > 1:
        yield ValidationIssue(
            "repeated row", f"{table.format_location(lines)} assign it the same label", record, "noted"
        )
