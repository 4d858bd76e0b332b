"""Read a recording of any supported format."""

from collections.abc import Callable, Sequence
from pathlib import Path

from medts.errors import DataError
from medts.signals.channel_types import ChannelInfo, describe_channels
from medts.signals.channels import match_channels
from medts.signals.readers.discovery import companions, find_recordings
from medts.signals.readers.formats import HEADER_SUFFIXES, READER_MODULES, find_main_file, get_suffix, open_stored
from medts.signals.readers.read_errors import translate_read_errors
from medts.signals.readers.streaming import build_stream
from medts.signals.recording import Recording, Stream

__all__ = ["ChannelSelector", "companions", "find_recordings", "open_stream", "read"]

ChannelSelector = Callable[[Sequence[ChannelInfo]], Sequence[int]]
"""A function from the metadata of all channels to the indices of the channels to open."""


def open_stream(
    path: str | Path,
    channels: Sequence[str] | None = None,
    *,
    rate_hz: float | None = None,
    select: ChannelSelector | None = None,
) -> Stream:
    """Open the recording at `path` without loading it. Opening and loading raise `DataError` for an invalid file.

    `channels` selects by canonical name, in that order; `select` instead selects by metadata. The stream has the
    channel names of the file, and the highest rate among the selected channels. `rate_hz` is the sampling rate of a
    table or an array; other formats ignore it.
    """
    path = path if isinstance(path, Path) else Path(path)
    if get_suffix(path) not in READER_MODULES or get_suffix(path) in HEADER_SUFFIXES:
        with translate_read_errors(path):
            path = find_main_file(path)
    with translate_read_errors(path):
        stored = open_stored(path, rate_hz)
    names, units, _, declared_types, bad_flags, _ = zip(*stored.channels, strict=True)
    if select is not None:
        return build_stream(stored, select(describe_channels(names, units, declared_types, bad_flags)), path)
    if channels is None:
        return build_stream(stored, range(len(names)), path)
    if isinstance(channels, str) or not channels:
        raise DataError(f"{path}: expected a list of channels from {', '.join(names)}, found {channels!r}")
    return build_stream(stored, match_channels(channels, names, path), path)


def read(path: str | Path, channels: Sequence[str] | None = None, *, rate_hz: float | None = None) -> Recording:
    """Read the recording at `path` into memory. `channels` and `rate_hz` are as in `open_stream`."""
    return open_stream(path, channels, rate_hz=rate_hz).read()
