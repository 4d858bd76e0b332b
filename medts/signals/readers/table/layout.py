"""Detect a table's layout from its first lines: the separator, the header and the role of each column."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from medts.errors import DataError
from medts.signals.readers.stored import MAX_CHANNELS
from medts.signals.readers.table.cells import (
    COMMA_AND_SPACE,
    NUMBER,
    contains_value,
    get_cell,
    is_missing,
    is_value,
    split_cells,
)
from medts.signals.readers.table.columns import Column, Role, classify_column
from medts.signals.readers.table.device_header import DeviceHeader, match_device_header
from medts.signals.readers.table.headings import find_header_rows, is_invalid_sample_row
from medts.signals.readers.table.rates import find_stated_rates

HEAD_LINE_COUNT = 200
HEAD_SIZE = 1 << 18
"""The layout is detected from at most `HEAD_LINE_COUNT` lines and this many characters."""

_TYPICAL_ROW_COUNT = 15
_MAX_WIDTH_OF_SHORT_TABLE = 32
_DECIMAL_COMMA_NUMBER = re.compile(r"[-+−]?\d+(,\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_SPACED_DECIMAL_COMMAS = re.compile(
    rf"{_DECIMAL_COMMA_NUMBER.pattern}( +{_DECIMAL_COMMA_NUMBER.pattern})+", re.IGNORECASE
)
_NOT_TWO_INTEGERS = re.compile(r"[-−]0,.*|[-+−]?(0|[1-9]\d*),0\d.*")
_METADATA_LINE = re.compile(r"\s*(#|%|//)|[^\t,;|]*(: |:$|=)")


@dataclass(frozen=True)
class Layout:
    separator: str
    header_line_count: int  # the preamble and the rows of names and units
    has_names: bool
    columns: list[Column]
    stated_rates_hz: tuple[float, ...]
    device_header: DeviceHeader | None = None

    @property
    def time_index(self) -> int | None:
        """The index of the most precise time column. A number in a stated unit comes from the device's own clock."""

        def rank_column(index: int) -> tuple[bool, bool]:
            column = self.columns[index]
            return column.role is Role.TIME and column.scale is not None, bool(column.name)

        time_indices = [index for index, column in enumerate(self.columns) if column.is_time]
        return max(time_indices, key=rank_column, default=None)

    def select_columns(self, role: Role) -> dict[int, Column]:
        return {index: column for index, column in enumerate(self.columns) if column.role is role}


def detect_layout(head_lines: list[str]) -> Layout:
    """Detect the layout of the table that starts with `head_lines`."""
    lines = [unicodedata.normalize("NFKC", line).rstrip("\n").removeprefix("\ufeff") for line in head_lines]
    if device_header := match_device_header(lines):
        return _detect_device_layout(lines, device_header)
    return _detect_generic_layout(lines)


def _detect_device_layout(lines: list[str], header: DeviceHeader) -> Layout:
    device_format, body = header.format, []
    for line in lines[header.line_count :]:
        if device_format.block_start and re.match(device_format.block_start, line, re.IGNORECASE):
            break
        body.append(re.sub(device_format.row_suffix, "", line) if device_format.row_suffix else line)

    separator = device_format.separator or _detect_separator(body)
    if separator == ",":
        cells = [cell for line in body if COMMA_AND_SPACE in line for cell in line.split(COMMA_AND_SPACE)]
        comma_cells = [cell.strip() for cell in cells if re.search(r"\d,\d", cell)]
        if comma_cells and all(map(_DECIMAL_COMMA_NUMBER.fullmatch, comma_cells)):
            separator = COMMA_AND_SPACE
        elif all(line.count(",") <= 1 for line in body) and header.has_single_column():
            separator = "\t"  # There is one column, with a decimal comma.
    rows = [row for line in body if any(row := split_cells(line, separator))]
    if not rows:
        raise DataError(f"it contains no signal: found no rows below its {device_format.name} header")
    columns = header.build_columns(rows, separator)
    rates_hz = header.parse_rates() or find_stated_rates(lines[: header.line_count], separator)
    return Layout(separator, header.line_count, True, columns, rates_hz, header)


def _detect_generic_layout(lines: list[str]) -> Layout:
    separator = _detect_separator(lines)
    if separator == "," and _is_decimal_comma_column(lines):
        separator = "\t"
    rows = [split_cells(line, separator) for line in lines]
    width = _detect_width(rows, is_truncated=sum(map(len, lines)) + len(lines) >= HEAD_SIZE)
    first_data_index = _find_first_data_row(rows, width)
    if _has_r_row_names(rows, first_data_index, width):
        rows[first_data_index - 1].insert(0, "")

    header_indices = find_header_rows(lines[:first_data_index], rows[:first_data_index], width)
    if not header_indices and width > 1 and _is_pandas_header(rows[first_data_index]):
        header_indices = [first_data_index]
        first_data_index += 1
    names = rows[header_indices[0]] if header_indices else []
    units = rows[header_indices[1]] if len(header_indices) > 1 else []
    data_rows = [row for row in rows[first_data_index:] if contains_value(row)]
    cells_by_column = list(zip_longest(*data_rows, [""] * len(names), fillvalue=""))
    columns = [
        classify_column(index, get_cell(names, index) if names else None, get_cell(units, index), cells)
        for index, cells in enumerate(cells_by_column[: max(width, len(names))])
    ]

    header_line_count = header_indices[-1] + 1 if header_indices else first_data_index
    while not header_indices and header_line_count and is_invalid_sample_row(rows[header_line_count - 1], width):
        header_line_count -= 1
    if header_indices and _is_blank_unit_row(rows[header_line_count]):
        header_line_count += 1
    stated_rates_hz = find_stated_rates(lines[:first_data_index], separator)
    return Layout(separator, header_line_count, bool(names), columns, stated_rates_hz)


