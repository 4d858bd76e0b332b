"""The JSON files that describe a dataset between stages."""

from typing import NamedTuple

from medts.datasets.source import DatasetMetadata
from medts.options import Options
from medts.signals.preprocessing import Preprocessing, Task


class Provenance(Options):
    about: DatasetMetadata
    mirrored: bool
    sha256: dict[str, str]
    """The digest of each file in `raw`, and of a local source's label sheet."""


class Cohort(Options):
    """The task, classes and channels that validation resolved for the later stages."""

    task: Task
    classes: tuple[str, ...]
    channels: tuple[str, ...] | None
    benchmark_cuts: tuple[float, float] | None


class RecordingIdentity(NamedTuple):
    record: str
    subject: str
    signal: str | None  # Hexadecimal `Quality.fingerprint`; None if the signal is unread, flat or missing.
    used: bool


class Identities(Options):
    """The identifiers by which the split history recognises a dataset's subjects, and the effect of `split.exclude`."""

    recordings: tuple[RecordingIdentity, ...]
    """Every recording that was found."""
    excluded_subjects: tuple[str, ...] = ()
    """Every present or earlier ID of the excluded subjects."""
    excluded_records: tuple[str, ...] = ()
    """The excluded recordings that are present, copies included."""
    excluded_signals: tuple[str, ...] = ()
    """The signals of the excluded recordings, present or deleted."""
    record_entries: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 - pydantic copies it
    """The signals of each entry of `split.exclude` that names a recording."""

    def group_signals(self, *, used_only: bool) -> dict[str, set[str]]:
        """Return the signals of each subject; with `used_only`, of the recordings that passed validation."""
        signals_by_subject: dict[str, set[str]] = {}
        for recording in self.recordings:
            if recording.used or not used_only:
                signals = signals_by_subject.setdefault(recording.subject, set())
                if recording.signal:
                    signals.add(recording.signal)
        return signals_by_subject


class Expectation(Options):
    """The number of recordings that one rule checked and that failed it."""

    check: str
    description: str
    checked: int
    failed: int


class ValidationSummary(Options):
    """Counts of recordings: found = used + excluded."""

    found: int
    used: int
    excluded: int
    partial: str | None
    expectations: tuple[Expectation, ...]


class WindowShape(Options):
    """The layout of a dataset's window arrays."""

    task: Task
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    """In classification, `channels` is resolved."""
    folds: int
    calibrated: bool
    """Whether every recording is calibrated in mV."""

    @property
    def channels(self) -> int:
        return len(self.preprocessing.channels or ()) if self.task == "classification" else 1
