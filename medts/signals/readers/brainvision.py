"""BrainVision: a text header, a marker file, and samples in binary or ASCII.

The samples are decoded here because MNE ignores `UseBigEndianOrder` and `DataType`, rejects vectorized ASCII data and
repeated channel names, and fails on some free text in `[Comment]`.
"""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from medts.errors import DataError
from medts.signals.digital import Scale
from medts.signals.readers import gaps
from medts.signals.readers.sibling import find_sibling_file
from medts.signals.readers.stored import (
    MAX_CHANNELS,
    MAX_HEADER_BYTES,
    Channel,
    ScaledLoader,
    Stored,
    check_limit,
    check_size,
    make_placeholder_name,
)
from medts.signals.readers.text import decode_text
from medts.signals.units import standardise_unit

_DTYPES = {"INT_16": "i2", "UINT_16": "u2", "INT_32": "i4", "IEEE_FLOAT_32": "f4"}
_SECTION = re.compile(r"^[ \t]*\[([\w ]+)\][ \t]*$", re.MULTILINE)
_SETTING = re.compile(r"^[ \t]*(\w+)[ \t]*=(.*)", re.MULTILINE)
_SETTING_SECTIONS = {"common infos", "binary infos", "ascii infos", "channel infos"}
_NEW_SEGMENT = re.compile(rb"^Mk\d+=New Segment,[^,]*,(\d+),\d+,-?\d+,([12]\d{19})", re.MULTILINE)


class _Header:
    """The `key=value` settings of a `.vhdr` file. Keys are case-insensitive, and an empty value counts as absent."""

    def __init__(self, path: Path) -> None:
        check_limit("bytes of header", path.stat().st_size, MAX_HEADER_BYTES)
        _, *names_and_bodies = _SECTION.split("\n".join(decode_text(path.read_bytes()).splitlines()))
        self._settings: dict[str, str] = {}
        for section_name, body in zip(names_and_bodies[::2], names_and_bodies[1::2], strict=True):
            if section_name.lower() in _SETTING_SECTIONS:
                for key, value in _SETTING.findall(body):
                    self._settings.setdefault(key.lower(), value.strip())
        if not self.get_text("DataFile") or not self.get_text("NumberOfChannels"):
            raise DataError("it is not a BrainVision header: DataFile or NumberOfChannels is missing")
        self.data_path = find_sibling_file(path, self.get_text("DataFile"), ".eeg")
        self.marker_path = find_sibling_file(path, self.get_text("MarkerFile"), ".vmrk")

    def get_text(self, key: str) -> str:
        return self._settings.get(key.lower(), "")

    def get_count(self, key: str) -> int:
        """Return the non-negative integer at `key`, or 0 if it is absent."""
        if not re.fullmatch(r"\d{0,18}", text := self.get_text(key), re.ASCII):
            raise DataError(f"its header is corrupt: {key} is not a non-negative integer")
        return int(text or 0)

    def get_option(self, key: str, *allowed_values: str) -> str:
        """Return the value at `key` in upper case. The first of `allowed_values` is the default."""
        value = self.get_text(key).upper() or allowed_values[0]
        if value not in allowed_values:
            raise DataError(f"expected {key}={' or '.join(allowed_values)} in its header, found {key}={value[:40]}")
        return value


class _Samples(NamedTuple):
    sample_count: int  # per channel
    read_block: Callable[[Sequence[int], int, int], NDArray[Any]]


def open_file(path: Path) -> Stored:
    """Open the recording whose `.vhdr` header is at `path`. Pauses become NaN."""
    header = _Header(path)
    header.get_option("DataType", "TIMEDOMAIN")
    channel_count = header.get_count("NumberOfChannels")
    check_limit("channels", channel_count, MAX_CHANNELS)
    if not channel_count:
        raise DataError("it contains no signal: NumberOfChannels is 0")
    channels, scales = zip(*(_parse_channel(header, index) for index in range(channel_count)), strict=True)
    interval_us = _parse_number(header.get_text("SamplingInterval"), "SamplingInterval")

    is_vectorized = header.get_option("DataOrientation", "MULTIPLEXED", "VECTORIZED") == "VECTORIZED"
    is_binary = header.get_option("DataFormat", "BINARY", "ASCII") == "BINARY"
    samples = (_open_binary if is_binary else _read_ascii)(header, channel_count, is_vectorized)
    is_segmented = header.get_text("SegmentationType").upper() in ("MARKERBASED", "FIXTIME")
    if is_segmented and header.get_count("SegmentDataPoints") < samples.sample_count:
        raise DataError(
            "it contains epochs, not a continuous recording (SegmentationType); export the data unsegmented"
        )
    stored = Stored(channels, samples.sample_count, 1e6 / interval_us, ScaledLoader(samples.read_block, scales))
    return _insert_pauses(stored, header.marker_path) if header.marker_path.is_file() else stored


