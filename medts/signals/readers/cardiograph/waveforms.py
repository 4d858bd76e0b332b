"""Assemble the waveform groups of a cardiograph file into one recording."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from medts.errors import DataError
from medts.signals.digital import Scale, convert_to_physical
from medts.signals.readers.stored import Channel, Stored
from medts.signals.recording import Signal

CALIBRATION_MV = 1
CALIBRATION_TOLERANCE_MV = 0.03
MIN_CALIBRATION_PULSE_S = 0.1
MAX_CALIBRATION_S = 1
"""Limit on the duration of a calibration pulse, including the zeros before and after it."""


class Waveform(NamedTuple):
    """The samples of one channel. `scale` converts `counts` to the unit of `channel`."""

    channel: Channel
    counts: NDArray[Any]
    scale: Scale


class WaveformGroup(NamedTuple):
    """Channels that were sampled simultaneously. `onset_s` is relative to an origin that all groups share."""

    waveforms: Sequence[Waveform]
    rate_hz: float
    onset_s: float = 0

    @property
    def value_count(self) -> int:
        return sum(len(waveform.counts) for waveform in self.waveforms)


def assemble_groups(groups: Sequence[WaveformGroup]) -> Stored:
    """Put the groups that have the rate of the largest one on one time axis, with NaN where a lead was not recorded.

    A cardiograph with a 3 × 4 layout records its leads in consecutive groups, and repeats some in a rhythm group.
    Where groups overlap on one lead, the longer waveform takes precedence.
    """
    if not (groups := [_remove_calibration_pulse(group) for group in groups if group.value_count]):
        raise DataError("it contains no rhythm waveform, and a median beat is no recording; export the rhythm strip")
    rate_hz = max(groups, key=lambda group: group.value_count).rate_hz
    groups = [group for group in groups if group.rate_hz == rate_hz]
    origin_s = min(group.onset_s for group in groups)

    segments_by_key: dict[tuple[str, int], list[tuple[int, Waveform]]] = {}
    for group in groups:
        name_counts = Counter[str]()  # Channels of one group stay distinct even if they have the same name.
        for waveform in group.waveforms:
            name_counts[name := waveform.channel.name] += 1
            first_sample = round((group.onset_s - origin_s) * rate_hz)
            segments_by_key.setdefault((name, name_counts[name]), []).append((first_sample, waveform))
    segments = [sorted(items, key=lambda item: len(item[1].counts)) for items in segments_by_key.values()]

    def load_frames(indices: Sequence[int], start: int, stop: int) -> Signal:
        signal = np.full((len(indices), stop - start), np.nan, np.float32)
        for row, index in zip(signal, indices, strict=True):
            for first_sample, waveform in segments[index]:
                counts = waveform.counts[max(0, start - first_sample) : max(0, stop - first_sample)]
                offset = max(0, first_sample - start)
                row[offset : offset + len(counts)] = convert_to_physical(counts[np.newaxis], (waveform.scale,))[0]
        return signal

    channels = [_merge_channels([waveform.channel for _, waveform in items]) for items in segments]
    sample_count = max(first_sample + len(waveform.counts) for items in segments for first_sample, waveform in items)
    return Stored(channels, sample_count, rate_hz, load_frames)


def parse_number(text: object, field_name: str, *, is_positive: bool = False) -> float:
    """Parse a finite number with a decimal point or comma. The error names `field_name`, and never quotes `text`."""
    try:
        number = float(str(text).replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (is_positive and number <= 0):
        expectation = "a positive number" if is_positive else "a number"
        raise DataError(f"{field_name} is missing or invalid: expected {expectation}")
    return number


def _remove_calibration_pulse(group: WaveformGroup) -> WaveformGroup:
    """Truncate `group` before a trailing calibration pulse, which would be detected as a QRS complex.

    Philips cardiographs overwrite about the last 0.4 s of every lead with zeros around a rectangular pulse of 1 mV.
    Conversions to aECG keep it.
    """
    sample_counts = {len(waveform.counts) for waveform in group.waveforms}
    tail_length = math.ceil(MAX_CALIBRATION_S * group.rate_hz)
    if len(sample_counts) > 1 or sample_counts.pop() <= tail_length:
        return group
    tail = np.stack([waveform.counts[-tail_length:] for waveform in group.waveforms])
    tail = convert_to_physical(tail, tuple(waveform.scale for waveform in group.waveforms))
    is_zero = (np.abs(tail) <= CALIBRATION_TOLERANCE_MV).all(axis=0)
    is_pulse = np.abs(np.median(tail, axis=0) - CALIBRATION_MV) <= CALIBRATION_TOLERANCE_MV
    signal_indices = np.flatnonzero(~(is_zero | is_pulse))
    start = signal_indices[-1] + 1 if signal_indices.size else 0
    if not (is_zero[-1] and is_zero[start]) or is_pulse[start:].sum() < MIN_CALIBRATION_PULSE_S * group.rate_hz:
        return group
    waveforms = [waveform._replace(counts=waveform.counts[: start - tail_length]) for waveform in group.waveforms]
    return group._replace(waveforms=waveforms)


def _merge_channels(channels: Sequence[Channel]) -> Channel:
    """Combine the descriptions that several groups give for one lead."""
    if len({channel.unit for channel in channels}) > 1:
        raise DataError(f"the waveform groups of channel {channels[0].name} have incompatible units")
    return channels[0]._replace(is_bad=any(channel.is_bad for channel in channels))
