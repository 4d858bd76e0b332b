"""Run each trained network on the validation and test windows, and save the predictions."""

import numpy as np
import polars as pl
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from medts.errors import translate_read_errors
from medts.evaluation.trained import TrainingSummary
from medts.layout import DatasetPaths, Workspace
from medts.models import NetworkConfig
from medts.models.scaling import get_feature_extractor
from medts.schemas import FEATURES, PREDICTIONS, WINDOWS
from medts.training import forward
from medts.training.experiment import ExperimentPlan
from medts.training.machine import DeviceContext
from medts.training.windows import Windows

MAX_FEATURE_WINDOW_COUNT = 300
"""The maximum number of windows per split (train, test) whose features are saved for the report's t-SNE."""


def run(workspace: Workspace, name: str) -> None:
    paths = workspace.experiment(name)
    summary = TrainingSummary.load(paths.summary)
    network = NetworkConfig.load(paths.blueprint).build()
    dataset_paths = workspace.dataset(summary.dataset)
    device_context = DeviceContext.detect(ExperimentPlan.load(paths.plan).training.precision)
    network.to(device_context.device).eval()
    tables = []
    for training_run in summary.runs:
        weights_path = paths.weights(training_run.seed, training_run.fold)
        with translate_read_errors(weights_path, SafetensorError):
            network.load_state_dict(load_file(weights_path))
        for split in ("validation", "test"):
            table = _predict_split(network, dataset_paths, split, training_run.fold, device_context)
            tables.append(table.with_columns(seed=training_run.seed, fold=training_run.fold, split=pl.lit(split)))
        if training_run == summary.best_run:
            FEATURES.write(_extract_features(network, dataset_paths, training_run.fold, device_context), paths.features)
    PREDICTIONS.write(pl.concat([PREDICTIONS.frame(), *tables], how="diagonal_relaxed"), paths.predictions)


def _predict_split(
    network: nn.Module, dataset_paths: DatasetPaths, split: str, fold: int, device_context: DeviceContext
) -> pl.DataFrame:
    """Return the window index of `split` and `fold`, with columns for the targets and the output of `network`."""
    files = dataset_paths.window_files(split, fold)
    windows = Windows.open_files(files.signals, files.targets)
    if (labels := windows.labels).ndim == 1:
        columns = {"label": labels, "logits": forward.predict_in_batches(network, windows, device_context)}
    else:
        columns = {
            "target": labels,
            "predicted": forward.predict_in_batches(
                lambda batch: forward.decode_classes(network(batch)), windows, device_context
            ),
        }
    series = [pl.Series(column, values).cast(PREDICTIONS.columns[column]) for column, values in columns.items()]
    return WINDOWS.read(files.index).with_row_index("window").with_columns(series)


def _extract_features(
    network: nn.Module, dataset_paths: DatasetPaths, fold: int, device_context: DeviceContext
) -> pl.DataFrame:
    """Return a FEATURES table for sampled windows of `fold`. It is empty unless `network` is a classifier."""
    tables = [FEATURES.frame()]
    for split in ("train", "test"):
        files = dataset_paths.window_files(split, fold)
        windows = Windows.open_files(files.signals, files.targets)
        sampled_indices = np.random.default_rng(0).permutation(len(windows))[:MAX_FEATURE_WINDOW_COUNT]
        windows = windows.subset(np.sort(sampled_indices))
        if (feature_extractor := get_feature_extractor(network)) and windows.labels.ndim == 1:
            columns = {
                "split": [split] * len(windows),
                "subject": WINDOWS.read(files.index)["subject"].gather(windows.rows),
                "label": windows.labels,
                "features": forward.predict_in_batches(feature_extractor, windows, device_context).tolist(),
            }
            tables.append(FEATURES.frame(columns))
    return pl.concat(tables)
