"""Assign a role to each column of a label sheet or wave table. Columns without a role are discarded."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from medts.datasets.own.intervals import reject_interval_columns
from medts.datasets.own.options import FolderOptions, TimeUnit
from medts.datasets.source import ValidationIssue
from medts.errors import DataError
from medts.options import format_unknown_name
from medts.sheets import Sheet, normalise_column_name, read_sheet

TIME_UNITS: dict[str, TimeUnit] = {
    **dict.fromkeys(("s", "sec", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "milliseconds"), "ms"),
    **dict.fromkeys(("sample", "samples", "index", "idx"), "samples"),
}
"""The unit of a time column, by the suffix of its header."""

AMBIGUOUS_ID = "id"
"""The fallback header of the subject column. Such a column may only number the files."""

FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL)!)")


def _combine_words(prefixes: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    return [f"{prefix} {suffix}".strip() for suffix in ("", *suffixes) for prefix in prefixes]


_TIME_SUFFIXES = [*TIME_UNITS, *_combine_words(["time"], list(TIME_UNITS))]
DEFAULT_HEADERS = {
    "file": [*_combine_words(["file", "record", "recording"], ["name", "id", "path"]), "path", "ecg id", "eeg id"],
    "subject": _combine_words(
        ["subject", "patient", "participant", "person", "subj", "sub"], ["id", "no", "number", "code"]
    ),
    "label": ["label", "labels", "class", "diagnosis", "dx", "group", "condition", "category", "target"],
    "channel": ["channel", "lead"],
    "wave": ["wave", "wave type", "type", "label", "class"],
    "onset": _combine_words(["onset", "start", "begin"], _TIME_SUFFIXES),
    "peak": _combine_words(["peak"], _TIME_SUFFIXES),
    "offset": _combine_words(["offset", "end", "stop"], _TIME_SUFFIXES),
}
"""The accepted headers of each role. The first has priority."""


class Line(NamedTuple):
    """A row of the sheet. `overflows` is true if it has more cells than the header."""

    number: int
    cells: dict[str, str]  # by role; empty where the sheet has no such column
    overflows: bool


@dataclass(frozen=True)
class Table:
    """The columns of a sheet that have a role."""

    name: str
    headers: dict[str, str]  # by role, for the columns that the sheet has
    lines: list[Line]
    findings: list[ValidationIssue]
    has_ambiguous_subject: bool = False  # The subject column is `AMBIGUOUS_ID`, and columns.subject does not name it.

    def format_location(self, lines: Sequence[Line]) -> str:
        """Format the location of `lines`, as in `rows 4, 9 of labels.csv`."""
        numbers = ", ".join(str(line.number) for line in lines[:5])
        if len(lines) > 5:
            numbers += f" and {len(lines) - 5} more"
        noun = "rows" if len(lines) > 1 else "row"
        return f"{noun} {numbers} of {self.name}"


def open_sheet(path: Path, roles: Sequence[str], options: FolderOptions) -> Sheet:
    """Read the sheet at `path`, locating its header by the names for `roles` in `options` or `DEFAULT_HEADERS`."""
    specified_headers = [name for role in roles if (name := getattr(options.columns, role))]
    default_headers = [DEFAULT_HEADERS[role][0] for role in roles] + [
        name for role in roles for name in DEFAULT_HEADERS[role][1:]
    ]
    return read_sheet(path, [*specified_headers, *default_headers, AMBIGUOUS_ID], options.worksheet, options.encoding)


def read_table(
    path: Path, roles: Sequence[str], required_roles: Sequence[Sequence[str]], options: FolderOptions
) -> Table:
    """Read the columns that have `roles` from the sheet at `path`, as `options` specifies.

    The sheet must have at least one role of each group in `required_roles`.
    """
    sheet = open_sheet(path, roles, options)
    if "onset" not in roles:
        reject_interval_columns(sheet, options.columns)
    specified_headers = {role: name for role in roles if (name := getattr(options.columns, role)) is not None}
    index_by_role = {
        role: _find_specified_column(sheet, role, name) for role, name in specified_headers.items() if name
    }
    issues = []
    for role in (role for role in roles if role not in specified_headers):
        candidates = sheet.find_columns(DEFAULT_HEADERS[role])
        if role == "subject" and not candidates:
            candidates = [
                index
                for index in sheet.find_columns([AMBIGUOUS_ID])
                if _can_be_subject_column(sheet, index, index_by_role.get("file"))
            ]
        if candidates := [index for index in candidates if index not in index_by_role.values()]:
            index_by_role[role] = _require_unique_column(sheet, role, sheet.find_columns([role]) or candidates)
        if ignored_headers := [sheet.header[index] for index in candidates if index != index_by_role[role]]:
            header = sheet.header[index_by_role[role]]
            detail = f"the {role} is read from the column {header!r}, not {_format_alternatives(ignored_headers)}"
            issues.append(ValidationIssue("column", f"{path.name}: {detail}", action="noted"))
    for group in required_roles:
        if not index_by_role.keys() & group:
            raise DataError(
                f"{path}: found no {' or '.join(group)} column among {', '.join(filter(None, sheet.header))}. "
                f"Name it in {' or '.join(f'columns.{role}' for role in group)}."
            )
    if not sheet.rows:
        raise DataError(f"{path}: has a header but no rows.")
    empty_cells = dict.fromkeys(roles, "")
    lines = [
        Line(row.number, empty_cells | {role: row.cells[index] for role, index in index_by_role.items()}, row.overflows)
        for row in sheet.rows
    ]
    issues += _report_guessed_encoding(sheet, lines)
    headers = {role: sheet.header[index] for role, index in index_by_role.items()}
    has_ambiguous_subject = (
        "subject" not in specified_headers and normalise_column_name(headers.get("subject", "")) == AMBIGUOUS_ID
    )
    return Table(path.name, headers, lines, issues, has_ambiguous_subject)


def _report_guessed_encoding(sheet: Sheet, lines: list[Line]) -> Iterator[ValidationIssue]:
    """Yield a note if the encoding of `sheet` was guessed and a cell of `lines` depends on it."""
    cells = (cell for line in lines if not line.overflows for cell in line.cells.values())
    if sheet.guessed_encoding and (sample := next((cell for cell in cells if not cell.isascii()), None)):
        detail = (
            f"{sheet.path.name} is not Unicode. It is read as {sheet.guessed_encoding}, which gives {sample!r}. "
            "If that is wrong, set encoding, or save it as UTF-8."
        )
        yield ValidationIssue("encoding", detail, action="noted")


def _can_be_subject_column(sheet: Sheet, index: int, file_index: int | None) -> bool:
    """Return whether column `index` groups the files of column `file_index`, if any, and is not a row number."""
    if file_index is None:
        return True
    pairs = {(row.cells[index], row.cells[file_index]) for row in sheet.rows if row.cells[index]}
    return len({subject for subject, _ in pairs}) < len({file for _, file in pairs}) == len(pairs)


def _find_specified_column(sheet: Sheet, role: str, name: str) -> int:
    """Return the index of the column `name`, which `columns.<role>` specifies."""
    exact_matches = [index for index, header in enumerate(sheet.header) if header == name]
    if not (matches := exact_matches or sheet.find_columns([name])):
        raise DataError(
            f"{sheet.path}: columns.{role}: {format_unknown_name('column', name, filter(None, sheet.header))}"
        )
    return _require_unique_column(sheet, role, matches)


def _require_unique_column(sheet: Sheet, role: str, indices: Sequence[int]) -> int:
    """Return the first of `indices`, or raise `DataError` if these candidate columns for `role` differ."""
    if any(row.cells[index] != row.cells[indices[0]] for row in sheet.rows for index in indices):
        names = [sheet.header[index] for index in indices]
        if len(set(map(normalise_column_name, names))) > 1:
            correction = f"Choose one in columns.{role}"
        else:
            correction = "Rename all but one"
        raise DataError(f"{sheet.path}: the {role} could be in the column {_format_alternatives(names)}. {correction}.")
    return indices[0]


def _format_alternatives(names: Sequence[str]) -> str:
    return " or ".join(map(repr, names))
