"""WFDB records, with size and checksum validation. NumPy decodes format 16, and wfdb decodes the other formats."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from medts.errors import DataError
from medts.expansion import check_compression_ratio
from medts.signals.digital import Scale, convert_to_physical
from medts.signals.readers import gaps
from medts.signals.readers.stored import Channel, FrameLoader, ScaledLoader, Stored, check_limit, check_size
from medts.signals.readers.wfdb_header import Header, Line, read_header
from medts.signals.readers.wfdb_staging import stage_record
from medts.signals.recording import CHUNK_VALUES, UNCALIBRATED, Signal

MAX_SKEW_FRAMES = 1 << 20

_NULL_NAME = "~"  # the name of an absent segment or signal file
_INVALID_16 = -32768
_MATLAB_5_HEADER_BYTES = 128
_SAMPLE_BITS = {"8": 8, "80": 8, "212": 12, "16": 16, "61": 16, "160": 16, "24": 24, "32": 32}
_SAMPLE_BYTES = {name: bits / 8 for name, bits in _SAMPLE_BITS.items()} | {"310": 4 / 3, "311": 4 / 3}


class _DecodeCache:
    """Caches the last decoded block, so that a short record is decoded once for both its checksum and its signal."""

    _last: tuple[object, Any] = None, None

    def __call__(self, decode: Callable[..., Any], *arguments: object) -> Any:
        key, block = self._last
        if key != arguments:
            block = decode(*arguments)
            self._last = arguments, block
        return block


def open_file(path: Path) -> Stored:
    """Open the single-segment or multi-segment record whose header is at `path`."""
    header = read_header(path)
    if header.segments is not None:
        return _open_segments(path, header)
    return _Segment(path, header, _DecodeCache()).open_stored()


def list_companion_files(path: Path) -> list[Path]:
    """List the files that the header at `path` refers to."""
    header = read_header(path)
    files = [*_get_signal_paths(path, header).values()]
    for segment in _get_segment_paths(path, header).values():
        files.append(segment)
        if segment.exists():
            files += _get_signal_paths(segment, _read_segment_header(segment)).values()
    return files


def _get_signal_paths(path: Path, header: Header) -> dict[str, Path]:
    return {name: path.parent / name for name in dict.fromkeys(header.files) if name != _NULL_NAME}


def _get_segment_paths(path: Path, header: Header) -> dict[str, Path]:
    return {name: path.with_name(f"{name}.hea") for name, _ in header.segments or () if name != _NULL_NAME}


def _read_segment_header(path: Path) -> Header:
    if (header := read_header(path)).segments is not None:
        raise DataError(f"its segment {path.stem} has nested segments, which WFDB does not allow")
    return header


def _check_matlab_offset(signal_path: Path, offset_bytes: int) -> None:
    """Reject a `.mat` file that was saved again in version 5, if no checksum would detect the shifted samples."""
    with signal_path.open("rb") as file:
        if offset_bytes < _MATLAB_5_HEADER_BYTES and file.read(6) == b"MATLAB":
            raise DataError(
                f"its header locates the samples at byte {offset_bytes} of {signal_path.name}, as in MATLAB version 4, "
                "but that file has version 5 or later; restore it, or save it with -v4"
            )


def _decode_format_16(
    signal_path: Path, offset_bytes: int, signal_count: int, start: int, stop: int
) -> NDArray[np.int16]:
    with signal_path.open("rb", buffering=0) as file:
        file.seek(offset_bytes + 2 * signal_count * start)
        content = file.read(2 * signal_count * (stop - start))
    return np.frombuffer(content, "<i2").reshape(stop - start, signal_count).T.copy()


def _decode_with_wfdb(
    path: Path, file_names: tuple[str, ...], start: int, stop: int, is_aligned: bool
) -> Sequence["np.ma.MaskedArray"]:
    """Decode frames [start, stop) of all signals. wfdb decodes every signal of a file even if fewer are selected."""
    import wfdb

    options = {"layout": "expanded", "kind": "digital", "resolution": 32}
    with stage_record(path, file_names) as staged_path:
        alignment = "aligned" if is_aligned else "raw"
        record = wfdb.read_record(staged_path, start=start, stop=stop, signal_alignment=alignment, **options)
    return record.signals.values


@lru_cache(maxsize=64)
def _get_format_16_scales(lines: tuple[Line, ...]) -> tuple[Scale, ...] | None:
    """Return the scales of `lines` if they describe a contiguous int16 array [frames, signals], and otherwise None."""
    storage_formats = {(line.format, line.channel.samples_per_frame, line.skew, line.offset_bytes) for line in lines}
    if storage_formats != {("16", 1, 0, lines[0].offset_bytes)}:
        return None
    return tuple(line.scale._replace(invalid=_INVALID_16) for line in lines)


class _Segment:
    """A header with signal lines: a single-segment record, or one segment of a multi-segment record."""

    def __init__(self, path: Path, header: Header, decode_cache: _DecodeCache) -> None:
        self.path, self.header, self.decode_cache = path, header, decode_cache
        self.channels = [line.channel for line in header.lines]
        self.files = _get_signal_paths(path, header)
        is_single_file = len(self.files) == 1 and _NULL_NAME not in header.files
        self.format_16_scales = _get_format_16_scales(header.lines) if is_single_file else None
        self.has_unverified_checksums = bool(any(header.checksums) and header.frames)

    def open_stored(self) -> Stored:
        if len(self.channels) != self.header.signals:
            raise DataError(f"{self.path.name} declares {self.header.signals:,} signals but lists {len(self.channels)}")
        load = ScaledLoader(self._read_counts, self.format_16_scales) if self.format_16_scales else self._load_frames
        return Stored(self.channels, self._count_frames(), self.header.rate_hz, load)

    def _count_frames(self) -> int:
        """Return the header's frame count, validated against each file's size, or else infer it from the sizes."""
        declared_frame_count, frame_counts = self.header.frames or 0, []
        for name, file in self.files.items():
            lines = [
                line for line, file_name in zip(self.header.lines, self.header.files, strict=True) if file_name == name
            ]
            check_limit("frames of skew", max([line.skew for line in lines]), MAX_SKEW_FRAMES)
            values_per_frame = sum([line.channel.samples_per_frame for line in lines])
            offset_bytes = lines[0].offset_bytes
            if not self.has_unverified_checksums and name.lower().endswith(".mat"):
                _check_matlab_offset(file, offset_bytes)
            if sample_bytes := _SAMPLE_BYTES.get(lines[0].format):
                frame_bytes = values_per_frame * sample_bytes
                file_bytes = check_size(file, offset_bytes + math.floor(declared_frame_count * frame_bytes))
                frame_counts.append(int((file_bytes - offset_bytes) / frame_bytes))
            else:  # FLAC
                check_compression_ratio(2 * declared_frame_count * values_per_frame, check_size(file, offset_bytes))
        return declared_frame_count or min(frame_counts, default=0)

    def _read_counts(self, channel_indices: Sequence[int], start: int, stop: int) -> NDArray[np.int16]:
        self._verify_checksums()
        return self._read_format_16(start, stop).take(channel_indices, 0)

    def _read_format_16(self, start: int, stop: int) -> NDArray[np.int16]:
        offset_bytes = self.header.lines[0].offset_bytes
        return self.decode_cache(
            _decode_format_16, self.files[self.header.files[0]], offset_bytes, len(self.channels), start, stop
        )

    def _load_frames(self, channel_indices: Sequence[int], start: int, stop: int) -> list[Signal]:
        self._verify_checksums()
        counts = self.decode_cache(_decode_with_wfdb, self.path, tuple(self.files), start, stop, True)
        rows = [
            convert_to_physical(counts[index].data[None], (self.header.lines[index].scale,))[0]
            for index in channel_indices
        ]
        for row, index in zip(rows, channel_indices, strict=True):
            row[np.ma.getmaskarray(counts[index])] = np.nan
        return rows

    def _verify_checksums(self) -> None:
        if not self.has_unverified_checksums:
            return
        frame_count = self.header.frames or 0
        chunk_frames = max(1, CHUNK_VALUES // sum([channel.samples_per_frame for channel in self.channels]))
        checksums = sum(
            self._compute_checksums(start, min(start + chunk_frames, frame_count))
            for start in range(0, frame_count, chunk_frames)
        )
        if mismatched_names := [
            channel.name
            for channel, file, expected_checksum, actual_checksum in zip(
                self.channels, self.header.files, self.header.checksums, np.asarray(checksums).tolist(), strict=True
            )
            if expected_checksum is not None and file != _NULL_NAME and (actual_checksum - expected_checksum) % 65_536
        ]:
            raise DataError(
                f"the checksum of {', '.join(mismatched_names)} in {self.path.name} does not match the samples; "
                "the record is corrupt or was edited, so copy it again"
            )
        self.has_unverified_checksums = False

    def _compute_checksums(self, start: int, stop: int) -> NDArray[np.int16]:
        """Return the sum of each signal over frames [start, stop), with the 16-bit overflow of WFDB checksums."""
        if self.format_16_scales:
            return self._read_format_16(start, stop).sum(1, dtype=np.int16)
        is_aligned = not any(line.skew for line in self.header.lines)
        rows = self.decode_cache(_decode_with_wfdb, self.path, tuple(self.files), start, stop, is_aligned)
        return np.array([row.data.sum(dtype=np.int16) for row in rows])


def _open_segments(path: Path, header: Header) -> Stored:
    """Open the multi-segment record with `header` at `path`.

    The first segment defines the channels. In a variable layout it is empty, and the others contain subsets of them.
    """
    decode_cache, segment_entries = _DecodeCache(), header.segments or ()
    segments = {
        name: _Segment(file, _read_segment_header(file), decode_cache)
        for name, file in _get_segment_paths(path, header).items()
    }
    layout = next(iter(segments.values())).channels if segments else []
    units = [set[str]() for _ in layout]

    @cache
    def open_segment(name: str) -> Stored:
        stored = segments[name].open_stored()
        is_variable_layout = segment_entries[0][1] == 0
        index_map = _map_channel_indices(layout, segments[name], by_name=is_variable_layout)
        for layout_index, segment_index in index_map.items():
            units[layout_index].add(stored.channels[segment_index].unit)
        return Stored(layout, stored.frames, stored.frame_rate_hz, _remap_loader(stored.load, index_map, layout))

    aligned_segments, onset = [], 0
    for name, frame_count in segment_entries:
        if frame_count and name != _NULL_NAME:
            if (stored := open_segment(name)).frames < frame_count or stored.frame_rate_hz != header.rate_hz:
                raise DataError(f"its segment {name} differs from the main header in length or rate")
            aligned_segments.append(gaps.Segment(onset, frame_count, stored.load))
        onset += frame_count
    # An empty final segment preserves a trailing gap.
    aligned_segments.append(gaps.Segment(onset, 0, _remap_loader(lambda *_: [], {}, layout)))
    channels = [
        channel._replace(unit=channel_units.pop() if len(channel_units) == 1 else UNCALIBRATED)
        for channel, channel_units in zip(layout, units, strict=True)
    ]
    return gaps.join_segments(channels, aligned_segments, header.rate_hz)


def _map_channel_indices(layout: Sequence[Channel], segment: _Segment, *, by_name: bool) -> dict[int, int]:
    """Map the index in `layout` of each channel that `segment` contains to its index in `segment`."""
    names = [channel.name for channel in segment.channels]
    index_map = dict(enumerate(range(min(len(layout), len(names)))))
    if by_name:
        if len(set(names)) < len(names):
            raise DataError(
                f"its segment {segment.path.stem} repeats a channel name, so its channels cannot be matched"
            )
        index_map = {
            layout_index: names.index(channel.name)
            for layout_index, channel in enumerate(layout)
            if channel.name in names
        }
    if any(
        layout[layout_index].samples_per_frame != segment.channels[segment_index].samples_per_frame
        for layout_index, segment_index in index_map.items()
    ):
        raise DataError(f"its segment {segment.path.stem} changes the rate of a channel")
    return index_map


def _remap_loader(load: FrameLoader, index_map: dict[int, int], layout: Sequence[Channel]) -> FrameLoader:
    """Wrap a segment's `load` to take indices into `layout`. A channel that is absent from `index_map` is NaN."""

    def load_in_layout(channel_indices: Sequence[int], start: int, stop: int) -> list[Signal]:
        present_indices = [index for index in channel_indices if index in index_map]
        segment_indices = [index_map[index] for index in present_indices]
        segment_rows = load(segment_indices, start, stop) if segment_indices else ()
        rows = dict(zip(present_indices, segment_rows, strict=True))
        return [
            rows[index]
            if index in rows
            else np.full((stop - start) * layout[index].samples_per_frame, np.nan, np.float32)
            for index in channel_indices
        ]

    return load_in_layout
