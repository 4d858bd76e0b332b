"""A table of waves: a row for each P, QRS or T wave, with its recording and its times."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from medts.datasets.own.columns import DEFAULT_HEADERS, TIME_UNITS, Line, Table, open_sheet, read_table
from medts.datasets.own.files import Files
from medts.datasets.own.options import FolderOptions, TimeUnit
from medts.datasets.own.rows import OVERFLOW_MESSAGE, pair_rows
from medts.datasets.own.subjects import unify_subject_spellings
from medts.datasets.source import Catalogue, Entry, ValidationIssue
from medts.errors import DataError
from medts.schemas import ANNOTATED
from medts.sheets import normalise_column_name, normalise_text
from medts.signals.annotations import find_annotated_intervals
from medts.signals.channels import canonicalise_channel
from medts.signals.waves import Wave

MARKS = ("onset", "peak", "offset")
ROLES = ("file", "subject", "channel", "wave", *MARKS)
_WAVES = {"p": "P", "qrs": "QRS", "r": "QRS", "t": "T", "u": "U", ANNOTATED: ANNOTATED}
_MISSING_VALUES = {"", "-", "na", "n/a", "nan", "none", "null"}
_GROUPED_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def is_wave_table(path: Path, options: FolderOptions) -> bool:
    """Return whether the sheet at `path`, read with `options`, is a wave table and not a label sheet."""
    sheet = open_sheet(path, (*ROLES, "label"), options)
    if not (options.columns.onset or sheet.find_columns([name for mark in MARKS for name in DEFAULT_HEADERS[mark]])):
        return False
    return bool(sheet.find_columns(["wave"])) or any(
        _parse_wave_name(cell) == "QRS" for row in sheet.rows for cell in row.cells
    )


class WaveTable:
    """The rows of a wave table, matched to recordings."""

    def __init__(self, path: Path, files: Files, options: FolderOptions) -> None:
        self._table = read_table(path, ROLES, [("file",), ("wave",), ("onset",), ("offset",)], options)
        self._units = {
            mark: _resolve_time_unit(self._table, mark, options) for mark in MARKS if mark in self._table.headers
        }
        self._decimal_separator = _detect_decimal_separator(
            line.cells[mark] for line in self._table.lines for mark in MARKS
        )
        pairing = pair_rows(self._table, files, options.subject_pattern)
        self._lines = pairing.lines
        entries = [Entry(record, subject, record) for record, subject in pairing.subjects.items()]
        issues = [*pairing.findings, *(issue for record in self._lines for issue in self._validate_rows(record))]
        self.catalogue = unify_subject_spellings(Catalogue(entries, issues))

    def read_record_waves(self, record: str, rate_hz: float) -> list[Wave]:
        """Return the waves and annotated intervals of `record`, converting samples to seconds at `rate_hz`.

        If the table lists no annotated interval, the intervals are inferred from the waves.
        """
        waves_by_lead = defaultdict(list)
        for wave in dict.fromkeys(self._parse_wave(line, rate_hz) for line in self._lines[record]):
            if wave.marks_s:
                waves_by_lead[wave.channel].append(wave)
        waves = [wave for lead_waves in waves_by_lead.values() for wave in lead_waves]
        if all(wave.wave != ANNOTATED for wave in waves):
            for lead, lead_waves in waves_by_lead.items():
                waves += find_annotated_intervals(sorted(lead_waves, key=lambda wave: wave.marks_s), lead)
        return [wave for wave in waves if wave.wave != "U"]

    def _validate_rows(self, record: str) -> Iterator[ValidationIssue]:
        """Yield the issues of `record`. An unparsable wave excludes it, since it would be labelled as background."""
        lines_by_wave = defaultdict(list)
        lines_by_error = defaultdict(list)
        for line in self._lines[record]:
            try:
                lines_by_wave[self._parse_wave(line, rate_hz=1)].append(line)
            except DataError as error:
                lines_by_error[str(error)].append(line)
        for message, lines in list(lines_by_error.items())[:5]:
            yield ValidationIssue("wave", f"{self._table.format_location(lines)}: {message}", record)
        if empty_lines := [line for wave, lines in lines_by_wave.items() if not wave.marks_s for line in lines]:
            yield ValidationIssue(
                "wave",
                f"{self._table.format_location(empty_lines)}: no times, so taken as an absent wave",
                record,
                "noted",
            )
        if duplicate_lines := [line for wave, lines in lines_by_wave.items() if wave.marks_s for line in lines[1:]]:
            yield ValidationIssue(
                "repeated row",
                f"{self._table.format_location(duplicate_lines)}: the same as an earlier row",
                record,
                "noted",
            )

    def _parse_wave(self, line: Line, rate_hz: float) -> Wave:
        if line.overflows:
            raise DataError(OVERFLOW_MESSAGE)
        if not (name := _parse_wave_name(line.cells["wave"])):
            raise DataError(f"expected the wave P, QRS, T, U or {ANNOTATED}, found {line.cells['wave']!r}")
        units_per_second = {"s": 1, "ms": 1000, "samples": rate_hz}
        times = {
            mark: _parse_time(line.cells[mark], mark, unit, self._decimal_separator) / units_per_second[unit]
            for mark, unit in self._units.items()
            if normalise_text(line.cells[mark]) not in _MISSING_VALUES
        }
        if name == ANNOTATED and not times.get("onset", math.inf) < times.get("offset", 0):
            raise DataError(f"expected an {ANNOTATED} interval to have an onset and a later offset")
        return Wave(canonicalise_channel(normalise_text(line.cells["channel"])) or None, name, *map(times.get, MARKS))


def _parse_wave_name(cell: str) -> str | None:
    return _WAVES.get(re.sub("(wave|complex)$", "", normalise_column_name(cell)))


def _resolve_time_unit(table: Table, mark: str, options: FolderOptions) -> TimeUnit:
    """Return the time unit of the column `mark`, from its header or from `options.time_unit`."""
    header = table.headers[mark]
    unit_match = re.search(
        rf"(?:{'|'.join(DEFAULT_HEADERS[mark][:3])}|time|[\W_])({'|'.join(TIME_UNITS)})\W*$", normalise_text(header)
    )
    is_plural = re.search("(?:set|start|begin|peak|end|stop|time)s$", normalise_text(header))
    unit = TIME_UNITS[unit_match[1]] if unit_match and not is_plural else options.time_unit
    if unit is None:
        raise DataError(
            f"{table.name}: the column {header!r} does not state its unit. Set time_unit: s, ms or samples."
        )
    if options.time_unit not in (None, unit):
        raise DataError(f"{table.name}: the column {header!r} is in {unit}, but time_unit is {options.time_unit}.")
    return unit


def _detect_decimal_separator(cells: Iterable[str]) -> str | None:
    """Return the decimal separator on which the unambiguous numbers in `cells` agree, or None."""
    unambiguous_cells = (cell for cell in cells if not _GROUPED_OR_DECIMAL.fullmatch(cell))
    separators = {
        match[1]
        for cell in unambiguous_cells
        if (match := re.search(r"([.,])\d+$", cell)) and cell.count(match[1]) == 1
    }
    return separators.pop() if len(separators) == 1 else None


def _parse_time(cell: str, mark: str, unit: TimeUnit, decimal_separator: str | None) -> float:
    """Parse `cell` as a finite, non-negative time in `unit`. Errors cite the column `mark`."""
    text = normalise_text(cell).replace(" ", "").removesuffix(unit)
    if decimal_separator:
        thousands_separator = "," if decimal_separator == "." else "."
        if re.match(rf"[1-9]\d{{0,2}}([{thousands_separator}]\d{{3}})+(?!\d)", text):
            text = text.replace(thousands_separator, "")
    elif unit != "s" and _GROUPED_OR_DECIMAL.fullmatch(text):
        raise DataError(f"the {mark} {cell!r} may have a thousands separator or decimals; save it as a plain number")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise DataError(f"expected the {mark} in {unit} from the start of the recording, found {cell!r}")
    return number
