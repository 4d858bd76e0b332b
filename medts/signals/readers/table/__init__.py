"""Read a signal saved as text, with a row for each sample.

`layout` detects the separator, the header and the columns from the first lines, using `devices` for the headers of
known devices. `rows` parses the rest in batches, `counters` finds sample counters among the channels, and `timing`
finds the rate and the gaps. The samples are written to a temporary file, so the text is parsed only once.
"""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from medts.errors import DataError
from medts.signals.channels import is_ecg, is_electrode
from medts.signals.readers import gaps
from medts.signals.readers.stored import MAX_CHANNELS, Channel, Stored, check_limit
from medts.signals.readers.table.columns import Role
from medts.signals.readers.table.counters import SampleCounter, detect_counter
from medts.signals.readers.table.layout import HEAD_SIZE, Layout, detect_layout
from medts.signals.readers.table.rates import resolve_rate
from medts.signals.readers.table.rows import Batch, LineReader, read_batches
from medts.signals.readers.table.timing import (
    CounterTracker,
    DeviceTimeTracker,
    EmptyRowTracker,
    GapTracker,
    RateEstimator,
)
from medts.signals.readers.text import detect_encoding
from medts.signals.recording import CHUNK_VALUES, Signal

MIN_CACHED_FILE_BYTES = 1 << 22
MIN_UNIDENTIFIED_ROW_COUNT = 100


class _Block(NamedTuple):
    """The rows below one header."""

    line_number: int  # of the header's first line
    channels: list[Channel]
    rate_hz: float
    start_s: float | None  # None: the header states no time
    row_count: int
    lost_by_row: dict[int, int]


class _SampleFile:
    """Rows of float32 in a temporary file, which stays in memory while it is small."""

    def __init__(self) -> None:
        self.row_count = 0
        self._channel_count = 0
        self._file = SpooledTemporaryFile(max_size=4 * CHUNK_VALUES)  # noqa: SIM115 - open while the stream exists
        self._lock = Lock()
        weakref.finalize(self, self._file.close)

    def append_samples(self, samples: NDArray[np.float64]) -> None:
        """Append `samples` of shape [channels, time]."""
        self._file.write(samples.T.astype(np.float32).tobytes())
        self._channel_count = len(samples)
        self.row_count += samples.shape[1]

    def load_samples(self, channel_indices: Sequence[int], start: int, stop: int) -> Signal:
        row_bytes = 4 * self._channel_count
        with self._lock:
            self._file.seek(start * row_bytes)
            content = self._file.read((stop - start) * row_bytes)
        return np.frombuffer(content, np.float32).reshape(-1, self._channel_count).T[list(channel_indices)]


def open_file(path: Path, rate_hz: float | None) -> Stored:
    """Parse the table at `path`. The last large one is cached, as callers often open a recording several times."""
    status = path.stat()
    if status.st_size < MIN_CACHED_FILE_BYTES:
        return _parse_table(path, rate_hz)
    return _parse_cached_table(path, rate_hz, (status.st_ino, status.st_size, status.st_ctime_ns))


def contains_signal(path: Path) -> bool:
    """Distinguish a signal from a label sheet.

    A signal identifies no subject. It has a device header, a time column or a known channel name; or it has
    `MIN_UNIDENTIFIED_ROW_COUNT` rows, with a stated rate or only numbers.
    """
    with _open_lines(path) as reader:
        layout = detect_layout(reader.peek_head())
        roles = {column.role for column in layout.columns}
        if Role.CHANNEL not in roles or Role.IDENTIFIER in roles:
            return False
        has_known_name = any(is_ecg(column.name, column.unit) or is_electrode(column.name) for column in layout.columns)
        if layout.device_header or (layout.has_names and (layout.time_index is not None or has_known_name)):
            return True
        if not layout.stated_rates_hz and (layout.has_names or Role.IGNORED in roles):
            return False
        return len(next(read_batches(reader, layout)).line_numbers) >= MIN_UNIDENTIFIED_ROW_COUNT


@contextmanager
def _open_lines(path: Path) -> Iterator[LineReader]:
    with path.open("rb") as binary_file:
        encoding = detect_encoding(binary_file.read(HEAD_SIZE))
    with path.open(encoding=encoding, errors="replace") as file:
        yield LineReader(file)


@lru_cache(maxsize=1)
def _parse_cached_table(path: Path, rate_hz: float | None, _file_signature: tuple[int, ...]) -> Stored:
    return _parse_table(path, rate_hz)


def _parse_table(path: Path, rate_hz: float | None) -> Stored:
    samples = _SampleFile()
    with _open_lines(path) as reader:
        blocks = [_parse_block(reader, rate_hz, samples)]
        while reader.peek_head():
            blocks.append(_parse_block(reader, rate_hz, samples))

    lost_by_row = _merge_block_gaps(blocks)
    gap_rows = sorted(lost_by_row)
    lost_totals = accumulate(lost_by_row[row] for row in gap_rows)
    onsets = [row + lost_total for row, lost_total in zip(gap_rows, lost_totals, strict=True)]
    segments = gaps.split_segments(samples.load_samples, [0, *gap_rows], [0, *onsets], samples.row_count)
    return gaps.join_segments(blocks[0].channels, segments, blocks[0].rate_hz)