def list_companion_files(path: Path) -> list[Path]:
    """Return the data file and the marker file of the header at `path`."""
    header = _Header(path)
    return [header.data_path, header.marker_path]


def _parse_number(text: str, field_name: str) -> float:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not number or not math.isfinite(number):
        raise DataError(f"its header is corrupt: expected a non-zero number as {field_name}")
    return number


def _parse_channel(header: _Header, index: int) -> tuple[Channel, Scale]:
    key = f"Ch{index + 1}"
    if not (line := header.get_text(key)):
        raise DataError(
            f"its header counts {header.get_count('NumberOfChannels')} channels, but does not describe {key}"
        )
    name, _, resolution, unit_name, *_ = (field.strip() for field in f"{line},,,".split(","))
    unit, factor = standardise_unit(unit_name or "µV")  # the format's default
    gain = factor * _parse_number(resolution or "1", f"the resolution of {key}")
    return Channel(name.replace("\\1", ",") or make_placeholder_name(index), unit), Scale(gain)


def _open_binary(header: _Header, channel_count: int, is_vectorized: bool) -> _Samples:
    byte_order = ">" if header.get_option("UseBigEndianOrder", "NO", "YES") == "YES" else "<"
    dtype = np.dtype(byte_order + _DTYPES[header.get_option("BinaryFormat", *_DTYPES)])
    for key in ("SegmentHeaderSize", "ChannelOffset"):
        header.get_option(key, "0")
    offset_bytes, frame_bytes = header.get_count("DataOffset"), channel_count * dtype.itemsize
    overhead_bytes = offset_bytes + header.get_count("TrailerSize")
    sample_count = header.get_count("DataPoints")
    if not (is_vectorized and sample_count):  # In vectorized data, `DataPoints` is the stride between channels.
        sample_count = max(sample_count, math.ceil((header.data_path.stat().st_size - overhead_bytes) / frame_bytes))
    expected_bytes = overhead_bytes + sample_count * frame_bytes
    check_size(header.data_path, expected_bytes)

    def read_block(indices: Sequence[int], start: int, stop: int) -> NDArray[Any]:
        check_size(header.data_path, expected_bytes)
        shape = channel_count, sample_count
        counts = np.memmap(header.data_path, dtype, "r", offset_bytes, shape, "C" if is_vectorized else "F")
        return np.array(counts[list(indices), start:stop], dtype.newbyteorder("="), order="C")

    return _Samples(sample_count, read_block)


def _read_ascii(header: _Header, channel_count: int, is_vectorized: bool) -> _Samples:
    """Load the whole file. A line is one channel if `is_vectorized`, and otherwise one sample of every channel."""
    comma_replacement = "." if header.get_option("DecimalSymbol", ".", ",") == "," else " "
    skipped_column_count, file_name = header.get_count("SkipColumns"), header.data_path.name
    with header.data_path.open(encoding="latin-1") as file:
        lines = (line.replace(",", comma_replacement) for line in islice(file, header.get_count("SkipLines"), None))
        try:
            values = np.loadtxt((line.split(None, skipped_column_count)[-1] for line in lines if line.strip()), ndmin=2)
        except ValueError:
            raise DataError(
                f"{file_name} is truncated or corrupt: after SkipLines and SkipColumns, "
                "expected the same number of numeric values in every line"
            ) from None
    values = values if is_vectorized else values.T
    expected_sample_count = header.get_count("DataPoints") or values.shape[1]
    if values.shape != (channel_count, expected_sample_count):
        raise DataError(
            f"{file_name}: expected {channel_count} channels of {expected_sample_count:,} samples, "
            f"found {len(values):,} of {values.shape[1]:,}; copy or export it again"
        )
    return _Samples(values.shape[1], lambda indices, start, stop: values[list(indices), start:stop])


def _insert_pauses(stored: Stored, marker_path: Path) -> Stored:
    """Move each segment to the time of day in its `New Segment` marker, which the recorder writes after a pause."""
    time_by_frame = {
        int(position) - 1: datetime.strptime(timestamp.decode(), "%Y%m%d%H%M%S%f")
        for position, timestamp in _NEW_SEGMENT.findall(marker_path.read_bytes())
        if 0 < int(position) <= stored.frames
    }
    if len(time_by_frame) < 2 or 0 not in time_by_frame:
        return stored
    first_frames, paused_frame_count, onsets = sorted(time_by_frame), 0, []
    for first_frame in first_frames:
        elapsed_s = (time_by_frame[first_frame] - time_by_frame[0]).total_seconds()
        paused_frame_count = max(paused_frame_count, round(elapsed_s * stored.frame_rate_hz) - first_frame)
        onsets.append(first_frame + paused_frame_count)
    segments = gaps.split_segments(stored.load, first_frames, onsets, int(stored.frames))
    return gaps.join_segments(stored.channels, segments, stored.frame_rate_hz)
