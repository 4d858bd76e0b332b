"""Convert a `Stored` recording to a `Stream` of selected channels at one rate, loaded in blocks of bounded size."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from medts.errors import DataError
from medts.signals.digital import DigitalLoader
from medts.signals.readers.read_errors import translate_read_errors
from medts.signals.readers.stored import MAX_LOADED_VALUES, ScaledLoader, Stored
from medts.signals.recording import CHUNK_VALUES, MILLIVOLTS, Signal, Stream

_MARGIN_SAMPLES = 32  # exceeds the radius of the interpolation filter, which prevents edge effects between blocks


def build_stream(stored: Stored, channel_indices: Sequence[int], path: Path) -> Stream:
    """Return the channels of `stored` at `channel_indices`, upsampled to their highest rate. Errors name `path`."""
    names, units, channel_frame_sizes, declared_types, bad_flags, _ = zip(
        *[stored.channels[index] for index in channel_indices], strict=True
    )
    frame_size = max(channel_frame_sizes)
    frame_count = math.ceil(stored.frames)
    min_frame_size = min(channel_frame_sizes)
    margin_frames = math.ceil(_MARGIN_SAMPLES / min_frame_size) if min_frame_size < frame_size else 0
    # A block is sized by all channels, as most formats interleave them.
    stored_frame_values = sum([channel.samples_per_frame for channel in stored.channels])
    block_frames = max(1, CHUNK_VALUES // (frame_size * len(channel_indices) + stored_frame_values))
    scaled_loader = stored.load if isinstance(stored.load, ScaledLoader) and not margin_frames else None

    def load_block(start: int, stop: int) -> NDArray[Any]:
        start_frame = max(0, start // frame_size - margin_frames)
        stop_frame = min(frame_count, math.ceil(stop / frame_size) + margin_frames)
        requested_range = slice(start - start_frame * frame_size, stop - start_frame * frame_size)
        if scaled_loader:
            return np.asarray(scaled_loader.counts(channel_indices, start_frame, stop_frame))[:, requested_range]
        signal = np.empty((len(channel_indices), stop - start), np.float32)
        for row, values, unit, channel_frame_size in zip(
            signal, stored.load(channel_indices, start_frame, stop_frame), units, channel_frame_sizes, strict=True
        ):
            if channel_frame_size < frame_size:
                values = _upsample(values, frame_size, channel_frame_size, band_limited=unit == MILLIVOLTS)
            row[:] = values[requested_range]
        signal[np.isinf(signal)] = np.nan
        return signal

    def load_samples(start: int, stop: int) -> NDArray[Any]:
        if start == stop:
            return np.empty((len(channel_indices), 0), np.float32)
        with translate_read_errors(path):
            if (value_count := len(channel_indices) * (stop - start)) > MAX_LOADED_VALUES:
                raise DataError(
                    f"{value_count:,} values in one load exceed the limit of {MAX_LOADED_VALUES:,}; read it in chunks"
                )
            block_samples = block_frames * frame_size
            first_block = load_block(start, min(start + block_samples, stop))
            if stop - start <= block_samples:
                return first_block
            result = np.empty((len(channel_indices), stop - start), first_block.dtype)
            result[:, :block_samples] = first_block
            for block_start in range(start + block_samples, stop, block_samples):
                block_stop = min(block_start + block_samples, stop)
                result[:, block_start - start : block_stop - start] = load_block(block_start, block_stop)
            return result

    sample_count, rate_hz = round(stored.frames * frame_size), float(stored.frame_rate_hz * frame_size)
    load_signal: Callable[[int, int], Signal] = load_samples
    if scaled_loader:
        load_signal = DigitalLoader(load_samples, tuple([scaled_loader.scales[index] for index in channel_indices]))
    # Empty defaults stay valid when a caller uses `dataclasses.replace` to change the number of channels.
    declared_types = declared_types if any(declared_types) else ()
    bad_flags = bad_flags if any(bad_flags) else ()
    return Stream(load_signal, sample_count, rate_hz, names, units, declared_types, bad_flags)


def _upsample(values: Signal, up: int, down: int, *, band_limited: bool) -> Signal:
    """Upsample `values` by `up / down`. NaN covers the same time intervals as in the input.

    Interpolation is linear next to NaN, which a filter would spread, and if `band_limited` is false, as in trends such
    as SpO2, where a filter would ring.
    """
    left_indices, remainder = np.divmod(np.arange(len(values) * up // down) * down, up)
    slope = np.nan_to_num(np.diff(values, append=values[-1]))
    linear = values[left_indices] + slope[left_indices] * (remainder / up).astype(np.float32)
    if not band_limited:
        return linear

    from scipy.signal import resample_poly

    filtered = resample_poly(values.astype(np.float64), up, down, window=("kaiser", 12.0), padtype="edge")
    return np.where(np.isnan(filtered), linear, filtered).astype(np.float32)
