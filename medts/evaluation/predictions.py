"""Reading, validating and partitioning a PREDICTIONS table."""

from pathlib import Path
from typing import Any

import polars as pl
from numpy.typing import NDArray

from medts.datasets.summaries import WindowShape
from medts.errors import DataError
from medts.schemas import PREDICTIONS


def read_predictions(path: Path, window_shape: WindowShape) -> pl.DataFrame:
    """Read the table at `path`; raise `DataError` if it cannot be scored against windows of `window_shape`."""
    prediction_table = PREDICTIONS.read(path)
    for split in ("validation", "test"):
        if split not in prediction_table["split"]:
            raise DataError(
                f"{path}: contains no labelled {split} windows. "
                f"Assign more subjects to the {split} split, with the dataset's `split` key in params.yaml."
            )
    if window_shape.task == "classification":
        column, expected_length = "logits", len(window_shape.classes)
    else:
        column, expected_length = "predicted", window_shape.preprocessing.window_samples
    actual_lengths = set(prediction_table[column].list.len().fill_null(0).unique())
    if unexpected_lengths := actual_lengths - {expected_length}:
        raise DataError(
            f"{path}: expected {expected_length} values per window in column {column!r}, "
            f"found {min(unexpected_lengths)}. The dataset changed after the predict stage ran; run `dvc repro`."
        )
    if not prediction_table["logits"].explode().is_finite().all():
        raise DataError(f"{path}: expected finite logits, found NaN or infinity. Train with a lower learning rate.")
    return prediction_table


def partition_by_seed(prediction_table: pl.DataFrame, split: str) -> list[pl.DataFrame]:
    """Return one table per seed with the rows of `prediction_table` in `split`, pooled over the folds."""
    return prediction_table.filter(pl.col("split") == split).sort("seed", "fold", "window").partition_by("seed")


def stack_lists(list_column: pl.Series) -> NDArray[Any]:
    """Convert `list_column`, which contains n lists of equal length, to an [n, length] array."""
    return list_column.list.to_array(len(list_column[0])).to_numpy()