def _parse_block(reader: LineReader, specified_rate_hz: float | None, samples: _SampleFile) -> _Block:
    """Parse the next header of `reader` and the rows below it, and append their channels to `samples`."""
    line_number, first_row = reader.line_number, samples.row_count
    layout = detect_layout(reader.peek_head())
    header = layout.device_header
    check_limit("channels", len(layout.columns), MAX_CHANNELS)
    if not layout.select_columns(Role.CHANNEL):
        raise DataError("it contains no signal: no column of numbers could be a channel")

    batches = read_batches(reader, layout)
    if (first_batch := next(batches, None)) is None:
        raise DataError("it contains no signal: found no rows of numbers")
    counters = _detect_counters(first_batch, layout)
    columns = {index: column for index, column in layout.select_columns(Role.CHANNEL).items() if index not in counters}
    if not columns:
        raise DataError("it contains no signal: each column of numbers is a sample counter or a time")

    trackers = _create_gap_trackers(layout, counters, specified_rate_hz, line_number + layout.header_line_count - 1)
    scales = np.array([[column.scale or 1] for column in columns.values()])
    for batch in chain([first_batch], batches):
        samples.append_samples(np.stack([batch.values[index] for index in columns]) * scales)
        for tracker in trackers:
            tracker.add_batch(batch)

    row_count = samples.row_count - first_row
    if header and row_count < (expected_count := header.parse_sample_count()):
        raise DataError(
            f"it is truncated: its header states {expected_count:,} samples, and it has {row_count:,}; "
            "copy or export it again"
        )
    if isinstance(trackers[0], RateEstimator):
        rate_hz = trackers[0].estimate_rate_hz()
    else:
        rate_hz = resolve_rate(layout.stated_rates_hz, specified_rate_hz)
    channels = [Channel(column.name, column.unit, declared_type=column.declared_type) for column in columns.values()]
    lost_by_row = {row: count for tracker in trackers for row, count in tracker.get_gaps().items()}
    return _Block(line_number, channels, rate_hz, header.parse_start_s() if header else None, row_count, lost_by_row)


def _detect_counters(batch: Batch, layout: Layout) -> dict[int, SampleCounter]:
    """Return the counters by column index. A channel that a device header declares is never one."""
    candidates = layout.select_columns(Role.COUNTER)
    if not layout.device_header:
        candidates |= layout.select_columns(Role.CHANNEL)
    counters = {index: detect_counter(batch.values[index], column.unit) for index, column in candidates.items()}
    return {index: counter for index, counter in counters.items() if counter}


def _create_gap_trackers(
    layout: Layout, counters: dict[int, SampleCounter], specified_rate_hz: float | None, last_header_line: int
) -> list[GapTracker]:
    """Select the evidence for gaps. Where two trackers report a gap before the same row, the later one is used."""
    header, time_index = layout.device_header, layout.time_index
    if time_index is not None and not header:
        if specified_rate_hz is None and len(layout.stated_rates_hz) == 1:
            return [RateEstimator(time_index, layout.columns[time_index], *layout.stated_rates_hz, "the stated rate")]
        return [RateEstimator(time_index, layout.columns[time_index], specified_rate_hz, "rate_hz")]

    rate_hz = resolve_rate(layout.stated_rates_hz, specified_rate_hz)
    if not rate_hz > 0:
        raise DataError(f"expected a sampling rate above 0 Hz, found {rate_hz:g}")
    trackers: list[GapTracker] = []
    if counters:
        trackers.append(CounterTracker(*next(iter(counters.items()))))
    if time_index is not None and header:
        column, has_arrival_times = layout.columns[time_index], header.format.has_arrival_times
        trackers.append(DeviceTimeTracker(time_index, column, rate_hz, has_arrival_times=has_arrival_times))
    if trackers:
        return trackers
    return [EmptyRowTracker(last_header_line)]


def _merge_block_gaps(blocks: list[_Block]) -> dict[int, int]:
    """Return the number of lost samples by row of the entire table, including the pauses between `blocks`."""
    first_block = blocks[0]
    lost_by_row: dict[int, int] = {}
    first_row = end_sample = 0
    for block in blocks:
        lost_by_row |= {first_row + row: count for row, count in block.lost_by_row.items()}
        if block is not first_block:
            pause_length = _compute_block_onset(block, first_block, min_onset=end_sample) - end_sample
            lost_by_row[first_row] = lost_by_row.get(first_row, 0) + pause_length
            end_sample += pause_length
        first_row += block.row_count
        end_sample += block.row_count + sum(block.lost_by_row.values())
    return lost_by_row


def _compute_block_onset(block: _Block, first_block: _Block, min_onset: int) -> int:
    """Return the sample at which `block` starts. Raise `DataError` if it cannot continue `first_block`."""
    if (block.channels, block.rate_hz) != (first_block.channels, first_block.rate_hz):
        cause = "has other channels, units or another sampling rate than the first block"
    elif block.start_s is None or first_block.start_s is None:
        cause = "has no start time relative to the first block"
    elif (onset := round((block.start_s - first_block.start_s) * block.rate_hz)) < min_onset:
        cause = "starts before the previous block ends"
    else:
        return onset
    raise DataError(f"the block at line {block.line_number} {cause}; export each block to its own file")
