"""Combine the waves of several leads by voting."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from medts.inference.runs import WaveRecords
from medts.inference.segmentation import QRS
from medts.inference.usability import State, States, get_block_indices

ONSET, OFFSET, WAVE = pl.col("onset_s"), pl.col("offset_s"), pl.col("wave")


def compute_consensus(waves_by_lead: Sequence[WaveRecords], lead_states: States) -> WaveRecords:
    """Cluster overlapping waves of one class, and return the median onset, peak and offset of each cluster.

    A cluster must include at least half of the leads that `lead_states` [leads, blocks] marks as analysed at its onset.
    """
    lead_indices = np.repeat(np.arange(len(waves_by_lead)), [len(waves) for waves in waves_by_lead])
    all_waves = pl.DataFrame(np.concatenate(waves_by_lead)).with_columns(lead=lead_indices).sort("wave", "onset_s")
    starts_cluster = ONSET.ge(OFFSET.cum_max().shift().over("wave")).fill_null(True)
    clusters = (
        all_waves.group_by(cluster=starts_cluster.cum_sum())
        .agg(WAVE.first(), pl.col("onset_s", "peak_s", "offset_s").median(), lead_count=pl.col("lead").n_unique())
        .sort("onset_s", "wave")
    )
    block_indices = get_block_indices(clusters["onset_s"], lead_states.shape[1])
    analysed_counts = (lead_states == State.ANALYSED).sum(0)[block_indices]
    clusters = clusters.filter(2 * clusters["lead_count"] >= pl.Series(analysed_counts))
    return _remove_overlaps(clusters.drop("cluster", "lead_count")).to_numpy(structured=True)


def _remove_overlaps(waves: pl.DataFrame) -> pl.DataFrame:
    """Trim `waves`, whose medians over different leads can overlap. QRS complexes have priority, then earlier waves."""
    next_qrs_s = pl.when(WAVE.eq(QRS)).then(ONSET).backward_fill()
    return (
        waves.with_columns(offset_s=pl.when(WAVE.eq(QRS)).then(OFFSET).otherwise(pl.min_horizontal(OFFSET, next_qrs_s)))
        .with_columns(onset_s=pl.max_horizontal(ONSET, OFFSET.cum_max().shift()))
        .filter(ONSET < OFFSET)
    )
