"""Discontinuous recordings: each segment is aligned to its true time, with NaN between segments."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from medts.signals.readers.stored import Channel, FrameLoader, Stored
from medts.signals.recording import Signal


class Segment(NamedTuple):
    """A segment of consecutive frames. `load` takes frame indices relative to the start of the segment."""

    onset: float  # in frames, from the start of the recording
    frame_count: int
    load: FrameLoader

    @property
    def end(self) -> float:
        return self.onset + self.frame_count


def split_segments(
    load: FrameLoader, first_frames: Sequence[int], onsets: Sequence[float], frame_count: int
) -> list[Segment]:
    """Split `frame_count` contiguously stored frames at `first_frames`, into segments that start at `onsets`."""

    def shift_load(offset: int) -> FrameLoader:
        return lambda channel_indices, start, stop: load(channel_indices, start + offset, stop + offset)

    stop_frames = [*first_frames[1:], frame_count]
    return [
        Segment(onset, stop - start, shift_load(start))
        for start, stop, onset in zip(first_frames, stop_frames, onsets, strict=True)
    ]


def join_segments(channels: Sequence[Channel], segments: Sequence[Segment], frame_rate_hz: float) -> Stored:
    """Combine `segments`, which are sorted by onset, into one recording. Each is aligned to the nearest sample."""

    def load_frames(channel_indices: Sequence[int], start: int, stop: int) -> list[Signal]:
        samples_per_frame = [channels[index].samples_per_frame for index in channel_indices]
        rows = [np.full((stop - start) * count, np.nan, np.float32) for count in samples_per_frame]
        first_index = bisect_right(segments, float(start), key=lambda segment: segment.end)
        stop_index = bisect_left(segments, float(stop), key=lambda segment: segment.onset)
        for segment in segments[first_index:stop_index]:
            segment_start = max(0, int(start - segment.onset))
            segment_stop = min(segment.frame_count, int(np.ceil(stop - segment.onset)))
            segment_rows = segment.load(channel_indices, segment_start, segment_stop)
            for row, values, count in zip(rows, segment_rows, samples_per_frame, strict=True):
                offset = round(segment.onset * count) + (segment_start - start) * count
                row[max(0, offset) : offset + len(values)] = values[max(0, -offset) : len(row) - offset]
        return rows

    return Stored(channels, segments[-1].end if segments else 0, frame_rate_hz, load_frames)
