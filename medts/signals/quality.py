"""Per-channel signal statistics, computed in one pass with bounded memory."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from medts.signals.recording import Signal, Stream

BLOCK_S = 0.5
NOISE_RATE_HZ = 100
"""The noise test averages samples down to between 1 and 2 times this rate, so it examines the physiological band."""
NOISE_BLOCK_SAMPLES = 256
NOISE_LAG_COUNT = 4
MAX_NOISE_AUTOCORRELATION = 0.05
"""Threshold on the sum of squared autocorrelations of a block. White noise is below it in 99% of its blocks."""
MAX_NOISE_KURTOSIS = 10
"""Pacing spikes are also uncorrelated, but have a kurtosis of 20 to 200. Gaussian noise has 3."""
_LIMIT_SIGNS = np.array([[1], [-1]], np.float32)


@dataclass(frozen=True)
class Quality:
    """Signal statistics. Each array has one value per channel."""

    fractions: dict[str, NDArray[np.float64]]  # missing, flat, clipped and noise
    swing: NDArray[np.floating]  # median peak-to-peak range of the blocks
    upper_swing: NDArray[np.floating]  # 90th percentile of that range, which includes a QRS complex in bradycardia
    fingerprint: bytes  # hash of the slope signs, which is invariant to gain, unit and channel order


def compute_channel_statistics(stream: Stream) -> Quality:
    """Compute the statistics of each channel of `stream`, at its own rate and without filtering."""
    channel_count = len(stream.channels)
    block_samples = max(2, round(BLOCK_S * stream.rate_hz))
    missing_counts, ranges_by_chunk, noise_masks = np.zeros(channel_count), [], []
    limits = np.full((2, channel_count), -np.inf, np.float32)  # maxima of the signal and of its negative
    limit_counts = np.zeros((2, channel_count))
    digests = [blake2b(digest_size=16) for _ in range(channel_count)]
    for _, signal in stream.chunks():
        if not (finite_mask := np.isfinite(signal)).all():
            missing_counts += _count_true(~finite_mask)
        block_starts = np.arange(0, max(signal.shape[1] - block_samples, 0) + 1, block_samples)
        block_maxima, block_minima = (
            np.fmax.reduceat(signal, block_starts, axis=1),
            np.fmin.reduceat(signal, block_starts, axis=1),
        )
        ranges_by_chunk.append(block_maxima - block_minima)
        noise_masks.append(detect_noise_blocks(signal, stream.rate_hz))
        previous, current = signal[:, :-1], signal[:, 1:]
        new_limits = np.fmax(limits, np.fmax.reduce((block_maxima, -block_minima), axis=2))
        limit_counts[new_limits > limits] = 0
        limits = new_limits
        limit_counts += _count_true((current == (limits * _LIMIT_SIGNS)[..., None]) & (current == previous))
        for digest, rise_bits in zip(digests, np.packbits(current > previous, axis=1), strict=True):
            digest.update(rise_bits)
    block_ranges = np.concatenate(ranges_by_chunk, axis=1)
    block_count = block_ranges.shape[1]
    flat_fractions = (block_ranges == 0).sum(1) / block_count
    noise_mask = np.concatenate(noise_masks, axis=1)
    fractions = {
        "missing": missing_counts / stream.samples,
        "flat": flat_fractions,
        "clipped": np.where(flat_fractions < 1, limit_counts.sum(0) / stream.samples, 0),
        "noise": noise_mask.sum(1) / noise_mask.shape[1],
    }
    sorted_ranges = np.sort(np.fmax(block_ranges, 0))
    swing = sorted_ranges[:, (block_count - 1) // 2] / 2 + sorted_ranges[:, block_count // 2] / 2
    fingerprint = blake2b(b"".join(sorted([digest.digest() for digest in digests])), digest_size=16).digest()
    return Quality(fractions, swing, sorted_ranges[:, int(0.9 * block_count)], fingerprint)


def detect_noise_blocks(signal: Signal, rate_hz: float) -> NDArray[np.bool_]:
    """Test consecutive blocks of `signal` for white noise, by their Box-Pierce statistic and their kurtosis.

    Parameters
    ----------
    signal
        Samples of shape [channels, time].
    rate_hz
        Sampling rate of `signal`. A block lasts 1.3 to 2.6 s at 100 Hz or more.

    Returns
    -------
    NDArray
        Mask of shape [channels, blocks]. A shorter signal is one block. A constant block, or one that contains NaN,
        is False.
    """
    channel_count, factor = len(signal), max(1, int(rate_hz // NOISE_RATE_HZ))
    block_samples = min(NOISE_BLOCK_SAMPLES, signal.shape[1] // factor)
    if block_samples <= NOISE_LAG_COUNT:
        return np.zeros((channel_count, 1), bool)
    stop = signal.shape[1] // (block_samples * factor) * block_samples * factor
    with np.errstate(all="ignore"):  # a constant or non-finite block gives NaN
        decimated = signal[:, :stop]
        if factor > 1:
            decimated = decimated.reshape(channel_count, -1, factor) @ np.ones(factor, np.float32)
        blocks = decimated.reshape(channel_count, -1, block_samples)
        blocks = blocks - blocks.mean(2, keepdims=True)
        energy = np.vecdot(blocks, blocks)
        lags = range(1, NOISE_LAG_COUNT + 1)
        autocorrelations = np.array([np.vecdot(blocks[..., lag:], blocks[..., :-lag]) for lag in lags]) / energy
        is_noise = np.square(autocorrelations).sum(0) < MAX_NOISE_AUTOCORRELATION
    relative_power = np.square(blocks[is_noise]) / energy[is_noise][:, None]
    kurtosis = block_samples * np.vecdot(relative_power, relative_power)
    is_noise[np.nonzero(is_noise)] = kurtosis < MAX_NOISE_KURTOSIS
    return is_noise


def _count_true(flags: NDArray[np.bool_]) -> NDArray[np.integer]:
    """Count along the last axis, several times faster than `sum`."""
    return np.bitwise_count(np.packbits(flags, axis=-1)).sum(-1)
