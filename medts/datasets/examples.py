"""Pair a recording's windows with their targets."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from medts.schemas import ANNOTATED, UNKNOWN_TARGET
from medts.signals.preprocessing import Preprocessing, Task
from medts.signals.recording import CHUNK_VALUES, Signal, Stream
from medts.signals.resampling import compute_source_positions
from medts.signals.waves import Wave, rasterise_waves
from medts.signals.windows import estimate_value_count, extract_windows

_MAX_STACK_VALUES = CHUNK_VALUES // 2
"""The maximum size of a stack of recordings. It fits in one batch, so each recording's windows stay contiguous."""


class Examples(NamedTuple):
    """A batch of windows of one recording, with their targets and start times."""

    signals: Signal  # [n, channels, time]
    targets: NDArray[Any]  # [n], or [n, time]
    start_s: NDArray[np.float64]
    channel: str | None

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """A mask of the windows that have at least one known target."""
        return (self.targets != UNKNOWN_TARGET).any(axis=tuple(range(1, self.targets.ndim)))

    def select_rows(self, mask: NDArray[np.bool_]) -> Examples:
        """Return the examples for which `mask` is true."""
        if mask.all():
            return self
        return Examples(self.signals[mask], self.targets[mask], self.start_s[mask], self.channel)


def iter_classification_examples(
    streams: Mapping[str, Stream], preprocessing: Preprocessing, targets: Mapping[str, int], with_gaps: Container[str]
) -> Iterator[tuple[str, Examples]]:
    """Yield (record, examples) for each of `streams`, extracting windows as `preprocessing` specifies.

    `targets` maps each record to its class index. Consecutive streams of equal length and rate are processed together,
    as the channels of one stream, except for the records in `with_gaps`.
    """

    def get_stack_key(record: str) -> object:
        is_unstackable = record in with_gaps or preprocessing.align == "beats"
        return record if is_unstackable else (streams[record].samples, streams[record].rate_hz)

    for stackable_records in (list(records) for _, records in groupby(streams, get_stack_key)):
        stack_size = max(1, int(_MAX_STACK_VALUES / estimate_value_count(streams[stackable_records[0]], preprocessing)))
        for records in (
            stackable_records[offset : offset + stack_size] for offset in range(0, len(stackable_records), stack_size)
        ):
            for starts, windows in extract_windows(
                _stack_streams([streams[record] for record in records]), preprocessing
            ):
                windows_by_record = windows.reshape(
                    len(starts), len(records), len(streams[records[0]].channels), windows.shape[2]
                )
                start_s = starts / preprocessing.rate_hz
                for record, signals in zip(
                    records, np.ascontiguousarray(windows_by_record.swapaxes(0, 1)), strict=True
                ):
                    yield record, Examples(signals, np.full(len(starts), targets[record]), start_s, None)


def _stack_streams(streams: Sequence[Stream]) -> Stream:
    """Concatenate `streams` of equal length and rate along the channel axis."""
    first_stream, stream_count = streams[0], len(streams)

    def load_range(start: int, stop: int) -> Signal:
        return np.concatenate([stream.load(start, stop) for stream in streams])

    return Stream(
        load_range,
        first_stream.samples,
        first_stream.rate_hz,
        first_stream.channels * stream_count,
        first_stream.units * stream_count,
    )


def has_any_window(stream: Stream, preprocessing: Preprocessing, task: Task) -> bool:
    """Return whether `preprocessing` extracts at least one window from `stream` for `task`."""
    if task == "classification":
        return any(len(starts) for starts, _ in extract_windows(stream, preprocessing))
    return any(len(batch.signals) for batch in iter_delineation_examples(stream, preprocessing, []))


def iter_delineation_examples(
    stream: Stream, preprocessing: Preprocessing, waves: Sequence[Wave]
) -> Iterator[Examples]:
    """Yield single-lead examples of `stream` under `preprocessing`, with per-sample targets rasterised from `waves`.

    A missing sample is set to zero, and its target to `UNKNOWN_TARGET`.
    """
    waves_by_lead = [[wave for wave in waves if wave.channel in (None, lead)] for lead in stream.channels]
    spans = [
        np.array([(wave.marks_s[0], wave.marks_s[-1]) for wave in lead_waves]).reshape(-1, 2)
        for lead_waves in waves_by_lead
    ]
    should_flatten = preprocessing.unannotated == "flatten"
    rate_hz, window_samples = preprocessing.rate_hz, preprocessing.window_samples
    for starts, windows in extract_windows(
        _flatten_unannotated(stream, waves_by_lead) if should_flatten else stream, preprocessing, drop_incomplete=False
    ):
        times_s = (
            compute_source_positions(stream, rate_hz, preprocessing.resampling, starts[0], starts[-1] + window_samples)
            / stream.rate_hz
        )
        positions = (starts - starts[0])[:, None] + np.arange(window_samples)
        for lead, lead_waves, lead_spans, signals in zip(
            stream.channels, waves_by_lead, spans, windows.swapaxes(0, 1), strict=True
        ):
            overlapping_indices = np.flatnonzero((lead_spans[:, 1] >= times_s[0]) & (lead_spans[:, 0] <= times_s[-1]))
            targets = rasterise_waves([lead_waves[index] for index in overlapping_indices], times_s)[positions]
            if should_flatten and lead_waves:
                targets = targets.clip(0)
            is_valid = np.isfinite(signals)
            examples = Examples(
                np.where(is_valid, signals, 0)[:, None],
                np.where(is_valid, targets, UNKNOWN_TARGET),
                starts / rate_hz,
                lead,
            )
            yield examples.select_rows(is_valid.sum(1) >= min(rate_hz, window_samples))


def _flatten_unannotated(stream: Stream, waves_by_lead: Sequence[Sequence[Wave]]) -> Stream:
    """Replace the samples outside each lead's annotated range by the nearest edge value, as SemiSegECG does."""
    lead_edges = []
    for lead_index, waves in enumerate(waves_by_lead):
        if marks := [mark for wave in waves if wave.wave == ANNOTATED for mark in wave.marks_s]:
            positions = np.round(np.array([min(marks), max(marks)]) * stream.rate_hz)
            bounds = np.clip(positions, 0, stream.samples - 1).astype(int)
            edge_values = [stream.load(index, index + 1)[lead_index, 0] for index in bounds]
            lead_edges.append((lead_index, *bounds, *edge_values))

    def load_range(start: int, stop: int) -> Signal:
        signal = stream.load(start, stop).copy()
        for lead_index, first, last, first_value, last_value in lead_edges:
            signal[lead_index, : max(first - start, 0)], signal[lead_index, max(last - start, 0) :] = (
                first_value,
                last_value,
            )
        return signal

    return replace(stream, load=load_range)
