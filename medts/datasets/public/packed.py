"""The base class of downloadable datasets, which come from a mirror or a server and are stored as one zip."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from medts.datasets.source import Source
from medts.errors import DataError
from medts.signals import readers
from medts.signals.channels import match_channels
from medts.signals.recording import UNCALIBRATED, Recording, Stream
from medts.transfer.archives import Archive, open_archive, open_cached_archive, write_reproducible_zip
from medts.transfer.download import delete_on_data_error

RAW_ARCHIVE_NAME = "files.zip"


class PackedSource(Source):
    """A source that stores only the files in use, with identical bytes whether from a server, a zip or a directory."""

    @abstractmethod
    def download_dataset(self, scratch_directory: Path) -> Path:
        """Download the dataset into `scratch_directory`, and return an archive or directory in a mirror's layout."""

    @abstractmethod
    def select_members(self, archive: Archive) -> Iterator[tuple[str, bytes]]:
        """Yield the name and verified content of each file in `archive` to store, in a deterministic order."""

    def fetch(self, raw: Path, mirror: Path | None, scratch: Path) -> None:
        """Write the dataset to one zip in `raw`, from `mirror` if specified, or else from a download into `scratch`."""
        dataset_path = self._find_mirror_path(mirror) if mirror else self.download_dataset(scratch)
        if mirror or dataset_path.is_dir():
            self._write_raw_archive(dataset_path, raw)
        else:
            with delete_on_data_error(dataset_path):
                self._write_raw_archive(dataset_path, raw)

    def _write_raw_archive(self, dataset_path: Path, raw_directory: Path) -> None:
        write_reproducible_zip(raw_directory / RAW_ARCHIVE_NAME, self.select_members(open_archive(dataset_path)))

    def _find_mirror_path(self, mirror: Path) -> Path:
        for path in (mirror / f"{self.name}.zip", mirror / self.name):
            if path.exists():
                return path
        raise DataError(
            f"{mirror}: expected {self.name}.zip or {self.name}/ in this mirror, found neither. "
            "Add one, or unset the mirror to download the dataset."
        )


def open_raw_archive(raw_directory: Path) -> Archive:
    """Open the zip that `fetch` wrote into `raw_directory`."""
    return open_cached_archive(raw_directory / RAW_ARCHIVE_NAME)


def read_raw_recording(raw_directory: Path, member_names: Sequence[str], channels: Sequence[str] | None) -> Stream:
    """Read `channels` (None: all) of a recording in the zip in `raw_directory` into memory.

    `member_names` are the recording's files; the first is passed to the reader.
    """
    with open_raw_archive(raw_directory).extract_members(member_names) as directory:
        try:
            return readers.open_stream(directory / Path(member_names[0]).name, channels).load_into_memory()
        except DataError as error:  # The message is stored, so it must not contain the temporary directory.
            raise type(error)(str(error).replace(f"{directory}{os.sep}", "")) from None


def make_uncalibrated_stream(
    signal: np.ndarray,
    rate_hz: float,
    channel_names: Sequence[str],
    requested_channels: Sequence[str] | None,
    source_name: object,
) -> Stream:
    """Return `requested_channels` (None: all) of `signal`, sampled at `rate_hz`, as a stream with unknown units.

    `signal` has the shape [`channel_names`, time]. Infinite values become NaN. `source_name` prefixes error messages.
    """
    if signal.ndim != 2 or len(signal) != len(channel_names):
        raise DataError(f"{source_name}: expected the shape [{len(channel_names)}, time], got {list(signal.shape)}.")
    if requested_channels is None:
        channel_indices = list(range(len(channel_names)))
    else:
        channel_indices = match_channels(requested_channels, channel_names, source_name)
    selected_signal = signal[channel_indices].astype(np.float32)
    selected_signal[np.isinf(selected_signal)] = np.nan
    selected_names = tuple(channel_names[index] for index in channel_indices)
    return Recording(selected_signal, rate_hz, selected_names, (UNCALIBRATED,) * len(selected_names)).stream()


def describe_partial_dataset(actual_count: int, total_count: int, unit: str) -> str | None:
    """Return text such as "70 of 105 records", with `unit` last, or None if `actual_count` reaches `total_count`."""
    return f"{actual_count:,} of {total_count:,} {unit}" if actual_count < total_count else None
