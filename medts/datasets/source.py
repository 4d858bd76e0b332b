"""The interface of a dataset source. A source is a model of its options, so `params.yaml` can specify it."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from medts.options import Options
from medts.signals.preprocessing import Preprocessing, Task
from medts.signals.recording import Stream

if TYPE_CHECKING:  # This module imports Arrow, which `fetch` does not need.
    from medts.signals.waves import Wave


class DatasetMetadata(Options):
    """The description of a dataset in reports and model cards."""

    title: str
    task: Task
    version: str = ""
    url: str = ""
    licence: str = ""
    citation: str = ""
    simulated: bool = False
    classes: tuple[str, ...] = ()
    """In the benchmark's order. If empty, the classes are the sorted labels of the valid recordings."""
    benchmark: str | None = None
    """The dataset's name in a paper's tables, if this source can reproduce that paper's samples."""
    benchmark_cuts: tuple[float, float] | None = None
    """Fractions at which the benchmark divides each class, in catalogue order. None if entries have their split."""
    oddities: tuple[str, ...] = ()
    """Notes on unconventional steps of the benchmark's protocol, one sentence each."""


@dataclass(frozen=True)
class ValidationIssue:
    """A validation error or note. `check` is the short name by which issues are grouped and counted."""

    check: str
    detail: str
    record: str | None = None
    action: Literal["excluded", "noted"] = "excluded"
    subject: str | None = None


OUTSIDE_COHORT = "cohort"
"""The `check` of a valid recording that a protocol excludes. It does not count towards `max_excluded_share`."""


@dataclass(frozen=True)
class Entry:
    """The metadata of one recording."""

    record: str  # unique in the dataset
    subject: str
    path: str  # the argument of `Source.open`
    label: str | None = None
    published_split: str | None = None
    published_labelled_from: float | None = None  # the smallest published label fraction that includes it


@dataclass(frozen=True)
class Catalogue:
    """All recordings of a source, valid or not. `findings` lists the issues that metadata alone reveals."""

    entries: list[Entry]
    findings: list[ValidationIssue] = field(default_factory=list)
    partial: str | None = None  # such as "488 of 21,799 records", for a subset of a public dataset


@dataclass(frozen=True)
class Annotations:
    """A recording's waves and annotated intervals; empty if it is unlabelled."""

    waves: list[Wave] = field(default_factory=list)
    rejected: dict[str, str] = field(default_factory=dict)  # lead -> reason for its exclusion


class Source(Options):
    """A dataset source. `raw` is the directory that `fetch` populated. An invalid recording raises `DataError`."""

    local: ClassVar[bool] = False
    """A local source has the keys `recordings` and `labels`: paths that DVC watches, and that are read in place."""

    name: str

    @property
    @abstractmethod
    def about(self) -> DatasetMetadata: ...

    @property
    @abstractmethod
    def protocol(self) -> Preprocessing:
        """The preprocessing that applies unless `params.yaml` overrides it."""

    @abstractmethod
    def fetch(self, raw: Path, mirror: Path | None, scratch: Path) -> None:
        """Write the dataset to the empty directory `raw`, as a few files with reproducible bytes.

        `mirror` is a local copy to read instead of downloading. `scratch` persists after the stage, and contains
        partial downloads.
        """

    def with_benchmark_cohort(self) -> Self:
        """Return this source with its benchmark's cohort rules applied, as under `benchmark: true`."""
        return self

    def hashes_outside_raw(self) -> dict[str, str]:
        """Return the hashes, by name, of the dataset's inputs that are not in `raw`."""
        return {}

    @abstractmethod
    def catalogue(self, raw: Path) -> Catalogue:
        """List the recordings in `raw`."""

    @abstractmethod
    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        """Open the entry at `path` in `raw`, with `channels` in that order, or with all channels if it is None."""

    def annotations(self, raw: Path, entry: Entry, stream: Stream) -> Annotations:
        """Read the waves of a delineation `entry` from `raw`, with leads named as in `stream`."""
        return Annotations()

    def shareable(self, message: str) -> str:
        """Remove machine-specific paths from `message`, because issues are published in the report."""
        return message

    def screen(self, stream: Stream) -> str | None:
        """Return the reason why the protocol excludes `stream` based on its signal, or None."""
        return None


class BenchmarkCohortSource(Source):
    """A source whose benchmark has its own rules for which recordings to use."""

    benchmark_cohort: bool = False
    """Apply the benchmark's cohort rules. `benchmark: true` sets it."""

    def with_benchmark_cohort(self) -> Self:
        return self.model_copy(update={"benchmark_cohort": True})
