"""Assign a wave class to each sample of each lead, by running the network on overlapping tiles.

Only the centre of each tile is used. Tile positions depend only on the recording's length, not on the chunk size.
"""

import math
from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from medts.inference.model import Model
from medts.inference.threads import map_chunks_parallel
from medts.schemas import UNKNOWN_TARGET, WAVE_CLASSES
from medts.signals.recording import Signal, Stream
from medts.training import forward
from medts.training.windows import Windows

CHUNK_VALUES = 1 << 20
"""Samples per chunk, over all leads. The allocator reuses filter buffers of this size, and unmaps larger ones."""
TILES_PER_BATCH = 4
VARIABLE_LENGTH_NETWORKS = {"compact_delineator"}
"""These networks use `LONG_TILE_SAMPLES`. All others use their training window length."""
LONG_TILE_SAMPLES = 1 << 14
"""A longer tile has less margin overhead, but a batch of them no longer fits in the CPU cache."""
LONG_TILE_MARGIN_SAMPLES = 1 << 8
P, QRS, T = (WAVE_CLASSES.index(name) for name in ("P", "QRS", "T"))
SMOOTHING_RADIUS_S = {T: 0.08, P: 0.04, QRS: 0.024}
"""In order of increasing priority. `decode_wave_classes` removes waves shorter than their radius."""


class SegmentedChunk(NamedTuple):
    """A chunk of a recording that begins at sample index `start`. The arrays have shape [leads, time]."""

    start: int
    signal: Signal  # Zero where missing, and padded by one sample at each end.
    classes: NDArray[np.int8]  # UNKNOWN where the signal is missing.
    confidence: NDArray[np.float32]  # The probability of the assigned class.


def segment_stream[Result](
    model: Model, stream: Stream, reduce_chunk: Callable[[SegmentedChunk], Result]
) -> list[Result]:
    """Segment the preprocessed `stream` in consecutive chunks of bounded size, and return `reduce_chunk` of each."""
    network_config = model.manifest.network
    if network_config.name in VARIABLE_LENGTH_NETWORKS:
        tile_samples, margin_samples = min(LONG_TILE_SAMPLES, stream.samples), LONG_TILE_MARGIN_SAMPLES
    else:
        tile_samples, margin_samples = network_config.samples, network_config.samples // 8
    accepts_either_polarity = model.manifest.training.augmentation == "robust_ecg"
    last_start = max(stream.samples - tile_samples, 0)
    tile_starts = np.append(np.arange(0, last_start, max(tile_samples - 2 * margin_samples, 1)), last_start)
    overlap_midpoints = (tile_starts[:-1] + tile_samples + tile_starts[1:]) // 2
    centre_bounds = np.concatenate(([0], overlap_midpoints, [stream.samples]))
    tiles_per_chunk = _compute_tiles_per_chunk(len(stream.channels), tile_samples)
    read_lock = Lock()

    def segment_chunk(first_tile: int) -> SegmentedChunk:
        starts = tile_starts[first_tile : first_tile + tiles_per_chunk]
        bounds = centre_bounds[first_tile : first_tile + tiles_per_chunk + 1]
        origin = starts[0]
        with read_lock:
            signal = stream.load(origin, min(starts[-1] + tile_samples, stream.samples))
        is_missing = ~np.isfinite(signal)
        signal = np.pad(np.where(is_missing, 0, signal), ((0, 0), (0, max(tile_samples - stream.samples, 0))))
        tiles = np.stack([signal[:, start : start + tile_samples] for start in starts - origin])
        predictions = _predict_tiles(model, _normalise_polarity(tiles) if accepts_either_polarity else tiles)
        centres = [
            prediction[..., start:stop]
            for prediction, start, stop in zip(predictions, bounds[:-1] - starts, bounds[1:] - starts, strict=True)
        ]
        classes, confidence = np.concatenate(centres, -1).swapaxes(0, 1)
        start, stop = bounds[0] - origin, bounds[-1] - origin
        classes = np.where(is_missing[:, start:stop], UNKNOWN_TARGET, classes.astype(np.int8))
        padded_signal = np.pad(signal, ((0, 0), (1, 1)), "edge")[:, start : stop + 2]
        return SegmentedChunk(int(bounds[0]), padded_signal, classes, confidence)

    first_tiles = range(0, len(tile_starts), tiles_per_chunk)
    return map_chunks_parallel(lambda index: reduce_chunk(segment_chunk(index)), first_tiles, model.device_context)


def _compute_tiles_per_chunk(lead_count: int, tile_samples: int) -> int:
    """Return the most tiles per lead that fit in `CHUNK_VALUES` as full batches, since a partial batch is padded."""
    tile_multiple = TILES_PER_BATCH // math.gcd(TILES_PER_BATCH, lead_count)
    return tile_multiple * max(1, CHUNK_VALUES // (tile_multiple * lead_count * tile_samples))


def _normalise_polarity(tiles: Signal) -> Signal:
    """Negate the `tiles` [..., time] with a negative third moment, so that an inverted lead gives identical input."""
    third_moments = np.einsum("...t,...t,...t->...", tiles, tiles, tiles, dtype=np.float64)
    return np.where(third_moments < 0, -1, 1).astype(np.float32)[..., None] * tiles


def decode_wave_classes(probabilities: Tensor, rate_hz: float) -> Tensor:
    """Assign a wave class to each sample by thresholding smoothed probabilities at 0.5.

    The moving average leaves a sharp boundary unchanged. It moves an uncertain boundary to its expected position,
    which has a lower error than the argmax.

    Parameters
    ----------
    probabilities
        Softmax output of shape [batch, classes, time].
    rate_hz
        Sampling rate of the time axis. It converts `SMOOTHING_RADIUS_S` to samples.

    Returns
    -------
    Tensor
        int8 indices into `WAVE_CLASSES`, of shape [batch, time]; 0 is background. Where several classes exceed
        the threshold, the priority is QRS, then P, then T.
    """
    classes = torch.zeros_like(probabilities[:, 0], dtype=torch.int8)
    for wave_class, radius_s in SMOOTHING_RADIUS_S.items():
        radius = round(radius_s * rate_hz)
        width = 2 * radius + 1
        cumulative_sums = (F.pad(probabilities[:, wave_class], (radius + 1, radius), "replicate") - 0.5).cumsum(-1)
        classes.masked_fill_(cumulative_sums[:, width:] > cumulative_sums[:, :-width], wave_class)
    return classes


def _predict_tiles(model: Model, tiles: Signal) -> NDArray[np.float32]:
    """Return each sample's class and its probability, of shape [tiles, leads, 2, time], for [tiles, leads, time]."""

    def predict_batch(batch: Tensor) -> Tensor:
        probabilities = model.folded_network(batch)
        classes = decode_wave_classes(probabilities, model.manifest.preprocessing.rate_hz)[:, None]
        return torch.cat((classes.float(), probabilities.gather(1, classes.long())), 1)

    single_lead_tiles = tiles.reshape(-1, 1, tiles.shape[-1])
    windows = Windows(single_lead_tiles, None, np.arange(len(single_lead_tiles)))
    predictions = forward.predict_in_batches(predict_batch, windows, model.device_context)
    return predictions.reshape(*tiles.shape[:2], 2, -1)
