"""Selection of the test windows that the report plots for a delineator."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from medts.confusion import compute_iou
from medts.evaluation.details import Strip
from medts.schemas import ANNOTATED, UNKNOWN_TARGET, WAVE_CLASSES
from medts.signals.waves import Wave, find_runs

WORST_STRIP_COUNT = 2


def select_strips(seed_table: pl.DataFrame, window_matrices: NDArray[np.int64], rate_hz: float) -> list[Strip]:
    """Select the window of `seed_table` with the median mIoU, and those of distinct subjects with the lowest mIoU.

    `window_matrices` are its [windows, true, predicted] confusion matrices, and `rate_hz` is its sampling rate. The
    mIoU is over the classes that occur in the window. A window with at most half the median number of annotated
    samples is skipped, because its plot would be almost empty.
    """
    present_class_counts = (window_matrices.sum(1) + window_matrices.sum(2) > 0).sum(1)
    annotated_sample_counts = window_matrices.sum((1, 2))
    sorted_windows = (
        seed_table.with_columns(miou=compute_iou(window_matrices).sum(1) / np.maximum(present_class_counts, 1))
        .filter(annotated_sample_counts > np.median(annotated_sample_counts) / 2)
        .sort("miou", maintain_order=True)
    )
    windows_by_kind = {
        "typical": sorted_windows.slice(len(sorted_windows) // 2, 1),
        "worst": sorted_windows.unique("subject", keep="first", maintain_order=True).head(WORST_STRIP_COUNT),
    }
    return [
        Strip(
            kind=kind,
            **{key: window[key] for key in ("seed", "fold", "window", "record", "channel", "start_s", "miou")},
            true=_extract_waves(np.array(window["target"]), window["start_s"], rate_hz),
            predicted=_extract_waves(np.array(window["predicted"]), window["start_s"], rate_hz),
        )
        for kind, windows in windows_by_kind.items()
        for window in windows.to_dicts()
    ]


def _extract_waves(sample_classes: NDArray[np.int8], start_s: float, rate_hz: float) -> list[Wave]:
    """Return the annotated intervals of `sample_classes`, then its waves, with no minimum duration."""

    def make_wave(wave_class: str, start: int, stop: int) -> Wave:
        return Wave(None, wave_class, round(start_s + start / rate_hz, 4), None, round(start_s + stop / rate_hz, 4))

    annotated_intervals = [
        make_wave(ANNOTATED, start, stop)
        for start, stop in zip(*find_runs(sample_classes != UNKNOWN_TARGET), strict=True)
        if sample_classes[start] != UNKNOWN_TARGET
    ]
    waves = [
        make_wave(WAVE_CLASSES[sample_classes[start]], start, stop)
        for start, stop in zip(*find_runs(sample_classes), strict=True)
        if sample_classes[start] > 0
    ]
    return annotated_intervals + waves
