"""Read a table's data rows in batches of bounded size, and parse their cells."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TextIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from medts.errors import DataError
from medts.signals.readers.table.cells import COMMA_AND_SPACE, MISSING_VALUES
from medts.signals.readers.table.columns import Column, Role
from medts.signals.readers.table.layout import HEAD_LINE_COUNT, HEAD_SIZE, Layout

BATCH_CELL_COUNT = 1 << 20

_EMPTY_OR_COMMENT = r'^[\s\x1a,;|]*$|^""([,;|\t]"")+\s*$|^\s*#([^A-Z]|.[a-z])'
"""Excludes a spreadsheet's `#N/A`, and the lone `""` with which pandas writes a missing sample."""
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_HOURS_MINUTES_SECONDS = r"(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)"


class Batch(NamedTuple):
    """Consecutive data rows. `values` is by column index, and has NaN for missing cells."""

    line_numbers: NDArray[np.int64]
    values: dict[int, NDArray[np.float64]]


class LineReader:
    """The lines of a text file, with a look-ahead for layout detection."""

    def __init__(self, file: TextIO) -> None:
        self.line_number = 1  # of the next line
        self._file = file
        self._buffer: deque[str] = deque()

    def peek_head(self) -> list[str]:
        """Return the next lines, up to `HEAD_LINE_COUNT` and `HEAD_SIZE`, without consuming them."""
        size = sum(map(len, self._buffer))
        while len(self._buffer) < HEAD_LINE_COUNT and size < HEAD_SIZE and (line := self._file.readline(HEAD_SIZE)):
            self._buffer.append(line)
            size += len(line)
        return list(self._buffer)

    def read_lines(self, max_count: int, stop_pattern: re.Pattern[str] | None = None) -> list[str]:
        """Consume up to `max_count` lines, stopping before one that matches `stop_pattern`."""
        lines: list[str] = []
        while len(lines) < max_count and (self._buffer or stop_pattern):
            line = self._buffer.popleft() if self._buffer else self._file.readline()
            if not line:
                break
            if stop_pattern and stop_pattern.match(line):
                self._buffer.appendleft(line)
                break
            lines.append(line)
        if not stop_pattern:
            lines += islice(self._file, max_count - len(lines))
        self.line_number += len(lines)
        return lines