def _select_body_lines(lines: list[str]) -> list[str]:
    """Return the second half of the non-empty `lines`, which is past any preamble."""
    filled_lines = [line.strip(" ") for line in lines if line.strip()]
    return filled_lines[len(filled_lines) // 2 :]


def _detect_separator(lines: list[str]) -> str:
    """Return the separator in most body lines, or a tab for one column. A comma beside another one is decimal."""
    body = _select_body_lines(lines)
    for separator in "\t;|":
        if 2 * sum(separator in line for line in body) > len(body):
            return separator
    has_commas = 2 * sum("," in line for line in body) > len(body)
    if has_commas and not all(map(_SPACED_DECIMAL_COMMAS.fullmatch, body)):
        return ","
    has_spaced_values = 2 * sum(sum(map(is_value, line.split())) > 1 for line in body) > len(body)
    return " " if has_spaced_values else "\t"


def _is_decimal_comma_column(lines: list[str]) -> bool:
    """Return whether lines such as `12,5` are one column with a decimal comma, and not two columns of integers."""
    body = [line for line in _select_body_lines(lines) if not is_missing(line)]
    if not all(map(_DECIMAL_COMMA_NUMBER.fullmatch, body)):
        return False
    text_lines = [line for line in map(str.strip, lines) if not NUMBER.fullmatch(line) and not is_missing(line)]
    heading = text_lines[-1] if text_lines and not _METADATA_LINE.match(text_lines[-1]) else None
    if heading is not None and "," in heading and not find_stated_rates([heading], ","):
        return False
    if any(map(_NOT_TWO_INTEGERS.fullmatch, body)):
        return True
    integer_parts = [int(re.sub(r"\D.*", "", line.lstrip("-+−"))) for line in body]
    increment_count = sum(current == previous + 1 for previous, current in pairwise(integer_parts))
    starts_with_counter = increment_count >= max(4, len(body) / 2)
    return heading is not None and "," not in heading and not starts_with_counter


def _detect_width(rows: list[list[str]], is_truncated: bool) -> int:
    """Return the most common cell count of the data rows. `is_truncated` is whether `rows` reach `HEAD_SIZE`."""
    widths = Counter(len(row) for row in rows if contains_value(row))
    if not widths:
        raise DataError("it contains no signal: found no rows of numbers")
    width = widths.most_common(1)[0][0]
    if width > max(_MAX_WIDTH_OF_SHORT_TABLE, len(rows)) and (not is_truncated or width > MAX_CHANNELS):
        raise DataError(f"it has {width:,} columns; expected a row for each sample, so save it transposed")
    return width


def _find_first_data_row(rows: list[list[str]], width: int) -> int:
    """Return the index of the first row without text in the numeric columns. A preamble may also contain numbers."""
    candidates = [index for index, row in enumerate(rows) if len(row) == width and contains_value(row)]
    typical_rows = [rows[index] for index in candidates[-_TYPICAL_ROW_COUNT:]]
    numeric_columns = [
        column for column in range(width) if 2 * sum(is_value(row[column]) for row in typical_rows) > len(typical_rows)
    ]
    for index in candidates:
        if all(is_value(rows[index][column]) or is_missing(rows[index][column]) for column in numeric_columns):
            return index
    return candidates[0]


def _has_r_row_names(rows: list[list[str]], first_data_index: int, width: int) -> bool:
    """Return whether the first column numbers the rows from 1 and has no heading, as R's `write.table` saves it."""
    first_cells = [row[:1] for row in rows[first_data_index : first_data_index + 2]]
    return first_data_index > 0 and len(rows[first_data_index - 1]) == width - 1 > 0 and first_cells == [["1"], ["2"]]


def _is_blank_unit_row(row: list[str]) -> bool:
    """Return whether `row`, below the names, has a dash for each unit. In one column, that is an invalid sample."""
    return len(row) > 1 and "-" in row and set(row) <= {"", "-"}


def _is_pandas_header(row: list[str]) -> bool:
    """Return whether `row` is the header that pandas gives an array: 0, 1, 2 and so on, perhaps after a blank."""
    numbers = row if row[0] else row[1:]
    return numbers == [str(number) for number in range(len(numbers))]
