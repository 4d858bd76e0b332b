"""Select an experiment's training windows. `train` and `publish` share this, so audits report the windows used."""

import numpy as np
import polars as pl

from medts.layout import DatasetPaths
from medts.schemas import WINDOWS
from medts.training.experiment import ExperimentPlan
from medts.training.windows import Windows


def select_training_windows(dataset_paths: DatasetPaths, fold: int, plan: ExperimentPlan) -> tuple[Windows, Windows]:
    """Return the labelled and the unlabelled windows that `plan` selects from the training split of `fold`."""
    files = dataset_paths.window_files("train", fold)
    windows = Windows.open_files(files.signals, files.targets)
    labelled_from = pl.col("labelled_from")
    masks = WINDOWS.read(files.index).select(
        is_labelled=(labelled_from <= plan.labelled + 1e-9).fill_null(False),
        is_in_pool=labelled_from.is_null() | (plan.pool == "training"),
    )
    labelled_windows = windows.subset(np.flatnonzero(masks["is_labelled"].to_numpy()))
    unlabelled_windows = Windows(windows.signals, None, np.flatnonzero(masks["is_in_pool"].to_numpy()))
    return labelled_windows, unlabelled_windows
