"""Read a CSV, TSV or workbook table as text cells, with the row numbers that a spreadsheet displays."""

import csv
import io
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, is_zipfile

import chardet
import fastexcel

from medts.errors import DataError
from medts.extent import check_extent, check_zipped_workbook
from medts.options import format_unknown_name

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = ",;\t|"
HEADER_SEARCH_ROWS = 50
EXCLUDED_ENCODINGS = ("cp1250", "cp1257", "cp1258")
"""A few labels are too little text to distinguish these from Windows-1252, which is far more common."""

_READ_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    UnicodeError,
    csv.Error,
    zlib.error,
    BadZipFile,
    fastexcel.FastExcelError,
)
_ANSI_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")

Grid = list[list[str]]


class Row(NamedTuple):
    number: int  # 1-based, as a spreadsheet displays it
    cells: list[str]  # one per header column
    overflows: bool  # It has values beyond the last header column, so its cells may be misaligned.


class _HeaderMatch(NamedTuple):
    row_index: int
    column_count: int  # the number of expected column names in the row


@dataclass(frozen=True)
class Sheet:
    """A table's header and the rows below it."""

    path: Path
    header: list[str]
    header_row_number: int
    raw_rows: Grid
    guessed_encoding: str | None  # None if it is Unicode or was specified. Otherwise non-ASCII text may be wrong.

    @cached_property
    def rows(self) -> list[Row]:
        """The normalised rows, excluding empty rows and repeated headers."""
        numbered_rows = enumerate(self.raw_rows, self.header_row_number + 1)
        rows = (_make_row(number, cells, len(self.header)) for number, cells in numbered_rows if any(cells))
        return [row for row in rows if row.overflows or (any(row.cells) and row.cells != self.header)]

    def find_columns(self, column_names: Collection[str]) -> list[int]:
        """Return the indices of the columns whose normalised header is in `column_names`."""
        column_keys = {normalise_column_name(name) for name in column_names}
        return [index for index, name in enumerate(self.header) if normalise_column_name(name) in column_keys]


def normalise_text(text: str) -> str:
    """Return `text` in NFKC form and case-folded, without invisible characters or redundant whitespace."""
    return _normalise_cell(unicodedata.normalize("NFKC", text)).casefold()


def normalise_column_name(name: str) -> str:
    """Return the case-folded letters and digits of `name`, so that `Subject ID`, `subject_id` and `subjectId` match."""
    return "".join(filter(str.isalnum, normalise_text(name)))


def read_sheet(
    path: Path, column_names: Sequence[str], worksheet: str | None = None, encoding: str | None = None
) -> Sheet:
    """Read the table at `path`. Its header is the row with the most `column_names`; rows above it are ignored.

    `worksheet` applies to workbooks and `encoding` to text files. Each is detected if it is None.
    """
    column_keys = {normalise_column_name(name) for name in column_names}
    guessed_encoding = None
    try:
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            grid = _read_workbook(path, column_keys, worksheet)
        else:
            content = path.read_bytes()
            if not encoding:
                encoding = _detect_encoding(content)
                guessed_encoding = None if encoding.lower().startswith("utf") else encoding
            grid = _parse_delimited_text(content.decode(encoding), column_keys)
        header_index = _require_header(grid, column_keys, column_names)
        check_extent(len(grid), len(grid[header_index]))
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except _READ_ERRORS as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"{path}: cannot be read as a sheet ({reason}). Save it as CSV in UTF-8, or as XLSX.") from None
    header = [_normalise_cell(name) for name in grid[header_index]]
    return Sheet(path, header, header_index + 1, grid[header_index + 1 :], guessed_encoding)


def _require_header(grid: Grid, column_keys: set[str], column_names: Sequence[str]) -> int:
    """Return the index of the header row in `grid`. Raise `DataError` if there is none."""
    if not any(map(any, grid)):
        raise DataError("the sheet is empty.")
    header_match = _find_header(grid, column_keys)
    if header_match.column_count == 0:  # The message quotes no cell: without a header, the first row is patient data.
        raise DataError(f"found no header. Expected a row of column names such as {', '.join(column_names[:3])}.")
    return header_match.row_index


