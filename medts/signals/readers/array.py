"""NumPy arrays, with time along the longer axis. The format has no channel names, units or sampling rate."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from medts.errors import DataError
from medts.signals.readers.stored import MAX_CHANNELS, Channel, Stored, check_limit, check_size, make_placeholder_name
from medts.signals.recording import UNCALIBRATED, Signal

MIN_SIGNAL_SAMPLE_COUNT = 100
"""File discovery treats a shorter array as metadata."""


def open_file(path: Path, rate_hz: float | None) -> Stored:
    """Open the `.npy` file at `path` with the sampling rate `rate_hz`, which is required."""
    shape = _map_array(path).shape
    if rate_hz is None:
        raise DataError("an array does not state its sampling rate; specify rate_hz")
    # A memory map that stayed open would keep every page that it had read in the process's memory.
    return open_array(shape, lambda index: _map_array(path)[index], rate_hz)


def contains_signal(path: Path) -> bool:
    """Return whether file discovery treats the array at `path` as a recording."""
    return is_signal_array(path, _read_header(path)[0])


def is_signal_array(path: Path, shape: Sequence[int]) -> bool:
    """Return whether file discovery treats the array of `shape` in the file at `path` as a recording."""
    return "label" not in path.stem.lower() and max(shape) >= MIN_SIGNAL_SAMPLE_COUNT


def open_array(
    shape: Sequence[int], read_slice: Callable[[tuple[slice, slice]], NDArray[Any]], rate_hz: float
) -> Stored:
    """Describe a two-dimensional array of `shape` as uncalibrated channels. `read_slice` indexes the array."""
    channel_count, sample_count = sorted(shape)
    check_limit("channels", channel_count, MAX_CHANNELS)

    def load_frames(indices: Sequence[int], start: int, stop: int) -> Signal:
        if shape[0] > shape[1]:
            block = read_slice((slice(start, stop), slice(None))).T
        else:
            block = read_slice((slice(None), slice(start, stop)))
        return np.asarray(block[list(indices)], np.float32)

    channels = [Channel(make_placeholder_name(index), UNCALIBRATED) for index in range(channel_count)]
    return Stored(channels, sample_count, rate_hz, load_frames)


def _read_header(path: Path) -> tuple[tuple[int, ...], int]:
    """Return the array's shape and the expected size of its file in bytes."""
    with path.open("rb") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        if dtype.kind not in "iuf":
            raise DataError(f"expected an array of real numbers, found {dtype.name}")
        if len(shape) not in (1, 2):
            raise DataError(f"expected an array of shape [time] or [channels, time], found {list(shape)}")
        return shape, file.tell() + dtype.itemsize * math.prod(shape)


def _map_array(path: Path) -> NDArray[Any]:
    check_size(path, _read_header(path)[1])
    return np.atleast_2d(np.load(path, mmap_mode="r"))
