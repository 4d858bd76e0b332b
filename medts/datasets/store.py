"""The Parquet store of signals: a few files of consecutive recordings, divided into rows of bounded size.

Arrays are converted through their buffers: `pa.array` and `to_numpy` would import pandas, in every worker.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from medts.errors import RESTORE_HINT, DataError
from medts.schemas import SIGNALS
from medts.signals.digital import DigitalLoader, Scale, convert_to_physical
from medts.signals.recording import CHUNK_VALUES, Signal, Stream

GROUP_VALUES = CHUNK_VALUES // 4
"""The number of sample values at which a row group is flushed."""


class _Row(NamedTuple):
    """The columns of SIGNALS."""

    record: bytes
    start: int
    signal: Signal = np.empty(0, np.float32)
    counts: NDArray[np.int16] = np.empty(0, np.int16)
    scales: NDArray[np.float64] = np.empty(0)


def write_signals(streams: Iterable[tuple[str, Stream]], path: Path) -> None:
    """Write the (record, stream) pairs of `streams` to `path`, buffering one row group at a time."""
    # Dictionary encoding suits the floats, which mostly derive from integers. Compressing counts triples the time.
    signal_column = "signal.list.element"
    options = {"use_dictionary": [signal_column], "compression": {signal_column: "snappy"}, "write_statistics": False}
    with pq.ParquetWriter(path, SIGNALS.arrow_schema, write_page_checksum=True, **options) as writer:
        rows, value_count = [], 0
        for row in (row for record, stream in streams for row in _iter_rows(record.encode(), stream)):
            rows.append(row)
            value_count += row.signal.size + row.counts.size
            if value_count >= GROUP_VALUES:
                writer.write_table(_build_table(rows))
                rows, value_count = [], 0
        if rows:
            writer.write_table(_build_table(rows))


def _iter_rows(record: bytes, stream: Stream) -> Iterator[_Row]:
    """Yield a row per chunk of `stream`: 16-bit counts with their scales if available, otherwise physical values."""
    load = stream.load
    for start, stop in stream.get_chunk_ranges():
        if not isinstance(load, DigitalLoader):
            yield _Row(record, start, load(start, stop))
        elif (counts := load.counts(start, stop)).dtype == "<i2":
            yield _Row(record, start, counts=counts, scales=np.fromiter(chain(*load.scales), np.float64))
        else:
            yield _Row(record, start, convert_to_physical(counts, load.scales))


def _build_table(rows: Sequence[_Row]) -> pa.Table:
    records, starts, signals, counts, scales = zip(*rows, strict=True)
    columns = [
        _build_binary_array([np.frombuffer(record, np.uint8) for record in records], pa.large_string()),
        _build_numeric_array(np.array(starts, np.int64)),
        _build_list_array(signals, np.float32),
        _build_binary_array(counts, pa.large_binary()),
        _build_list_array(scales, np.float64),
    ]
    return pa.Table.from_arrays(columns, schema=SIGNALS.arrow_schema)


def _build_numeric_array(values: NDArray[Any]) -> pa.Array:
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def _build_list_array(arrays: Sequence[NDArray[Any]], dtype: type[np.floating]) -> pa.Array:
    offsets = np.cumsum([0, *(array.size for array in arrays)])
    return pa.LargeListArray.from_arrays(
        _build_numeric_array(offsets), _build_numeric_array(np.concatenate(arrays, None, dtype=dtype))
    )


def _build_binary_array(arrays: Sequence[NDArray[Any]], data_type: pa.DataType) -> pa.Array:
    offsets, content = np.cumsum([0, *(array.nbytes for array in arrays)]), np.concatenate(arrays, None)
    return pa.Array.from_buffers(data_type, len(arrays), [None, pa.py_buffer(offsets), pa.py_buffer(content)])


class _RowLocation(NamedTuple):
    """The first sample of a row, and its file, row group and index within the row group."""

    start: int
    path: Path
    group: int
    position: int


class SignalStore:
    """Random access to stored signals. Reading in write order decodes each row group once."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._locations: dict[str, list[_RowLocation]] = defaultdict(list)
        self._read_cached_group = lru_cache(maxsize=4)(_read_group)
        for path in sorted(directory.glob("*.parquet")):
            with SIGNALS.opened(path) as file:
                row_counts = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
                locations = (
                    (group, position) for group, row_count in enumerate(row_counts) for position in range(row_count)
                )
                rows = file.read(["record", "start"], use_threads=False).to_pydict()
                for record, start, location in zip(rows["record"], rows["start"], locations, strict=True):
                    self._locations[record].append(_RowLocation(start, path, *location))

    def get_row_group(self, record: str) -> tuple[Path, int]:
        """Return the file and row group in which `record` begins. Records that share them are best read together."""
        first_location = self._get_locations(record)[0]
        return first_location.path, first_location.group

    def open_stream(self, record: str, samples: int, rate_hz: float, channels: Sequence[str], unit: str) -> Stream:
        """Open `record`, which has `samples` samples at `rate_hz` on `channels`, all in `unit`."""
        locations = self._get_locations(record)
        stops = [*(location.start for location in locations[1:]), samples]

        def load_range(start: int, stop: int) -> Signal:
            chunks = [
                self._read_chunk(
                    location,
                    (len(channels), end - location.start),
                    max(start - location.start, 0),
                    stop - location.start,
                )
                for location, end in zip(locations, stops, strict=True)
                if location.start <= stop and start <= end
            ]
            return chunks[0] if len(chunks) == 1 else np.concatenate(chunks, axis=1)

        return Stream(load_range, samples, rate_hz, tuple(channels), (unit,) * len(channels))

    def _get_locations(self, record: str) -> list[_RowLocation]:
        if not (locations := self._locations.get(record)):
            raise DataError(f"{self._directory}: lacks the signal of {record}. {RESTORE_HINT}")
        return locations

    def _read_chunk(self, location: _RowLocation, shape: tuple[int, int], start: int, stop: int) -> Signal:
        values, scales = self._read_cached_group(location.path, location.group)[location.position]
        if values.size != shape[0] * shape[1]:
            raise DataError(
                f"{location.path}: a signal has {values.size:,} values, not {shape[0]} × {shape[1]:,}. {RESTORE_HINT}"
            )
        chunk = values.reshape(shape)[:, start:stop]
        return convert_to_physical(chunk, scales) if scales else chunk.copy()


def _read_group(path: Path, group: int) -> list[tuple[NDArray[Any], tuple[Scale, ...]]]:
    """Return the values of each row in row group `group` of `path`, with their scales if they are counts."""
    with SIGNALS.opened(path) as file:
        table = file.read_row_group(group, use_threads=False)
        if len(table) != file.metadata.row_group(group).num_rows:
            raise ValueError(f"row group {group} lacks rows")
        signals = [np.from_dlpack(row.values) for row in table["signal"]]
        if "counts" not in table.column_names:  # format 1
            return [(signal, ()) for signal in signals]
        return [
            (signal, ()) if signal.size else (np.frombuffer(counts.as_buffer(), "<i2"), _decode_scales(scales.values))
            for signal, counts, scales in zip(signals, table["counts"], table["scales"], strict=True)
        ]


def _decode_scales(values: pa.Array) -> tuple[Scale, ...]:
    return tuple(map(Scale._make, np.from_dlpack(values).reshape(-1, len(Scale._fields)).tolist()))
