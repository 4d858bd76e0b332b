"""Extract windows from a recording. Training and inference both call `extract_windows`."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import CHUNK_VALUES, Signal, Stream
from medts.signals.resampling import resample


def preprocess_stream(stream: Stream, preprocessing: Preprocessing) -> Stream:
    """Resample and filter `stream` as specified by `preprocessing`."""
    return resample(
        stream, preprocessing.rate_hz, preprocessing.resampling, preprocessing.highpass_hz, preprocessing.lowpass_hz
    )


def extract_windows(
    stream: Stream, preprocessing: Preprocessing, *, drop_incomplete: bool = True
) -> Iterator[tuple[NDArray[np.intp], Signal]]:
    """Yield batches of (start indices, windows [n, channels, time]) from `stream`, both at `preprocessing.rate_hz`.

    With `drop_incomplete`, a window that overlaps a long gap or the end of the recording is dropped. Otherwise it
    contains NaN there.
    """
    for starts, windows in _iterate_window_batches(
        preprocess_stream(stream, preprocessing), preprocessing, drop_incomplete, stream.rate_hz
    ):
        selection = np.isfinite(windows).all((1, 2)) if drop_incomplete else slice(None)
        yield starts[selection], windows[selection]


def estimate_value_count(stream: Stream, preprocessing: Preprocessing) -> float:
    """Estimate how many values `extract_windows` processes for `stream`, including upsampling and window overlap."""
    overlap_factor = preprocessing.window_samples / (preprocessing.step_samples or preprocessing.window_samples)
    return (
        len(stream.channels) * stream.duration_s * max(stream.rate_hz, preprocessing.rate_hz) * max(1, overlap_factor)
    )


def _iterate_window_batches(
    stream: Stream, preprocessing: Preprocessing, drop_incomplete: bool, source_rate_hz: float
) -> Iterator[tuple[NDArray[np.intp], Signal]]:
    """Yield windows of the preprocessed `stream`. `source_rate_hz`, its original rate, limits the batch size."""
    window_samples = preprocessing.window_samples
    if preprocessing.align == "beats":
        from medts.signals.beats import extract_beat_windows

        yield extract_beat_windows(stream.read().signal, stream.rate_hz, window_samples)
        return
    step_samples = preprocessing.step_samples or window_samples
    first_start = stream.samples // 2 % step_samples if preprocessing.align == "middle" else 0
    start_limit = stream.samples - window_samples + 1 if drop_incomplete else stream.samples
    starts = np.arange(first_start, start_limit, step_samples)
    values_per_window = (
        len(stream.channels) * max(step_samples, window_samples) * max(1, source_rate_hz / stream.rate_hz)
    )
    batch_size = max(1, int(CHUNK_VALUES / values_per_window))
    for index in range(0, len(starts), batch_size):
        batch_starts = starts[index : index + batch_size]
        stop = int(batch_starts[-1]) + window_samples
        chunk = stream.load(int(batch_starts[0]), min(stop, stream.samples))
        if stop > stream.samples:
            chunk = np.pad(chunk, ((0, 0), (0, stop - stream.samples)), constant_values=np.nan)
        yield batch_starts, sliding_window_view(chunk, window_samples, axis=1)[:, ::step_samples].swapaxes(0, 1)
