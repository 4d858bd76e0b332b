"""The syntax of a cell: numbers, clock times and missing values."""

import csv
import re

from medts.errors import DataError

MISSING_VALUES = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "?")
"""The spellings of an invalid sample, in lower case."""

NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf", re.IGNORECASE)
_DATE = r"\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d+ days?,?"
CLOCK_TIME = re.compile(
    rf"\[?(({_DATE})[T ])?\d+:\d\d(:\d\d)?([.,]\d+)?(Z|[-+]\d\d:?\d\d| ({_DATE}))?\]?", re.IGNORECASE
)

COMMA_AND_SPACE = ", "
"""A separator that, unlike a bare comma, allows unquoted decimal commas."""


def split_cells(line: str, separator: str) -> list[str]:
    """Split `line` into unquoted, stripped cells. A `separator` of one space stands for any run of whitespace."""
    if separator == " ":
        return [cell.strip('"') for cell in line.lstrip("#").split()]
    if separator == COMMA_AND_SPACE:
        line, separator = line.replace(COMMA_AND_SPACE, "\t"), "\t"
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        raise DataError(f"it is not a table: a cell is longer than {csv.field_size_limit():,} characters") from None
    return [cell.strip().strip("'") for cell in cells]


def get_cell(row: list[str], index: int) -> str:
    """Return the cell at `index`, or an empty string if `row` is shorter."""
    return row[index] if index < len(row) else ""


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_VALUES


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number or a clock time."""
    return bool(NUMBER.fullmatch(cell) or CLOCK_TIME.fullmatch(cell))


def contains_value(row: list[str]) -> bool:
    return any(map(is_value, row))


def parse_decimal(text: str) -> float:
    """Parse a number with a decimal point or a decimal comma."""
    return float(text.replace(",", ".").replace("−", "-"))
