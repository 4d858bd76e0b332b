"""Classify a table's columns by their headings and their first cells."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from medts.errors import DataError
from medts.signals.channel_types import ChannelType
from medts.signals.channels import MILLIVOLTS, UNCALIBRATED, canonicalise_channel, is_ecg, is_electrode
from medts.signals.readers.stored import make_placeholder_name
from medts.signals.readers.table.cells import CLOCK_TIME, NUMBER, is_missing, parse_decimal
from medts.signals.units import SECONDS_PER_UNIT, standardise_unit

EPOCH_RANGE_S = (9e8, 4.2e9)
"""The Unix times, from 1998 to 2103, whose magnitude identifies their unit."""

_DIMENSIONLESS_UNITS = ("", "-", "a.u.", "adu", "lsb", "counts")  # The first two are written in brackets.
_UNIT_SUFFIX = re.compile(
    r"(.*?)(?:\(([^()]*)\)|\[([^][]*)\]|[_ /](?:in )?([muµμn]V|(?:milli|micro)?volts?))", re.IGNORECASE
)
_GROUPED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_THREE_DIGIT_NUMBER = re.compile(r"-?\d{3}(?!\d).*")

# These patterns apply to the result of `normalise_heading`.
_COUNTER_HEADING = re.compile(
    r"unnamed0|n|no|idx|index|row|nseq|counter|samples?(no|nr|number|index|interval|counter)?"
)
_IDENTIFIER_HEADING = re.compile(
    r"(subject|patient|participant|record|recording|file|ecg|eeg|study|exam)(id|name|no)|"
    r"id|subject|patient|participant|record|recording|file|name|age|sex"
)
_METADATA_HEADING = re.compile(
    r"label|class|target|diagnosis|annotations?|events?|markers?|comments?|notes?|fs|sfreq|sampl(e|ing)rate(hz)?"
)
_TIME_HEADING = re.compile(
    r"(?:elapsed)?(?:(?:t|[a-z]*time(?:stamp)?|elapsed|zeit|temps|tiempo)(?:in)?)?"
    rf"(?P<unit>{'|'.join(SECONDS_PER_UNIT)})?"
)


class Role(Enum):
    CHANNEL = auto()
    TIME = auto()  # a number of seconds, milliseconds or the like
    CLOCK_TIME = auto()  # such as 12:30:01.004, with or without a date
    COUNTER = auto()  # by its heading; `detect_counter` finds other counters by their values
    IDENTIFIER = auto()  # of a subject or a recording
    IGNORED = auto()


@dataclass(frozen=True)
class Column:
    role: Role
    name: str = ""
    unit: str = UNCALIBRATED  # as in a `Recording`
    scale: float | None = None  # converts a channel to `unit`, or a time to seconds; None if no unit is stated
    must_be_constant: bool = False  # A second subject or lead name would start another signal.
    declared_type: ChannelType | None = None

    @property
    def is_time(self) -> bool:
        return self.role in (Role.TIME, Role.CLOCK_TIME)

    def describe(self, index: int) -> str:
        """Name the column at `index` in a message. An unrecognised heading is omitted: it may be a person's name."""
        if self.name and (self.role is not Role.CHANNEL or is_known_channel(self.name)):
            return f"column {self.name}"
        return f"column {index + 1}"


def classify_column(index: int, heading: str | None, unit: str, first_cells: Sequence[str]) -> Column:
    """Determine the role, name and unit of the column at `index`.

    Parameters
    ----------
    heading
        The column's cell in the row of names, or None if the table has no such row.
    unit
        The column's cell in the row of units, or an empty string.
    first_cells
        The column's cells in the first data rows.
    """
    cells = [cell for cell in first_cells if not is_missing(cell)]
    if cells and all(map(CLOCK_TIME.fullmatch, cells)):
        return Column(Role.CLOCK_TIME, "time", scale=1.0)

    name, unit = " ".join((heading or "").lstrip("#").split()), unit.strip("()[]")
    key = normalise_heading(name)
    has_numbers = any(map(NUMBER.fullmatch, cells))
    if _IDENTIFIER_HEADING.fullmatch(key):
        numbers_the_rows = len(set(cells)) == len(cells)
        return Column(Role.IDENTIFIER, name, must_be_constant=not numbers_the_rows)
    if key in ("lead", "channel") and cells and not has_numbers:
        return Column(Role.IGNORED, name, must_be_constant=True)
    if key and (match := _TIME_HEADING.fullmatch(key)):
        return Column(Role.TIME, name, scale=SECONDS_PER_UNIT.get(match["unit"] or unit.casefold()))
    is_empty_channel = name and not cells
    if _METADATA_HEADING.fullmatch(key) or not (has_numbers or is_empty_channel):
        return Column(Role.IGNORED)
    if _COUNTER_HEADING.fullmatch(key) or (heading is not None and not key and index == 0):
        return Column(Role.COUNTER)

    name, unit = _split_unit_suffix(name, unit)
    column = Column(Role.CHANNEL, name or make_placeholder_name(index), *standardise_unit(unit))
    if column.unit != MILLIVOLTS and _is_epoch_series(cells):
        return Column(Role.TIME)
    _reject_thousands_separators(column.describe(index), cells)
    return column


