"""Validate a local source as a dry run, and report the result for every file and row."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from medts.datasets.checks import Checks, Requirements
from medts.datasets.own.files import Files, find_files
from medts.datasets.own.folder import OTHER_FILE, Folder
from medts.datasets.own.options import FolderOptions
from medts.datasets.own.wave_table import is_wave_table
from medts.datasets.profiling import HistoryLoader, profile_dataset
from medts.datasets.source import Annotations, Catalogue, Entry, ValidationIssue
from medts.datasets.validation import validate_recordings
from medts.errors import DataError
from medts.schemas import ANNOTATED
from medts.signals.preprocessing import Task
from medts.signals.recording import Stream

_NO_RAW = Path()  # A local source does not use `raw`.


@dataclass(frozen=True)
class InspectedRecording:
    """The result for one recording. The signal's fields keep their defaults if it cannot be opened."""

    record: str
    files: list[str]
    usable: bool
    subject: str | None
    label: str | None
    findings: list[ValidationIssue]
    waves: int = 0
    channels: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    rate_hz: float | None = None
    duration_s: float | None = None


@dataclass(frozen=True)
class Inspection:
    """The result of `medts inspect`, whose fields are its JSON keys. `found` = `used` + `excluded`."""

    task: Task
    found: int
    used: int
    excluded: int
    problem: str | None  # why validation would fail
    channels: tuple[str, ...]  # the input channels of a classifier
    recordings: list[InspectedRecording]
    other_files: dict[str, str]
    notes: list[ValidationIssue]  # issues without a record, such as a row that has no file


class _PathSelection(Folder):
    """A source restricted to `paths`, which are files and directories within `recordings`."""

    paths: tuple[Path, ...]

    @cached_property
    def files(self) -> Files:
        return find_files(self.recordings, self.paths, self.labels)


class _UnlabelledSelection(_PathSelection):
    """A source without labels, of which only the signals are validated. `labels` is not read."""

    def catalogue(self, raw: Path) -> Catalogue:
        return Catalogue([Entry(record, subject="unknown", path=record, label="") for record in self.files.recordings])

    def annotations(self, raw: Path, entry: Entry, stream: Stream) -> Annotations:
        return Annotations()

    @property
    def other_files(self) -> dict[str, str]:
        return self.files.others


def inspect_paths(
    paths: Sequence[Path],
    labels: Path | None,
    options: FolderOptions,
    task: Task | None = None,
    channels: Sequence[str] | None = None,
) -> Inspection:
    """Inspect the files and directories in `paths` on `channels`, under the default checks.

    `options` specifies how to read the recordings and `labels`. If `task` is None, it is inferred from `labels`.
    """
    if missing_paths := [path for path in paths if not (path.exists() or Path(f"{path}.hea").exists())]:
        raise DataError(f"{missing_paths[0]}: no such file or directory.")
    if task is None:
        task = "delineation" if labels and (labels.is_dir() or is_wave_table(labels, options)) else "classification"
    root = _find_common_directory(paths)
    source_class = _PathSelection if labels else _UnlabelledSelection
    source = source_class(
        name="folder", task=task, recordings=root, labels=labels or root, paths=tuple(paths), **dict(options)
    )
    preprocessing = source.protocol.model_copy(update={"channels": tuple(channels) if channels else None})
    return inspect_source(source, Requirements.from_parameters(task, Checks(), preprocessing))


def inspect_source(source: Folder, requirements: Requirements, load_history: HistoryLoader | None = None) -> Inspection:
    """Validate `source` against `requirements` without writing files. `load_history` resolves exclusions."""
    problem = None
    try:
        profile = profile_dataset(source, _NO_RAW, requirements, load_history)
    except DataError as error:  # No channel is common to the recordings, so validate each on its default channels.
        profile = profile_dataset(source, _NO_RAW, requirements.model_copy(update={"channels": ()}), load_history)
        problem = str(error)
    result = validate_recordings(profile)
    try:
        result.check_exclusion_limit(requirements.checks.max_excluded_share)
    except DataError as error:
        problem = problem or str(error)

    issues_by_record = defaultdict(list)
    for issue in result.findings:
        issues_by_record[issue.record].append(issue)
    wave_counts = {
        statistics.entry.record: sum(wave.wave != ANNOTATED for wave in statistics.waves) for statistics in result.used
    }
    recordings = [
        InspectedRecording(
            record=entry.record,
            files=source.files.recordings[entry.record],
            usable=entry.record in wave_counts,
            subject=None if isinstance(source, _UnlabelledSelection) else entry.subject,
            label=entry.label or None,
            findings=issues_by_record[entry.record],
            waves=wave_counts.get(entry.record, 0),
        )
        for entry in profile.catalogue.entries
    ]
    return Inspection(
        task=source.task,
        found=result.validation.found,
        used=result.validation.used,
        excluded=result.validation.excluded,
        problem=problem,
        channels=profile.requirements.channels or (),
        recordings=[_add_signal_metadata(recording, source) for recording in recordings],
        other_files=source.other_files,
        notes=[issue for issue in issues_by_record[None] if issue.check != OTHER_FILE],
    )


def _add_signal_metadata(recording: InspectedRecording, source: Folder) -> InspectedRecording:
    """Return `recording` with the channels, units, rate and duration of its signal, if `source` can open it."""
    with suppress(DataError):
        stream = source.open(_NO_RAW, recording.record, None)
        return replace(
            recording,
            channels=stream.channels,
            units=stream.units,
            rate_hz=stream.rate_hz,
            duration_s=stream.duration_s,
        )
    return recording


def _find_common_directory(paths: Sequence[Path]) -> Path:
    directories = [path if path.is_dir() else path.parent for path in paths]
    if len(set(directories)) == 1:
        return directories[0]
    return Path(os.path.commonpath([os.path.normpath(directory.absolute()) for directory in directories]))