def read_batches(reader: LineReader, layout: Layout) -> Iterator[Batch]:
    """Yield the channels, counters and time of the data rows, up to the end of the file or the next block's header.

    `reader` is at the first line of the header that `layout` describes. No batch is empty.
    """
    device_format = layout.device_header.format if layout.device_header else None
    row_suffix = device_format.row_suffix if device_format else None
    block_start = re.compile(device_format.block_start, re.I) if device_format and device_format.block_start else None
    parsed_columns = layout.select_columns(Role.CHANNEL) | layout.select_columns(Role.COUNTER)
    if (time_index := layout.time_index) is not None:
        parsed_columns[time_index] = layout.columns[time_index]
    seen_values = {index: set[str]() for index, column in enumerate(layout.columns) if column.must_be_constant}

    reader.read_lines(layout.header_line_count)
    while texts := reader.read_lines(BATCH_CELL_COUNT // len(layout.columns), block_start):
        lines = pl.DataFrame({"text": texts}).with_row_index("line", reader.line_number - len(texts))
        if row_suffix:
            lines = lines.with_columns(pl.col("text").str.replace(row_suffix, ""))
        rows = _split_lines(lines.filter(~pl.col("text").str.contains(_EMPTY_OR_COMMENT)), layout.separator)
        _check_cell_counts(rows, layout)
        _check_constant_columns(rows, layout, seen_values)
        if rows.height:
            yield Batch(rows["line"].to_numpy().astype(np.int64), _parse_columns(rows, parsed_columns))


def _split_lines(lines: pl.DataFrame, separator: str) -> pl.DataFrame:
    """Replace the `text` column of `lines` with `cells`, a list of strings that keep their quotes and padding."""
    text = pl.col("text").str.strip_chars_end("\n")
    if separator == " ":
        cells = text.str.extract_all(r"\S+")
    elif separator != COMMA_AND_SPACE and lines["text"].str.contains('"', literal=True).any():
        terminated_cell = rf' *"(?:[^"]|"")*" *[{separator}]|[^{separator}]*[{separator}]'
        cells = (text + separator).str.extract_all(terminated_cell)
        cells = cells.list.eval(pl.element().str.strip_suffix(separator))
    else:
        cells = text.str.split(separator)
    return lines.select("line", cells=cells)


def _check_cell_counts(rows: pl.DataFrame, layout: Layout) -> None:
    """Raise `DataError` for a row that ends before the last parsed column, or has content past the last column."""
    width, cells = len(layout.columns), pl.col("cells")
    min_width = 1 + max(
        index for index, column in enumerate(layout.columns) if column.role is Role.CHANNEL or column.is_time
    )
    has_extra_content = cells.list.slice(width).list.join("").str.contains(r'[^\s"]')
    invalid_rows = rows.filter(cells.list.len() != width).filter((cells.list.len() < min_width) | has_extra_content)
    if invalid_rows.height:
        line_number, row = invalid_rows.row(0)
        raise DataError(f"line {line_number} does not fit the table: expected {width} cells, found {len(row)}")


def _check_constant_columns(rows: pl.DataFrame, layout: Layout, seen_values: dict[int, set[str]]) -> None:
    """Add the cells of `rows` to `seen_values`, by column index, and raise `DataError` if a column has two values."""
    for index, values in seen_values.items():
        values.update(rows["cells"].list.get(index, null_on_oob=True).drop_nulls().str.strip_chars().unique())
        if len(values - {""}) > 1:
            raise DataError(
                f"its column {layout.columns[index].name} has several values; "
                "expected one recording in a file, with a column for each channel"
            )


def _parse_columns(rows: pl.DataFrame, columns: dict[int, Column]) -> dict[int, NDArray[np.float64]]:
    """Parse `columns` to float64. Only a column that a direct cast rejects takes the slower, tolerant path."""
    cell_table = rows.select(pl.col("cells").list.get(index, null_on_oob=True).alias(str(index)) for index in columns)
    number_table = cell_table.cast(pl.Float64, strict=False)
    values = {}
    for (index, column), cells, numbers in zip(columns.items(), cell_table, number_table, strict=True):
        if numbers.has_nulls():
            numbers = _parse_formatted_cells(cells, index, column, rows["line"])
        values[index] = numbers.to_numpy()
    return values


def _parse_formatted_cells(cells: pl.Series, index: int, column: Column, line_numbers: pl.Series) -> pl.Series:
    """Parse cells with padding, quotes, decimal commas, missing values or clock times.

    The error omits the cell, which may be a patient's name. A counter with thousands separators is only missing.
    """
    cells = cells.str.strip_chars(" \t\n\xa0\"'").str.replace_many([",", "−"], [".", "-"])
    numbers = _parse_clock_times(cells) if column.role is Role.CLOCK_TIME else cells.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        is_invalid = numbers.is_null() & ~cells.str.to_lowercase().is_in(MISSING_VALUES)
        if column.role is Role.COUNTER:
            is_invalid &= ~cells.str.contains(r"^\d")
        if is_invalid.any():
            raise DataError(
                f"line {line_numbers.filter(is_invalid)[0]}, {column.describe(index)}: "
                "expected a number, such as 1234.5, or an empty cell"
            )
    return numbers


def _parse_clock_times(cells: pl.Series) -> pl.Series:
    """Convert clock times to seconds. A date is used only in ISO 8601 form, where day and month are unambiguous."""
    if cells.str.contains(_ISO_DATE).any():
        with suppress(pl.exceptions.ComputeError):
            return cells.str.to_uppercase().str.to_datetime(time_zone="UTC", strict=False).dt.epoch("us") / 1e6
    parts = cells.str.extract_groups(_HOURS_MINUTES_SECONDS).struct.unnest()
    hours, minutes, seconds = parts.cast(pl.Float64, strict=False)
    return hours.fill_null(0) * 3600 + minutes * 60 + seconds
