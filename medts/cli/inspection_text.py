"""The text output of `medts inspect`: a line per recording, or counts by cause if those lines exceed one screen."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from medts.datasets.own.inspection import InspectedRecording, Inspection
from medts.datasets.source import ValidationIssue

MAX_ROW_COUNT = 23
"""A terminal of 24 rows, less the prompt."""
MAX_LISTED_NAMES = 8
MAX_SUMMARY_NAMES = 24
_ACTION_STYLES = {"excluded": "red", "noted": "yellow"}


class Line(NamedTuple):
    text: str
    style: str = "none"


def format_inspection(inspection: Inspection, column_count: int, *, show_all: bool) -> list[Line]:
    """Return the most detailed layout that fits `MAX_ROW_COUNT` rows of `column_count` characters.

    With `show_all`, or for a single recording, return the full list.
    """
    lines = list(_format_full_list(inspection))
    if show_all or inspection.found == 1 or _count_rows(lines, column_count) <= MAX_ROW_COUNT:
        return lines
    lines = list(_format_summary(inspection, with_examples=True))
    if _count_rows(lines, column_count) <= MAX_ROW_COUNT:
        return lines
    return list(_format_summary(inspection, with_examples=False))


def _count_rows(lines: Iterable[Line], column_count: int) -> int:
    return sum(max(1, math.ceil(len(line.text) / column_count)) for line in lines)


def _format_full_list(inspection: Inspection) -> Iterator[Line]:
    for recording in inspection.recordings:
        status, style = ("usable", "none") if recording.usable else ("excluded", "red")
        yield Line(f"{status:8}  {_describe_recording(recording)}", style)
        for finding in recording.findings:
            yield Line(f"{'':12}{finding.check}: {finding.detail}", _ACTION_STYLES[finding.action])
    names_by_kind = defaultdict(list)
    for name, kind in inspection.other_files.items():
        names_by_kind[kind].append(name)
    for kind, names in names_by_kind.items():
        yield Line(f"{'unused':8}  {_format_name_list(names, MAX_LISTED_NAMES)}: {kind}", "dim")
    for note in inspection.notes:
        yield Line(f"{'note':8}  {note.detail}", "yellow")
    yield Line("")
    yield from _format_totals(inspection, max_name_count=None)
    if inspection.problem:
        yield from (Line(text, "red") for text in f"Validation would fail: {inspection.problem}".splitlines())


def _format_summary(inspection: Inspection, *, with_examples: bool) -> Iterator[Line]:
    """Yield the number of recordings with each cause. A recording that has several causes counts for each."""
    findings_by_cause: dict[tuple[str, str], dict[str, ValidationIssue]] = defaultdict(dict)
    for recording in inspection.recordings:
        for finding in recording.findings:
            findings_by_cause[finding.action, finding.check].setdefault(recording.record, finding)
    for action, check in sorted(findings_by_cause, key=lambda cause: (cause[0], -len(findings_by_cause[cause]))):
        findings = findings_by_cause[action, check]
        record, example = next(iter(findings.items()))
        example_text = f", such as {record}: {example.detail}" if with_examples else ""
        yield Line(f"{action:8}  {len(findings)} × {check}{example_text}", _ACTION_STYLES[action])
    if inspection.other_files:
        suffix_counts = Counter(PurePosixPath(name).suffix or "no suffix" for name in inspection.other_files)
        suffixes = [f"{count} × {suffix}" for suffix, count in suffix_counts.most_common()]
        yield Line(f"{'unused':8}  {_format_name_list(suffixes, MAX_LISTED_NAMES)}", "dim")
    if inspection.notes:
        example_text = f", such as {inspection.notes[0].detail}" if with_examples else ""
        yield Line(f"{'note':8}  {len(inspection.notes)} × no single recording{example_text}", "yellow")
    yield Line("")
    yield from _format_totals(inspection, MAX_SUMMARY_NAMES)
    if inspection.problem:  # Its other lines repeat the counts above.
        yield Line(f"Validation would fail: {inspection.problem.splitlines()[0]}", "red")
    yield Line("Add --all to list every recording.", "dim")


def _format_totals(inspection: Inspection, max_name_count: int | None) -> Iterator[Line]:
    yield Line(f"{inspection.found} recordings: {inspection.used} usable, {inspection.excluded} excluded.", "bold")
    if inspection.channels:
        yield Line(f"Channels: {_format_name_list(inspection.channels, max_name_count)}")
    usable = [recording for recording in inspection.recordings if recording.usable]
    memberships = {(recording.label, recording.subject) for recording in usable if recording.label}
    if memberships:
        classes = [f"{label} {count}" for label, count in sorted(Counter(label for label, _ in memberships).items())]
        yield Line(f"Subjects by class: {_format_name_list(classes, max_name_count)}")
    if annotated_count := sum(recording.waves > 0 for recording in usable):
        yield Line(f"Annotated recordings: {annotated_count}")


def _describe_recording(recording: InspectedRecording) -> str:
    parts = [
        recording.record,
        recording.subject and f"subject {recording.subject}",
        recording.label and f"label {recording.label}",
        recording.waves and f"{recording.waves} waves",
        recording.rate_hz and f"{recording.duration_s:g} s at {recording.rate_hz:g} Hz",
        _format_name_list(recording.channels, MAX_LISTED_NAMES),
    ]
    return "  ".join(str(part) for part in parts if part)


def _format_name_list(names: Sequence[str], max_count: int | None) -> str:
    """Join the first `max_count` of `names`, and append the number of the others."""
    text = ", ".join(names[:max_count])
    if max_count is not None and len(names) > max_count:
        return f"{text} and {len(names) - max_count} more"
    return text
