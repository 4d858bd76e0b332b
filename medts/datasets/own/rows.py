"""Match the rows of a sheet to recordings, and resolve each recording's subject."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from medts.datasets.own.columns import FAILED_FORMULA, Line, Table
from medts.datasets.own.files import Files
from medts.datasets.own.names import FileIndex, strip_suffix
from medts.datasets.own.subjects import find_path_subjects, get_subject_key, is_missing_subject
from medts.datasets.source import ValidationIssue

OVERFLOW_MESSAGE = "has more cells than the header; quote any value that contains the separator"
NO_SUBJECT_MESSAGE = (
    "nothing states its subject, so one person could be in both training and test. Add a subject column, or set "
    "subject_pattern ('.+' if every file is from a different person)"
)


@dataclass
class Pairing:
    """The rows and the subject of every recording, by record, and the issues of matching them."""

    lines: dict[str, list[Line]]
    subjects: dict[str, str] = field(default_factory=dict)
    findings: list[ValidationIssue] = field(default_factory=list)


def pair_rows(table: Table, files: Files, pattern: str | None) -> Pairing:
    """Match the rows of `table` to `files` by the file column, or else by the subject in each recording's path.

    `pattern` is the option `subject_pattern`.
    """
    pairing = Pairing({record: [] for record in files.recordings}, findings=list(table.findings))
    listed_subjects = _collect_subjects(table.lines)
    path_subjects = {record: find_path_subjects(record, pattern, listed_subjects) for record in files.recordings}
    if "file" in table.headers:
        _pair_by_file(pairing, table, FileIndex(files.recordings))
    else:
        _pair_by_subject(pairing, table, path_subjects)
    for record in files.recordings:
        if error_message := _resolve_subject(pairing, table, record, path_subjects[record], pattern):
            pairing.findings.append(ValidationIssue("subject", error_message, record))
    if table.has_ambiguous_subject and not pattern and "file" not in table.headers:
        pairing.findings += _reject_file_numbers(pairing, table)
    return pairing


def _collect_subjects(lines: Iterable[Line]) -> dict[str, str]:
    """Return the subject IDs in `lines` by `get_subject_key`, without missing values."""
    subjects = (line.cells["subject"] for line in lines)
    return {get_subject_key(subject): subject for subject in subjects if not is_missing_subject(subject)}


def _reject_file_numbers(pairing: Pairing, table: Table) -> list[ValidationIssue]:
    """Exclude the recordings of a sheet whose `id` column may only number the files: no ID has two recordings."""
    records = [record for record, lines in pairing.lines.items() if lines]
    if len({pairing.subjects[record] for record in records}) < len(records):
        return []
    header = table.headers["subject"]
    detail = (
        f"the column {header!r} may identify files, not people. If it is the subject, set columns.subject: {header}"
    )
    return [ValidationIssue("subject", detail, record) for record in records]


def _group_lines(table: Table, role: str) -> dict[str, list[Line]]:
    groups = defaultdict(list)
    for line in table.lines:
        groups[line.cells[role]].append(line)
    return groups


def _pair_by_file(pairing: Pairing, table: Table, index: FileIndex) -> None:
    for name, lines in _group_lines(table, "file").items():
        records = index.find(name)
        if len(records) > 1:
            candidates = " or ".join(records[:5])
            detail = f"{table.format_location(lines)}: {name!r} could be {candidates}; add its directory and suffix"
            pairing.findings += [ValidationIssue("ambiguous row", detail, record) for record in records]
        elif records:
            pairing.lines[records[0]] += lines
        else:
            pairing.findings += _report_unmatched_rows(table, lines, "file")


def _pair_by_subject(pairing: Pairing, table: Table, path_subjects: dict[str, list[str]]) -> None:
    records = defaultdict(list)
    for record, subjects in path_subjects.items():
        for subject in subjects:
            records[get_subject_key(subject)].append(record)
    for subject, lines in _group_lines(table, "subject").items():
        if get_subject_key(subject) not in records:
            pairing.findings += _report_unmatched_rows(table, lines, "subject")
        for record in records.get(get_subject_key(subject), ()):
            if len(path_subjects[record]) == 1:
                pairing.lines[record] += lines


def _report_unmatched_rows(table: Table, lines: list[Line], role: str) -> list[ValidationIssue]:
    name = lines[0].cells[role]
    if not name:
        return [
            ValidationIssue("no file", f"{table.format_location([line])}: names no {role}", action="noted")
            for line in lines
        ]
    # In a row that overflows, the cell may belong to another column, such as the patient's name.
    cause = OVERFLOW_MESSAGE if lines[0].overflows else f"found no recording for the {role} {name!r}"
    return [ValidationIssue("no file", f"{table.format_location(lines)}: {cause}", action="noted")]


def _resolve_subject(
    pairing: Pairing, table: Table, record: str, path_subjects: list[str], pattern: str | None
) -> str | None:
    """Set the subject of `record` in `pairing`, and return an error message if it is missing or ambiguous."""
    lines = pairing.lines[record] = sorted(pairing.lines[record], key=lambda line: line.number)
    valid_lines = [line for line in lines if not line.overflows]
    sheet_subjects = _collect_subjects(valid_lines)
    candidates = (
        list(sheet_subjects.values())
        if sheet_subjects and not (table.has_ambiguous_subject and pattern)
        else path_subjects
    )
    pairing.subjects[record] = candidates[0] if len(candidates) == 1 else strip_suffix(record)
    if failed_formula_lines := [line for line in valid_lines if FAILED_FORMULA.fullmatch(line.cells["subject"])]:
        return (
            f"{table.format_location(failed_formula_lines)}: the subject is {failed_formula_lines[0].cells['subject']}"
        )
    if len(sheet_subjects) > 1:
        return f"{table.format_location(lines)} assign it different subjects: {', '.join(sheet_subjects.values())}"
    if len(candidates) > 1:
        return f"its path could name the subject {' or '.join(candidates)}; set subject_pattern"
    if not candidates and pattern:
        return f"subject_pattern {pattern!r} finds no subject in {strip_suffix(record)!r}"
    if not candidates and valid_lines and "subject" in table.headers:
        marker = valid_lines[0].cells["subject"]
        return f"{table.format_location(valid_lines)}: the subject is " + (
            f"{marker!r}, a missing value" if marker else "empty"
        )
    if not candidates and (valid_lines or "label" not in table.headers):  # Otherwise the missing row is reported.
        return NO_SUBJECT_MESSAGE
    return None
