"""The result of every reader module: a recording as stored in its file, with each channel at its native rate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from medts.errors import DataError
from medts.signals.channel_types import ChannelType
from medts.signals.digital import Scale, convert_to_physical
from medts.signals.recording import Signal

MAX_CHANNELS = 2048
MAX_RATE_HZ = 100_000
MAX_DAYS = 45
MAX_VALUES = 1 << 35
MAX_FRAME_VALUES = 1 << 26
MAX_LOADED_VALUES = 1 << 30
MAX_HEADER_BYTES = 1 << 22

FrameLoader = Callable[[Sequence[int], int, int], Sequence[Signal] | Signal]


class Channel(NamedTuple):
    name: str
    unit: str  # as in a `Recording`
    samples_per_frame: int = 1
    declared_type: ChannelType | None = None  # None: the type is inferred from `name`
    is_bad: bool = False
    has_gain: bool = True  # False: the values are ADC counts, to which no unit applies


@dataclass(frozen=True)
class ScaledLoader:
    """A `FrameLoader` that also exposes the underlying ADC counts. `scales` has one element per channel of the file."""

    counts: Callable[[Sequence[int], int, int], Sequence[NDArray[Any]] | NDArray[Any]]
    scales: Sequence[Scale]

    def __call__(self, channel_indices: Sequence[int], start: int, stop: int) -> list[Signal]:
        rows = zip(self.counts(channel_indices, start, stop), channel_indices, strict=True)
        return [convert_to_physical(row[np.newaxis], (self.scales[index],))[0] for row, index in rows]


@dataclass(frozen=True)
class Stored:
    """A recording divided into frames: intervals in which every channel has an integer number of samples.

    `load(channel_indices, start, stop)` returns frames [start, stop) as one array per channel, in the channel's unit.
    """

    channels: Sequence[Channel]
    frames: float  # fractional if a gap shifts the end; `load` then pads the last frame with NaN
    frame_rate_hz: float
    load: FrameLoader

    def __post_init__(self) -> None:
        if not self.channels or self.frames <= 0:
            raise DataError(f"it contains no signal: there are no {'samples' if self.channels else 'channels'}")
        if not self.frame_rate_hz > 0:
            raise DataError(f"expected a sampling rate above 0 Hz, found {self.frame_rate_hz:g}")
        max_samples_per_frame = max([channel.samples_per_frame for channel in self.channels])
        check_limit("channels", len(self.channels), MAX_CHANNELS)
        check_limit("samples per second", max_samples_per_frame * self.frame_rate_hz, MAX_RATE_HZ)
        check_limit("days of signal", self.frames / self.frame_rate_hz / 86_400, MAX_DAYS)
        check_limit("values in one data record", max_samples_per_frame * len(self.channels), MAX_FRAME_VALUES)
        check_limit("values", self.frames * max_samples_per_frame * len(self.channels), MAX_VALUES)


def check_limit(quantity: str, declared_value: float, limit: int) -> None:
    """Raise `DataError` if `declared_value` exceeds `limit` or is NaN. `quantity` names the value in the message."""
    if not declared_value <= limit:
        raise DataError(f"it declares {declared_value:,.0f} {quantity}, and the limit is {limit:,}")


def check_size(file: Path, expected_bytes: int) -> int:
    """Return the size of `file` in bytes. Raise `DataError` if it is less than `expected_bytes`."""
    if (actual_bytes := file.stat().st_size) < expected_bytes:
        raise DataError(
            f"{file.name} is truncated, shorter than its header says: expected {expected_bytes:,} bytes, "
            f"found {actual_bytes:,}; copy or export it again"
        )
    return actual_bytes


def make_placeholder_name(index: int) -> str:
    """Return the name for the unnamed channel at the zero-based `index`."""
    return f"ch{index + 1}"
