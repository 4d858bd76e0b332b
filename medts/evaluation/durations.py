"""Errors in the clinical measurements that are derived from wave boundaries: the PR, QRS and QT durations."""

import polars as pl

from medts.evaluation.timeline import Timeline, compute_annotated_mask
from medts.schemas import ANNOTATED

DURATIONS = ("pr", "qrs", "qt")


def compute_median_durations(waves: pl.DataFrame, selection_mask: pl.Series) -> pl.DataFrame:
    """Return each window's median `DURATIONS` in ms, over the QRS complexes in `waves` where `selection_mask` is true.

    PR requires a P wave in the preceding row, and QT a T wave in the following row.
    """

    def get_adjacent_time(row_offset: int, wave_class: str, time_column: str) -> pl.Expr:
        has_wave_class = pl.col("wave").shift(-row_offset) == wave_class
        is_same_window = pl.col("row").shift(-row_offset) == pl.col("row")
        return pl.when(has_wave_class & is_same_window).then(pl.col(time_column).shift(-row_offset))

    onset_s = pl.col("onset_s")
    beats = waves.with_columns(
        pr=onset_s - get_adjacent_time(-1, "P", "onset_s"),
        qrs=pl.col("offset_s") - onset_s,
        qt=get_adjacent_time(1, "T", "offset_s") - onset_s,
    ).filter(selection_mask, wave="QRS")
    return beats.group_by("row", maintain_order=True).agg(pl.col(DURATIONS).median() * 1000)


def compute_duration_errors(
    true_waves: pl.DataFrame, predicted_waves: pl.DataFrame, timeline: Timeline
) -> pl.DataFrame:
    """Subtract the median durations of `true_waves` from those of `predicted_waves`, in each window of `timeline`.

    The medians are over the annotated beats. An error is in ms, and null if either median is undefined.
    """
    references = timeline.mask_outside_boundaries(true_waves.filter(pl.col("wave") != ANNOTATED))
    true_medians = compute_median_durations(references, pl.repeat(True, len(references), eager=True))
    is_annotated = pl.Series(compute_annotated_mask(predicted_waves["middle_s"], true_waves))
    predicted_medians = compute_median_durations(predicted_waves, is_annotated)
    medians = predicted_medians.join(true_medians, on="row", suffix="_true", maintain_order="left")
    errors_ms = [(pl.col(duration) - pl.col(f"{duration}_true")).round(4) for duration in DURATIONS]
    return medians.select("row", *errors_ms)
