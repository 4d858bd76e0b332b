"""A common time axis on which windows are separated by large gaps, so that one call matches the waves of all."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from medts.evaluation.matching import TOLERANCE_S, compute_interval_mask
from medts.schemas import ANNOTATED, WAVE_CLASSES
from medts.signals.waves import find_runs

MIN_WAVE_DURATION_S = 0.020
TIME_COLUMNS = ("onset_s", "peak_s", "offset_s")


@dataclass(frozen=True)
class Timeline:
    """A time axis on which window i, of `window_samples` samples at `rate_hz`, starts at i × `stride_s`.

    A table of waves on it has the columns `row` (the window index), `wave`, `onset_s`, `offset_s` and `middle_s`, and
    is sorted by time.
    """

    window_samples: int
    rate_hz: float

    @property
    def window_duration_s(self) -> float:
        return self.window_samples / self.rate_hz

    @property
    def window_radius_s(self) -> float:
        """Two times belong to the same window if and only if their distance is less than this."""
        return self.window_duration_s + 10

    @property
    def stride_s(self) -> float:
        return 2 * self.window_radius_s

    def is_inside_window(self, time_column: str) -> pl.Expr:
        """Return an expression that is true where the window has a sample on each side of `time_column`."""
        sample_position = ((pl.col(time_column) - pl.col("row") * self.stride_s) * self.rate_hz).round(4)
        return sample_position.is_between(0, self.window_samples - 1, closed="right")

    def align_true_waves(self, windows: pl.DataFrame, wave_table: pl.DataFrame) -> pl.DataFrame:
        """Shift to the timeline the rows of the WAVES table `wave_table` within `TOLERANCE_S` of each of `windows`."""
        # The range of the start times of the windows that are within the tolerance of a wave.
        min_start_s = pl.min_horizontal(TIME_COLUMNS) - TOLERANCE_S - self.window_duration_s
        max_start_s = pl.max_horizontal(TIME_COLUMNS) + TOLERANCE_S

        def compute_bucket(time_s: pl.Expr) -> pl.Expr:  # A join on it takes time linear in the recording's length.
            return (time_s / self.window_duration_s).floor().cast(pl.Int64)

        window_starts = windows.select("record", "start_s", lead="channel", bucket=compute_bucket(pl.col("start_s")))
        return (
            wave_table.join(window_starts, on="record", how="semi")
            .with_columns(bucket=pl.int_ranges(compute_bucket(min_start_s), compute_bucket(max_start_s) + 1))
            .explode("bucket")
            .join(window_starts.with_row_index("row"), on=("record", "bucket"))
            .filter(pl.col("channel").is_null() | (pl.col("channel") == pl.col("lead")))
            .filter(pl.col("start_s").is_between(min_start_s, max_start_s))
            .with_columns((pl.col(TIME_COLUMNS) - pl.col("start_s")).clip(-1, self.window_duration_s + 1))
            .with_columns(pl.col(TIME_COLUMNS) + pl.col("row") * self.stride_s)
            .select("row", "wave", "onset_s", "offset_s", middle_s=pl.mean_horizontal(TIME_COLUMNS))
            .sort("middle_s", "wave", "onset_s", "offset_s")
        )

    def extract_predicted_waves(self, sample_classes: NDArray[np.int8]) -> pl.DataFrame:
        """Convert the [windows, samples] `sample_classes` to a table of waves on the timeline.

        A wave that is truncated by the edge of its window has a null boundary there. Any other wave is dropped if it is
        shorter than `MIN_WAVE_DURATION_S`.
        """
        # One background sample after each window prevents a run from continuing into the next window.
        flat_classes = np.pad(sample_classes, ((0, 0), (0, 1))).ravel()
        run_starts, run_stops = find_runs(flat_classes)
        run_classes, run_lengths = flat_classes[run_starts], run_stops - run_starts
        window_indices, onset_indices = np.divmod(run_starts, self.window_samples + 1)
        offset_indices = onset_indices + run_lengths
        is_complete = (onset_indices > 0) & (offset_indices < self.window_samples)
        is_short = run_lengths < MIN_WAVE_DURATION_S * self.rate_hz - 1e-9
        is_wave = (run_classes > 0) & ~(is_complete & is_short)

        window_starts_s = window_indices[is_wave] * self.stride_s
        onset_s = window_starts_s + onset_indices[is_wave] / self.rate_hz
        offset_s = window_starts_s + offset_indices[is_wave] / self.rate_hz
        columns = {
            "row": pl.Series(window_indices[is_wave], dtype=pl.UInt32),
            "wave": pl.Series(WAVE_CLASSES).gather(run_classes[is_wave]),
            "onset_s": onset_s,
            "offset_s": offset_s,
            "middle_s": (onset_s + offset_s) / 2,
        }
        return self.mask_outside_boundaries(pl.DataFrame(columns))

    def mask_outside_boundaries(self, waves: pl.DataFrame) -> pl.DataFrame:
        """Set to null each onset and offset in `waves` that is not inside its window."""
        return waves.with_columns(
            pl.when(self.is_inside_window(column)).then(column) for column in ("onset_s", "offset_s")
        )


def compute_annotated_mask(times_s: pl.Series, true_waves: pl.DataFrame) -> NDArray[np.bool_]:
    """Return a mask of the `times_s` that are inside an annotated interval of `true_waves`."""
    intervals = true_waves.filter(wave=ANNOTATED)
    return compute_interval_mask(times_s.to_numpy(), intervals["onset_s"].to_numpy(), intervals["offset_s"].to_numpy())
