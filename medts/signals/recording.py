"""The types that every reader returns: `Recording` (in memory) and `Stream` (loaded on demand)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from medts.signals.channel_types import ChannelInfo, ChannelType, describe_channels
from medts.signals.channels import MILLIVOLTS, UNCALIBRATED
from medts.signals.digital import DigitalLoader

__all__ = ["CHUNK_VALUES", "MILLIVOLTS", "UNCALIBRATED", "Recording", "Signal", "Stream"]

Signal = NDArray[np.float32]

CHUNK_VALUES = 1 << 22
"""The number of values in one chunk, over all channels: 16 MB as float32."""


class _ChannelMetadata:
    """The channel fields of `Recording` and `Stream`. Each has one element per channel; the last two may be empty."""

    channels: tuple[str, ...]
    units: tuple[str, ...]
    declared_types: tuple[ChannelType | None, ...]
    bad_flags: tuple[bool, ...]

    @property
    def channel_info(self) -> tuple[ChannelInfo, ...]:
        """The name, unit, type and bad flag of each channel. An undeclared type is inferred from the name."""
        return describe_channels(*map(tuple, (self.channels, self.units, self.declared_types, self.bad_flags)))

    @property
    def channel_types(self) -> tuple[ChannelType, ...]:
        return tuple(channel.type for channel in self.channel_info)


@dataclass(frozen=True)
class Recording(_ChannelMetadata):
    """`signal` is float32 [channels, time], with voltages in mV and NaN where invalid or not recorded.

    A channel's unit is `MILLIVOLTS`, `UNCALIBRATED`, or the file's own unit if that is not a voltage.
    """

    signal: Signal
    rate_hz: float
    channels: tuple[str, ...]
    units: tuple[str, ...]
    declared_types: tuple[ChannelType | None, ...] = ()
    bad_flags: tuple[bool, ...] = ()

    @property
    def duration_s(self) -> float:
        return self.signal.shape[1] / self.rate_hz

    def stream(self) -> "Stream":
        """Return a `Stream` whose chunks are views of `signal`."""
        metadata = self.channels, self.units, self.declared_types, self.bad_flags
        return Stream(lambda start, stop: self.signal[:, start:stop], self.signal.shape[1], self.rate_hz, *metadata)


@dataclass(frozen=True)
class Stream(_ChannelMetadata):
    """A recording of any length, loaded on demand.

    `load(start, stop)` returns float32 [channels, stop - start], for 0 <= start <= stop <= `samples`.
    """

    load: Callable[[int, int], Signal]
    samples: int
    rate_hz: float
    channels: tuple[str, ...]
    units: tuple[str, ...]
    declared_types: tuple[ChannelType | None, ...] = ()
    bad_flags: tuple[bool, ...] = ()

    @property
    def duration_s(self) -> float:
        return self.samples / self.rate_hz

    def read(self) -> Recording:
        """Load all samples into a `Recording`."""
        metadata = self.channels, self.units, self.declared_types, self.bad_flags
        return Recording(self.load(0, self.samples), self.rate_hz, *metadata)

    def select_channels(self, indices: Sequence[int]) -> "Stream":
        """Return a stream of the channels at `indices`, in that order, with their metadata."""
        rows, channels = list(indices), self.channel_info
        names, units, _, bad_flags, declared_types = zip(*[channels[row] for row in rows], strict=True)
        metadata = names, units, declared_types, bad_flags
        return Stream(lambda start, stop: self.load(start, stop)[rows], self.samples, self.rate_hz, *metadata)

    def load_into_memory(self) -> "Stream":
        """Return a copy of the stream that is backed by memory, so that its files can be deleted."""
        if not isinstance(self.load, DigitalLoader):
            return self.read().stream()
        counts = self.load.counts(0, self.samples)
        return replace(self, load=DigitalLoader(lambda start, stop: counts[:, start:stop], self.load.scales))

    def get_chunk_ranges(self) -> list[tuple[int, int]]:
        """Return consecutive (start, stop) sample ranges of at most `CHUNK_VALUES` values each."""
        chunk_samples = max(1, CHUNK_VALUES // len(self.channels))
        return [(start, min(start + chunk_samples, self.samples)) for start in range(0, self.samples, chunk_samples)]

    def chunks(self) -> Iterator[tuple[int, Signal]]:
        """Yield the start index and the signal [channels, time] of each chunk."""
        return ((start, self.load(start, stop)) for start, stop in self.get_chunk_ranges())
