"""Detect a label sheet whose rows label intervals, which classification would apply to whole recordings."""

import re

from medts.datasets.own.options import Columns
from medts.errors import DataError
from medts.sheets import Sheet, normalise_column_name

_UNIT = r"(?:s|secs?|seconds?|ms|msec|min|minutes?|samples?|index|idx)"
_SUFFIX = rf"(?:time|timestamp)?{_UNIT}?"
_START = re.compile(rf"\b(?:t?(?:onset|start|begin(?:ning)?|beg){_SUFFIX})\b|^(?:time |t )?(?:from|t ?min|t 0)\b")
_END = re.compile(
    rf"\b(?:t?(?:offset|end|stop|finish|duration|dur|length|len){_SUFFIX})\b|^(?:time |t )?(?:to|until|t ?max|t 1)\b"
)
_TIMED_ONSET = re.compile(rf"onset(?:time{_UNIT}?|{_UNIT})")
_CLINICAL_HISTORY = re.compile(r"\b(?:age|date|years?|yrs?|months?|weeks?|days?|disease|illness|symptoms?|stay)\b")


def reject_interval_columns(sheet: Sheet, columns: Columns) -> None:
    """Raise `DataError` if `sheet` has a start column and an end or duration column, or onsets with a time unit.

    Empty columns and those of a patient's history, such as `age at onset`, do not count. Nothing counts if
    `columns.onset` is the empty string.
    """
    if columns.onset == "":
        return
    start_headers, end_headers = [], []
    for index, header in enumerate(sheet.header):
        words = _split_words(header)
        if _CLINICAL_HISTORY.search(words) or not any(row.cells[index] for row in sheet.rows):
            continue
        if _START.search(words):
            start_headers.append(header)
        elif _END.search(words):
            end_headers.append(header)
    has_timed_onset = any(_TIMED_ONSET.fullmatch(normalise_column_name(header)) for header in start_headers)
    if (start_headers and end_headers) or has_timed_onset:
        raise DataError(
            f"{sheet.path}: the columns {', '.join(map(repr, start_headers + end_headers))} describe intervals, but a "
            "label applies to its entire recording. Save each interval as a recording of its own. If the labels do "
            "apply to entire recordings, remove the columns or set columns.onset to ''."
        )


def _split_words(header: str) -> str:
    """Return the lower-case words and numbers of `header`, separated by spaces: `startTime_1` gives `start time 1`."""
    spaced_header = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced_header)).casefold()
