"""Raw ADC counts with their scales. As int16 they need half the memory of the physical values, without loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_BLOCK_VALUES = 1 << 17  # a float64 block of this size fits in the CPU cache


class Scale(NamedTuple):
    """The calibration of a channel: `(count * gain + offset) / divisor`, or NaN where the count equals `invalid`."""

    gain: float = 1
    offset: float = 0
    divisor: float = 1
    invalid: float = -math.inf


@dataclass(frozen=True)
class DigitalLoader:
    """A `Stream.load` function that also exposes the underlying ADC counts, of shape [channels, time]."""

    counts: Callable[[int, int], NDArray[Any]]
    scales: tuple[Scale, ...]

    def __call__(self, start: int, stop: int) -> NDArray[np.float32]:
        return convert_to_physical(self.counts(start, stop), self.scales)


def convert_to_physical(counts: NDArray[Any], scales: tuple[Scale, ...]) -> NDArray[np.float32]:
    """Convert `counts` [channels, time] to physical values with one of `scales` per row. Overflow becomes NaN."""
    (gain, offset, divisor, invalid), is_float32_exact = _stack_scales(scales)
    if is_float32_exact and counts.itemsize <= 2:
        signal = counts.astype(np.float32, order="C")
        if offset.any():
            signal += offset.astype(np.float32)
        signal /= divisor.astype(np.float32)
    else:
        signal = np.empty(counts.shape, np.float32)
        block_samples = max(1, _BLOCK_VALUES // max(1, len(counts)))
        with np.errstate(all="ignore"):
            for start in range(0, counts.shape[1], block_samples):
                block = counts[:, start : start + block_samples] * gain
                block += offset
                if (divisor != 1).any():
                    block /= divisor
                signal[:, start : start + block_samples] = block
        signal[np.isinf(signal)] = np.nan
    if counts.min(initial=0) <= invalid.max():
        signal[counts == invalid] = np.nan
    return signal


@lru_cache(maxsize=64)
def _stack_scales(scales: tuple[Scale, ...]) -> tuple[NDArray[np.float64], bool]:
    """Return `scales` as an array [4, channels, 1], and whether float32 arithmetic on 16-bit counts rounds once."""
    is_float32_exact = all(
        gain == 1 and abs(offset) < 1 << 23 and 0 < divisor < 1 << 24 and offset % 1 == divisor % 1 == 0
        for gain, offset, divisor, _ in scales
    )
    return np.array(scales, np.float64).T[..., None], is_float32_exact
