"""Record where each lead can be analysed, as one `State` per block of 0.1 s."""

import math
from dataclasses import replace
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from medts.signals.recording import CHUNK_VALUES, Signal, Stream
from medts.signals.waves import find_runs

BLOCKS_PER_S = 10
MIN_FLAT_DURATION_S = 2

States = NDArray[np.int8]


class State(IntEnum):
    ANALYSED = 0
    NOISE = 1
    MISSING = 2
    FLAT = 3
    ASYSTOLE = 4
    VENTRICULAR_FIBRILLATION = 5

    @property
    def reason(self) -> str:
        """The value of `reason` in a summary's `not_analysed`."""
        return self.name.lower().replace("_", " ")


def combine_states(lead_states: States) -> States:
    """Reduce `lead_states` [leads, blocks] to the states of the consensus.

    A block is analysed if any lead is. Otherwise it is fibrillation if any lead shows it, and asystole if some leads
    show it and no more leads are noise. The remaining blocks take the lowest state of any lead.
    """
    asystole_counts = (lead_states == State.ASYSTOLE).sum(0)
    conditions = {
        State.ANALYSED: (lead_states == State.ANALYSED).any(0),
        State.VENTRICULAR_FIBRILLATION: (lead_states == State.VENTRICULAR_FIBRILLATION).any(0),
        State.ASYSTOLE: asystole_counts >= (lead_states == State.NOISE).sum(0).clip(1),
    }
    return np.select(list(conditions.values()), list(conditions), lead_states.min(0)).astype(np.int8)


def count_blocks(duration_s: float) -> int:
    return max(1, math.ceil(duration_s * BLOCKS_PER_S - 1e-6))


def get_block_indices(times_s: ArrayLike, block_count: int) -> NDArray[np.intp]:
    """Return the index of the block that contains each of `times_s`, clipped to [0, `block_count`)."""
    return (np.asarray(times_s) * BLOCKS_PER_S + 1e-6).astype(np.intp).clip(0, block_count - 1)


def rasterise_intervals(starts_s: ArrayLike, stops_s: ArrayLike, block_count: int) -> NDArray[np.bool_]:
    """Return a mask of the blocks that overlap any interval [`starts_s`, `stops_s`)."""
    first_blocks = get_block_indices(starts_s, block_count)
    last_blocks = get_block_indices(np.asarray(stops_s) - 1e-5, block_count)
    start_counts = np.bincount(first_blocks, minlength=block_count + 1)
    stop_counts = np.bincount(last_blocks + 1, minlength=block_count + 1)
    return np.cumsum(start_counts - stop_counts)[:-1] > 0


def get_state_intervals(states: States, duration_s: float) -> list[tuple[float, float, State]]:
    """Return the (start_s, stop_s, state) of each run of equal `states`."""
    return [
        (start / BLOCKS_PER_S, min(stop / BLOCKS_PER_S, duration_s), State(states[start]))
        for start, stop in np.transpose(find_runs(states)).tolist()
    ]


def detect_flat_blocks(stream: Stream) -> NDArray[np.bool_]:
    """Return a mask [leads, blocks] of where `stream` is constant, as with a detached lead or a saturated amplifier."""
    block_count = count_blocks(stream.duration_s)
    block_bounds = np.minimum(np.arange(block_count + 1) * stream.rate_hz / BLOCKS_PER_S, stream.samples - 1).astype(
        int
    )
    blocks_per_chunk = max(1, int(CHUNK_VALUES * block_count / (len(stream.channels) * stream.samples)))
    change_masks = []
    for first_block in range(0, block_count, blocks_per_chunk):
        bounds = block_bounds[first_block : first_block + blocks_per_chunk + 1]
        signal = stream.load(bounds[0], bounds[-1] + 1)
        is_change = np.pad(signal[:, 1:] != signal[:, :-1], ((0, 0), (0, 1)))
        change_masks.append(np.logical_or.reduceat(is_change, bounds[:-1] - bounds[0], axis=1))
    return np.array([_select_flat_runs(~lead_mask) for lead_mask in np.hstack(change_masks)])


def _select_flat_runs(is_constant: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a mask of the runs in `is_constant` that last `MIN_FLAT_DURATION_S`, or the entire recording.

    Each run is dilated by one block, to include the steps to and from the constant value.
    """
    block_count = len(is_constant)
    starts, stops = find_runs(is_constant)
    is_flat = is_constant[starts] & (stops - starts >= min(MIN_FLAT_DURATION_S * BLOCKS_PER_S, block_count))
    return rasterise_intervals((starts[is_flat] - 1) / BLOCKS_PER_S, (stops[is_flat] + 1) / BLOCKS_PER_S, block_count)


def mask_blocks(stream: Stream, block_mask: NDArray[np.bool_]) -> Stream:
    """Set `stream` to NaN in `block_mask` [leads, blocks], so that filters interpolate and do not ring at a step."""

    def load_masked(start: int, stop: int) -> Signal:
        block_indices = get_block_indices(np.arange(start, stop) / stream.rate_hz, block_mask.shape[1])
        return np.where(block_mask[:, block_indices], np.float32(np.nan), stream.load(start, stop))

    return replace(stream, load=load_masked) if block_mask.any() else stream
