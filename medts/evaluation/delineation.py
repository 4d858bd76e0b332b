"""Metrics of a delineator: class overlap, boundary detection and duration errors."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from medts.confusion import compute_confusion_matrix, compute_iou
from medts.evaluation.bootstrap import Bootstrap, BootstrapReplicates
from medts.evaluation.boundaries import BOUNDARIES, compute_detection_scores, compute_error_scores, match_boundaries
from medts.evaluation.details import Curve, DelineationDetails
from medts.evaluation.durations import DURATIONS, compute_duration_errors
from medts.evaluation.matching import TOLERANCE_S
from medts.evaluation.predictions import stack_lists
from medts.evaluation.scores import Temperature
from medts.evaluation.strips import select_strips
from medts.evaluation.timeline import Timeline
from medts.schemas import WAVE_CLASSES

WINDOWS_PER_CHUNK = 256
HISTOGRAM_BIN_MS = 4


class DelineationEvaluator:
    """Scores a PREDICTIONS table against the reference annotations in a WAVES table."""

    temperatures: tuple[Temperature, ...] = ()

    def __init__(self, wave_table: pl.DataFrame, timeline: Timeline) -> None:
        self.wave_table = wave_table
        self.timeline = timeline

    def compute_scores(self, seed_table: pl.DataFrame, bootstrap: Bootstrap) -> dict[str, BootstrapReplicates]:
        """Compute every metric of `seed_table`, one seed's rows of one split, in each replicate of `bootstrap`."""
        true_waves, predicted_waves = self._align_waves(seed_table)
        window_ids = seed_table.select("subject", "record")
        scores = compute_overlap_scores(seed_table, bootstrap)

        annotated_outcomes = []  # A boundary that is never annotated is excluded from the pooled scores.
        for boundary in BOUNDARIES:
            outcomes = match_boundaries(true_waves, predicted_waves, boundary, self.timeline)
            outcomes = outcomes.hstack(window_ids[outcomes["row"]])
            boundary_scores = compute_detection_scores(outcomes, bootstrap) | compute_error_scores(outcomes, bootstrap)
            scores |= {f"{boundary}_{metric}": replicates for metric, replicates in boundary_scores.items()}
            annotated_outcomes.append(outcomes.filter(pl.col("true").any()))
        pooled_scores = compute_detection_scores(pl.concat(annotated_outcomes), bootstrap)
        scores |= {f"boundary_{metric}": replicates for metric, replicates in pooled_scores.items()}

        duration_errors = compute_duration_errors(true_waves, predicted_waves, self.timeline)
        subjects = seed_table["subject"].gather(duration_errors["row"])
        for duration in DURATIONS:
            scores[f"{duration}_mae_ms"] = bootstrap.compute_mean(subjects, duration_errors[duration].abs())
        return scores

    def compute_details(self, seed_tables: list[pl.DataFrame]) -> DelineationDetails:
        """Compute the report's matrix, histograms and example strips from `seed_tables`, the test rows of each seed."""
        window_matrices_by_seed = [compute_window_confusions(table) for table in seed_tables]
        mean_matrix = np.mean(window_matrices_by_seed, 0).sum(0)
        aligned_waves_by_seed = [self._align_waves(table) for table in seed_tables]
        histograms = {}
        for boundary in BOUNDARIES:
            errors_ms = pl.concat(
                match_boundaries(true_waves, predicted_waves, boundary, self.timeline)["error_ms"]
                for true_waves, predicted_waves in aligned_waves_by_seed
            ).drop_nulls()
            if len(errors_ms):
                histograms[boundary] = self._compute_error_histogram(errors_ms)
        total_sample_count = len(seed_tables[0]) * self.timeline.window_samples
        return DelineationDetails(
            confusion=mean_matrix.tolist(),
            unannotated_share=1 - mean_matrix.sum().round() / total_sample_count,
            errors=histograms,
            strips=select_strips(seed_tables[0], window_matrices_by_seed[0], self.timeline.rate_hz),
        )

    def _align_waves(self, seed_table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the true waves and the predicted waves of the windows in `seed_table`, on the timeline."""
        true_waves = self.timeline.align_true_waves(seed_table, self.wave_table)
        predicted_waves = self.timeline.extract_predicted_waves(stack_lists(seed_table["predicted"]))
        return true_waves, predicted_waves

    def _compute_error_histogram(self, errors_ms: pl.Series) -> Curve:
        """Return the bin edges (x) and the fraction of `errors_ms` in each bin (y).

        The bins are centred on zero, and their width is an integer number of samples to avoid aliasing.
        """
        sample_period_ms = 1000 / self.timeline.rate_hz
        bin_width_ms = sample_period_ms * max(1, round(HISTOGRAM_BIN_MS / sample_period_ms))
        bins_per_side = np.ceil(1000 * TOLERANCE_S / bin_width_ms)
        edges_ms = (np.arange(-bins_per_side, bins_per_side + 2) - 0.5) * bin_width_ms
        # Adding the mirrored histogram divides a value on an edge equally between the two adjacent bins.
        counts = np.histogram(errors_ms, edges_ms)[0] + np.histogram(-errors_ms, edges_ms)[0][::-1]
        return Curve(x=edges_ms.round(4).tolist(), y=(counts / counts.sum()).round(5).tolist())


def compute_window_confusions(prediction_table: pl.DataFrame) -> NDArray[np.int64]:
    """Return the [windows, true, predicted] confusion matrices of the annotated samples in `prediction_table`."""
    return np.vstack(
        [
            compute_confusion_matrix(stack_lists(chunk["target"]), stack_lists(chunk["predicted"]), len(WAVE_CLASSES))
            for chunk in prediction_table.iter_slices(WINDOWS_PER_CHUNK)
        ]
    )


def compute_overlap_scores(seed_table: pl.DataFrame, bootstrap: Bootstrap) -> dict[str, BootstrapReplicates]:
    """Compute pooled mIoU, per-window mIoU and per-class IoU of `seed_table` in each replicate of `bootstrap`."""
    window_matrices = compute_window_confusions(seed_table)
    pooled_iou = compute_iou(bootstrap.compute_sum(seed_table["subject"], window_matrices))
    has_annotations = window_matrices.any((1, 2))
    window_miou = np.where(has_annotations, compute_iou(window_matrices).mean(1), np.nan)
    return {
        "miou_pooled": pooled_iou.mean(1),
        "miou_per_sample": bootstrap.compute_mean(seed_table["subject"], window_miou),
        **{f"iou_{wave_class.lower()}": pooled_iou[:, index] for index, wave_class in enumerate(WAVE_CLASSES)},
    }
