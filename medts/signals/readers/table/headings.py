"""Distinguish the rows of names and units from the preamble above them and from invalid data rows below them."""

import re

from medts.signals.readers.table.cells import contains_value, is_missing, is_value
from medts.signals.readers.table.columns import is_known_heading, is_time_heading, is_unit
from medts.signals.readers.table.rates import find_stated_rates

_KEY_AND_VALUE = re.compile(r"[^\t,;|(\[]*(: |:$|=)")
_PERSONAL_KEY = re.compile(r"[#% ]*((patient|subject|first|last|full)[ _]?)?name:?|.*(birth|\bdob\b).*", re.IGNORECASE)
_COMMENT = re.compile(r"\s*(#|%|//)")
_CORRUPT_SAMPLE = re.compile(r"#[A-Z/0]+[!?]$|[-+−~<>≈(]*\d|.*\d[.,]\d")


def find_header_rows(lines: list[str], rows: list[list[str]], width: int) -> list[int]:
    """Return the indices of the row of names and, if there is one, the row of units. Empty if there are no names.

    `lines` and their cells, `rows`, are those above the first valid data row. Any text below the returned rows is
    parsed as data, so it is reported and not skipped.
    """
    candidates: list[int] = []
    for index, row in enumerate(rows):
        if len(row) < width or not _is_heading_row(row):
            continue
        if not _is_metadata(lines[index], row):
            candidates.append(index)
        elif not any(_has_known_heading(rows[candidate]) for candidate in candidates[-2:]):
            candidates.clear()  # The preamble continues, so the rows above were part of it.

    known_indices = [index for index in candidates if _has_known_heading(rows[index])]
    if known_indices and _precedes_invalid_rows(rows[known_indices[-1]], rows[candidates[-1]]):
        candidates = [index for index in candidates if index <= known_indices[-1]]
    if len(candidates) < 2:
        return [index for index in candidates if not is_invalid_sample_row(rows[index], width)]

    upper_index, lower_index = candidates[-2:]
    if _is_unit_row(rows[lower_index], names=rows[upper_index]):
        return [upper_index, lower_index]
    # In one column, a title above an unknown name looks like a name above an invalid sample.
    is_ambiguous = width == 1 and lower_index == upper_index + 1 and lower_index not in known_indices
    if is_ambiguous and not _COMMENT.match(lines[upper_index]):
        return [upper_index]
    return [lower_index]


def is_invalid_sample_row(row: list[str], width: int) -> bool:
    """Return whether `row`, above the first valid row of a table without names, is a sample and not a preamble."""
    if len(row) != width or not any(row):
        return False
    if all(map(is_missing, row)):
        return True
    if width > 1:
        return is_value(row[0])
    return bool(_CORRUPT_SAMPLE.match(row[0])) and not is_known_heading(row[0]) and not _is_metadata(row[0], row)


def _is_heading_row(row: list[str]) -> bool:
    """Return whether `row` may be names. Channels may be numbered, as in `time,1,2`."""
    has_text = any(not is_missing(cell) and not is_value(cell) for cell in row)
    return has_text and not is_value(row[0]) and all(cell.isdigit() for cell in row if is_value(cell))


def _has_known_heading(row: list[str]) -> bool:
    return any(map(is_known_heading, row))


def _is_metadata(line: str, row: list[str]) -> bool:
    """Return whether `line` is a key and a value, such as a sampling rate or a patient's name."""
    cells = [cell for cell in row if cell]
    is_single_cell = len(cells) == 1
    if is_single_cell:
        cells = re.split(r"[,;|]", cells[0], maxsplit=1)
    if _has_known_heading(cells[:1] if is_single_cell else cells):
        return is_value(cells[-1]) and bool(find_stated_rates([line], ","))
    if len(cells) == 2 and (is_single_cell or _PERSONAL_KEY.fullmatch(cells[0])):
        return True
    return bool(_KEY_AND_VALUE.match(line) or find_stated_rates([line], ","))


def _precedes_invalid_rows(known_row: list[str], last_row: list[str]) -> bool:
    """Return whether `last_row`, which has no known heading, is data below `known_row` and not names or units."""
    if _is_unit_row(last_row, names=known_row):
        return False
    cells = [cell for cell in known_row if cell]
    is_group_row = len(set(cells)) < len(known_row) or not all(map(is_known_heading, cells))
    return not is_group_row or any(map(is_time_heading, cells)) or contains_value(last_row)


def _is_unit_row(row: list[str], names: list[str]) -> bool:
    units = [cell for cell in row if not is_missing(cell)]
    return any(map(is_unit, units)) and sum(map(bool, names)) >= len(units)
