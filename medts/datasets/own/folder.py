"""The source `folder`: local recordings, read in place."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic_core import to_json

from medts.datasets.own.files import Files, build_file_listing, find_files, get_relative_name
from medts.datasets.own.options import FolderOptions
from medts.datasets.source import Annotations, Catalogue, DatasetMetadata, Entry, Source, ValidationIssue
from medts.errors import DataError
from medts.hashing import compute_fingerprint, compute_tree_sha256
from medts.signals.channel_types import ChannelInfo
from medts.signals.channels import canonicalise_channel, match_channels
from medts.signals.preprocessing import Preprocessing, Task
from medts.signals.readers import open_stream
from medts.signals.recording import Stream

if TYPE_CHECKING:  # The readers of labels are imported when they are used, as listing and converting need none.
    from medts.datasets.own.wave_files import WaveFiles
    from medts.datasets.own.wave_table import WaveTable

OTHER_FILE = "other file"
"""The `check` of a file that is neither part of a recording nor its labels."""


class Folder(FolderOptions, Source):
    """A recording's ID is the path of its main file within `recordings`."""

    local: ClassVar[bool] = True

    task: Task
    """`classification` or `delineation`."""
    recordings: Path
    """The directory of recordings, searched recursively."""
    labels: Path
    """A label sheet, a BIDS participants.tsv, a table of waves, or a directory of WFDB wave annotations."""

    @property
    def about(self) -> DatasetMetadata:
        return DatasetMetadata(title="Own recordings", task=self.task)

    @property
    def protocol(self) -> Preprocessing:
        if self.task == "classification":
            return Preprocessing()
        return Preprocessing(highpass_hz=0.67, lowpass_hz=40, window_samples=2560)

    def fetch(self, raw: Path, mirror: Path | None, scratch: Path) -> None:
        """Write only a checksum listing to `raw`, because file headers identify patients.

        A changed signal changes the listing, which reruns the later stages.
        """
        content = to_json(build_file_listing(self.recordings, self.files), indent=2, ensure_ascii=True)
        (raw / "files.json").write_bytes(content + b"\n")

    def hashes_outside_raw(self) -> dict[str, str]:
        """Hash the labels separately from `raw`, so that correcting a label does not rerun conversion."""
        names = (name for file_names in self.files.recordings.values() for name in file_names)
        signal_paths = {self.recordings / name for name in names} if self.labels.is_dir() else set()
        return {"labels": compute_fingerprint(compute_tree_sha256(self.labels, excluded_paths=signal_paths))}

    def catalogue(self, raw: Path) -> Catalogue:
        from medts.datasets.own.labels import build_labelled_catalogue

        if self.task == "delineation":
            catalogue = self._wave_reader.catalogue
        elif self.labels.is_dir():
            raise DataError(f"{self.labels}: expected a label sheet for classification, found a directory.")
        else:
            catalogue = build_labelled_catalogue(self.labels, self.files, self)
        notes = [
            ValidationIssue(OTHER_FILE, f"{name}: {description}", action="noted")
            for name, description in self.other_files.items()
        ]
        return Catalogue(catalogue.entries, [*catalogue.findings, *notes])

    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        """Open `channels`, by their names after `rename_channels`, or all channels if there are none."""
        file = self.recordings / path

        def select_channels(channel_info: Sequence[ChannelInfo]) -> Sequence[int]:
            names = self._rename_channels([channel.name for channel in channel_info])
            return match_channels(channels, names, file) if channels else range(len(names))

        stream = open_stream(file, select=select_channels, rate_hz=self.rate_hz)
        return replace(stream, channels=self._rename_channels(stream.channels)) if self.rename_channels else stream

    def annotations(self, raw: Path, entry: Entry, stream: Stream) -> Annotations:
        waves = self._wave_reader.read_record_waves(entry.record, stream.rate_hz)
        leads = sorted({wave.channel for wave in waves if wave.channel})
        channel_indices = match_channels(self._rename_channels(leads), stream.channels, f"the waves of {entry.record}")
        names = {lead: stream.channels[index] for lead, index in zip(leads, channel_indices, strict=True)}
        return Annotations([wave._replace(channel=names.get(wave.channel or "")) for wave in waves])

    def shareable(self, message: str) -> str:
        for directory in (self.recordings, self.labels, self.labels.parent):
            if directory.is_absolute() and directory.name:
                message = message.replace(f"{directory}{os.sep}", "")
        return message

    @cached_property
    def files(self) -> Files:
        if not self.recordings.is_dir():
            raise DataError(f"{self.recordings}: expected a directory of recordings.")
        return find_files(self.recordings, [self.recordings], self.labels)

    @property
    def other_files(self) -> dict[str, str]:
        """The description of each unused file, by name."""
        annotations = getattr(self._wave_reader, "paths", ()) if self.task == "delineation" else ()
        annotation_names = {get_relative_name(path, self.recordings) for path in annotations}
        return {name: description for name, description in self.files.others.items() if name not in annotation_names}

    @cached_property
    def _wave_reader(self) -> WaveFiles | WaveTable:
        from medts.datasets.own.wave_files import WaveFiles
        from medts.datasets.own.wave_table import WaveTable

        return (WaveFiles if self.labels.is_dir() else WaveTable)(self.labels, self.files, self)

    def _rename_channels(self, channels: Sequence[str]) -> tuple[str, ...]:
        renames = {canonicalise_channel(old): new for old, new in reversed(self.rename_channels.items())}
        return tuple([renames.get(canonicalise_channel(name), name) for name in channels] if renames else channels)