def _find_header(grid: Grid, column_keys: set[str]) -> _HeaderMatch:
    """Find the first row of `grid` that contains the most `column_keys`."""
    match_counts = [
        len(column_keys.intersection(map(normalise_column_name, cells))) for cells in grid[:HEADER_SEARCH_ROWS]
    ]
    if not match_counts:
        return _HeaderMatch(row_index=0, column_count=0)
    max_count = max(match_counts)
    return _HeaderMatch(match_counts.index(max_count), max_count)


def _make_row(row_number: int, raw_cells: list[str], column_count: int) -> Row:
    """Normalise `raw_cells`, and pad or truncate them to `column_count`."""
    cells = list(map(_normalise_cell, raw_cells))
    cells += [""] * (column_count - len(cells))
    return Row(row_number, cells[:column_count], overflows=any(cells[column_count:]))


def _normalise_cell(cell: str) -> str:
    """Remove redundant whitespace, ANSI colour codes and invisible characters from `cell`."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _ANSI_COLOUR_CODE.sub("", cell))
        cell = "".join(character for character in cell if character.isprintable() or character.isspace())
    return " ".join(cell.split())


def _read_workbook(path: Path, column_keys: set[str], worksheet: str | None) -> Grid:
    """Read `worksheet`, or else the visible worksheet whose header contains the most `column_keys`."""
    if is_zipfile(path):
        check_zipped_workbook(path)
    workbook = fastexcel.read_excel(path)
    if worksheet is not None and worksheet not in workbook.sheet_names:
        raise DataError(format_unknown_name("worksheet", worksheet, workbook.sheet_names))
    worksheet_names = workbook.sheet_names if worksheet is None else [worksheet]
    grids = {}
    for name in worksheet_names:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if sheet.visible == "visible" or name == worksheet:
            check_extent(sheet.total_height, sheet.width)  # The check above misses XLSX cells without addresses.
            grids[name] = [[cell or "" for cell in cells] for cells in sheet.to_polars().rows()]
    if not grids:
        return []
    match_counts = {name: _find_header(grid, column_keys).column_count for name, grid in grids.items()}
    candidates = [name for name, count in match_counts.items() if count > 1]
    if len(candidates) > 1:
        raise DataError(
            f"the worksheets {', '.join(map(repr, candidates))} each have a matching header. Set `worksheet`."
        )
    return grids[max(match_counts, key=match_counts.__getitem__)]


def _detect_encoding(content: bytes) -> str:
    detection = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=EXCLUDED_ENCODINGS,
        prefer_superset=True,
        max_bytes=len(content) + 1,
    )
    return detection["encoding"] or "utf-8"


def _parse_delimited_text(text: str, column_keys: set[str]) -> Grid:
    """Split `text` at the separator that yields the most `column_keys` in a header, or in a tie the most cells."""
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="").readlines()

    def score_separator(separator: str) -> tuple[int, int]:
        first_rows = list(csv.reader(lines[:HEADER_SEARCH_ROWS], delimiter=separator, skipinitialspace=True))
        return _find_header(first_rows, column_keys).column_count, sum(map(len, first_rows))

    return list(_parse_rows(lines, max(SEPARATORS, key=score_separator)))


def _parse_rows(lines: list[str], separator: str) -> Iterator[list[str]]:
    """Yield the cells of each row. Accept an unbalanced quote within a line, but not one that spans several `lines`."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start_line_index = 0
    for row_number, cells in enumerate(reader, start=1):
        if reader.line_num > start_line_index + 1:
            try:
                next(csv.reader(lines[start_line_index : reader.line_num], reader.dialect, strict=True))
            except csv.Error:
                raise DataError(f'row {row_number} opens a quote (") that it does not close.') from None
        start_line_index = reader.line_num
        yield cells
