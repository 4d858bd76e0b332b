"""Detection rates and timing errors of wave boundaries, relative to the reference annotations."""

import numpy as np
import polars as pl

from medts.evaluation.bootstrap import Bootstrap, BootstrapReplicates, compute_ratio
from medts.evaluation.matching import find_nearest_indices, match
from medts.evaluation.timeline import Timeline, compute_annotated_mask
from medts.schemas import WAVE_CLASSES

BOUNDARIES = {
    f"{wave.lower()}_{edge}": (wave, f"{edge}_s") for wave in WAVE_CLASSES[1:] for edge in ("onset", "offset")
}
"""Maps a boundary's name to its wave class and its time column: `p_onset` to `("P", "onset_s")`."""
CSE_TOLERANCES_MS = {"p_onset": 10.2, "p_offset": 12.7, "qrs_onset": 6.5, "qrs_offset": 11.6, "t_offset": 30.6}
"""The CSE working party's limits on the SD of the error. It sets no limit for the T onset."""


def match_boundaries(
    true_waves: pl.DataFrame, predicted_waves: pl.DataFrame, boundary: str, timeline: Timeline
) -> pl.DataFrame:
    """Match `boundary`, a key of `BOUNDARIES`, between `true_waves` and `predicted_waves`, both on `timeline`.

    The result has one row per true positive, false negative and false positive. Its columns are `row` (the window
    index), the flags `true` and `predicted`, and `error_ms` (predicted minus true; null without a match).

    An unmatched prediction is a false positive only inside an annotated interval, and not if the nearest true wave of
    its class has no annotation for this boundary. A prediction that matches a boundary just outside its window is
    ignored.
    """
    wave_class, time_column = BOUNDARIES[boundary]
    references = true_waves.filter(wave=wave_class)
    candidates = predicted_waves.filter(wave=wave_class).drop_nulls(time_column)
    true_s, predicted_s = references[time_column].to_numpy(), candidates[time_column].to_numpy()
    true_indices, predicted_indices = match(true_s, predicted_s)

    error_ms = np.full(len(references), np.nan)
    error_ms[true_indices] = (1000 * (predicted_s[predicted_indices] - true_s[true_indices])).round(4)
    is_false_positive = compute_annotated_mask(candidates[time_column], true_waves)
    is_false_positive[predicted_indices] = False
    if len(references):
        true_middles_s = references["middle_s"].to_numpy()
        nearest_indices = find_nearest_indices(true_middles_s, candidates["middle_s"].to_numpy())
        is_unannotated = np.isnan(true_s[nearest_indices])
        is_same_window = np.abs(true_middles_s[nearest_indices] - predicted_s) < timeline.window_radius_s
        is_false_positive &= ~(is_unannotated & is_same_window)

    reference_outcomes = (
        references.with_columns(error_ms=pl.Series(error_ms, nan_to_null=True))
        .filter(timeline.is_inside_window(time_column))
        .select("row", "error_ms", true=True, predicted=pl.col("error_ms").is_not_null())
    )
    false_positives = candidates.filter(is_false_positive).select(
        "row", error_ms=pl.lit(None, pl.Float64), true=False, predicted=True
    )
    return pl.concat([reference_outcomes, false_positives])


def compute_detection_scores(outcomes: pl.DataFrame, bootstrap: Bootstrap) -> dict[str, BootstrapReplicates]:
    """Compute sensitivity, precision and F1 in each replicate of `bootstrap`; NaN if it has no true boundary.

    `outcomes` is a result of `match_boundaries` with an added `subject` column.
    """
    flags = outcomes.select("true", "predicted", true_positive=pl.col("true") & pl.col("predicted"))
    true_count, predicted_count, true_positives = bootstrap.compute_sum(outcomes["subject"], flags.to_numpy()).T
    defined_predicted_count = np.where(true_count > 0, predicted_count, np.nan)
    return {
        "sensitivity": compute_ratio(true_positives, true_count),
        "precision": compute_ratio(true_positives, defined_predicted_count),
        "f1": compute_ratio(2 * true_positives, true_count + defined_predicted_count),
    }


def compute_error_scores(outcomes: pl.DataFrame, bootstrap: Bootstrap) -> dict[str, BootstrapReplicates]:
    """Compute the mean, pooled SD and mean within-record SD of the timing error in each replicate of `bootstrap`.

    `outcomes` is a result of `match_boundaries` with added `subject` and `record` columns.
    """
    error_ms = pl.col("error_ms")
    record_statistics = (
        outcomes.drop_nulls("error_ms")
        .group_by("subject", "record", maintain_order=True)
        .agg(count=pl.len(), sum=error_ms.sum(), sum_of_squares=(error_ms**2).sum(), sd=error_ms.std())
    )
    subjects = record_statistics["subject"]
    record_sums = record_statistics["count", "sum", "sum_of_squares"].to_numpy()
    match_count, error_sum, sum_of_squares = bootstrap.compute_sum(subjects, record_sums).T
    squared_deviations = np.maximum(sum_of_squares - compute_ratio(error_sum**2, match_count), 0)
    return {
        "error_ms": compute_ratio(error_sum, match_count),
        "sd_ms": np.sqrt(compute_ratio(squared_deviations, match_count - 1)),
        "sd_within_ms": bootstrap.compute_mean(subjects, record_statistics["sd"].to_numpy()),
    }