def normalise_heading(heading: str) -> str:
    """Reduce `heading` to its letters and digits, in lower case."""
    if heading.casefold() in ("times", "timestamps"):  # Otherwise the plural would equal `time_s`.
        return "time"
    return "".join(filter(str.isalnum, heading.casefold()))


def is_known_channel(name: str) -> bool:
    """Return whether `name` is an ECG lead, an electrode or a placeholder."""
    return is_ecg(name, UNCALIBRATED) or is_electrode(name)


def is_time_heading(heading: str) -> bool:
    key = normalise_heading(heading)
    return bool(key and _TIME_HEADING.fullmatch(key))


def is_known_heading(heading: str) -> bool:
    """Return whether `heading` is a time, a known channel or a name with a unit, and not a title that mentions one."""
    name, unit = _split_unit_suffix(heading.lstrip("# "), "")
    if unit or is_time_heading(name):
        return True
    return is_known_channel(name) and not name.isdigit() and len(canonicalise_channel(name).split()) <= 2


def is_unit(cell: str) -> bool:
    """Return whether `cell`, without its brackets, is a physical unit or marks a dimensionless value."""
    unit = cell.strip("()[]")
    return standardise_unit(unit)[0] != UNCALIBRATED or unit.casefold() in (*SECONDS_PER_UNIT, *_DIMENSIONLESS_UNITS)


def infer_epoch_unit(timestamp: float) -> float | None:
    """Return the unit in seconds (1, 1e-3, 1e-6 or 1e-9) in which `timestamp` is a recent Unix time, or None."""
    earliest_s, latest_s = EPOCH_RANGE_S
    return next((unit_s for unit_s in (1.0, 1e-3, 1e-6, 1e-9) if earliest_s <= timestamp * unit_s <= latest_s), None)


def _is_epoch_series(cells: list[str]) -> bool:
    """Return whether `cells` are Unix times in ascending order."""
    with suppress(ValueError):
        if cells and infer_epoch_unit(parse_decimal(cells[0])):
            timestamps = list(map(parse_decimal, cells))
            return timestamps == sorted(timestamps)
    return False


def _split_unit_suffix(name: str, default_unit: str) -> tuple[str, str]:
    """Split a heading such as `II (mV)` into name and unit. Without a known unit, return `name` and `default_unit`."""
    if match := _UNIT_SUFFIX.fullmatch(name):
        unit = match[2] or match[3] or match[4] or ""
        if standardise_unit(unit)[0] != UNCALIBRATED:
            return match[1].rstrip(), unit
    if standardise_unit(name)[0] == MILLIVOLTS and name.upper() != "V":  # A bare V is a chest lead.
        return "", name
    return name, default_unit


def _reject_thousands_separators(column_description: str, cells: list[str]) -> None:
    """Raise `DataError` for `1,234` or `1.234` beside three-digit integers, where the mark probably groups digits."""
    for mark, mark_name in (",", "comma"), (".", "point"):
        marked_cells = [cell for cell in cells if mark in cell]
        unmarked_cells = (cell for cell in cells if mark not in cell)
        if (
            marked_cells
            and all(map(_GROUPED_THOUSANDS.fullmatch, marked_cells))
            and any(map(_THREE_DIGIT_NUMBER.fullmatch, unmarked_cells))
        ):
            raise DataError(
                f"in {column_description}, a {mark_name} may group thousands or mark decimals; "
                "save the table without thousands separators"
            )
