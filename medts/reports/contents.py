"""The datasets and experiments of a workspace, loaded from the stages' outputs for the report."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from medts.datasets.source import DatasetMetadata
from medts.datasets.summaries import Provenance, ValidationSummary, WindowShape
from medts.errors import RESTORE_HINT, DataError
from medts.evaluation.bootstrap import BootstrapReplicates
from medts.evaluation.details import Details
from medts.evaluation.scores import PRIMARY_METRICS, Estimate, EvaluationFiles, Scores
from medts.evaluation.trained import TrainingSummary
from medts.layout import DatasetPaths, ExperimentPaths, Workspace
from medts.schemas import HISTORY

ABLATION_NAMES = {
    ("mixer", "none"): "without CLSA",
    ("gated", False): "without the gated backbone",
    ("mixer", "vanilla"): "with vanilla TTT",
    ("skips", False): "without skips",
}
"""Maps a model option and its value to the papers' name for that ablation."""


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    paths: ExperimentPaths
    training: TrainingSummary
    scores: Scores
    details: Details

    @cached_property
    def history(self) -> pl.DataFrame:
        return HISTORY.read(self.paths.history).sort("seed", "fold", "epoch", maintain_order=True)

    @cached_property
    def primary_replicates(self) -> BootstrapReplicates:
        return np.array(self.details.draws, float)

    @property
    def primary_estimate(self) -> Estimate:
        return self.scores.estimates[PRIMARY_METRICS[self.scores.task]]

    @property
    def validation_score(self) -> float:
        return self.scores.validation[PRIMARY_METRICS[self.scores.task]]

    @property
    def ablation(self) -> str:
        """The comma-separated `ABLATION_NAMES` that apply; empty for the full model."""
        options = self.training.model_options
        return ", ".join(name for (key, value), name in ABLATION_NAMES.items() if options.get(key) == value)

    @property
    def variant(self) -> str:
        """The model's name followed by its ablation, as in the `model` column of `published.csv`."""
        return f"{self.training.model} {self.ablation}".strip()

    @property
    def non_ablation_options(self) -> dict[str, object]:
        ablation_keys = {key for key, _ in ABLATION_NAMES}
        return {key: value for key, value in self.training.model_options.items() if key not in ablation_keys}

    @property
    def description_terms(self) -> list[str]:
        """The variant, options and training method, except the default method and a term equal to `name`."""
        options = [f"{key} {value}" for key, value in self.non_ablation_options.items()]
        terms = self.variant, *options, self.training.method
        return [term for term in terms if term not in (self.name, "supervised")]


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    paths: DatasetPaths
    metadata: DatasetMetadata
    validation: ValidationSummary
    window_shape: WindowShape
    split_method: str
    is_benchmark: bool
    """Whether the dataset follows a paper's protocol without changes."""
    experiments: list[Experiment]
    """Sorted by descending validation score. Test scores are never used for selection."""

    @property
    def caveats(self) -> list[str]:
        """The tags that are displayed with every score on this dataset."""
        caveats = []
        if self.metadata.simulated:
            caveats.append("simulated")
        if self.validation.partial:
            caveats.append("partial")
        return caveats

    def load_windows(self, split: str, fold: int) -> NDArray[np.float32]:
        """Memory-map the [windows, channels, time] signals of `split` in `fold`."""
        path = self.paths.window_files(split, fold).signals
        try:
            return np.load(path, mmap_mode="r")
        except ValueError, EOFError:
            raise DataError(f"{path}: is corrupt: expected a complete NumPy array. {RESTORE_HINT}") from None


def read_datasets(workspace: Workspace) -> list[Dataset]:
    """Read the datasets in the plan of `workspace`, with their experiments. Stale directories are ignored."""
    plan = json.loads(workspace.contents.read_bytes())
    experiments = [_read_experiment(name, workspace.experiment(name)) for name in plan["experiments"]]
    experiments.sort(key=lambda experiment: -experiment.validation_score)
    return [
        _read_dataset(
            name,
            workspace.dataset(name),
            is_benchmark=name in plan["benchmarks"],
            experiments=[experiment for experiment in experiments if experiment.training.dataset == name],
        )
        for name in plan["datasets"]
    ]


def _read_experiment(name: str, paths: ExperimentPaths) -> Experiment:
    evaluation_files = EvaluationFiles(paths.evaluation)
    return Experiment(
        name=name,
        paths=paths,
        training=TrainingSummary.load(paths.summary),
        scores=Scores.load(evaluation_files.scores),
        details=Details.load(evaluation_files.details),
    )


def _read_dataset(name: str, paths: DatasetPaths, is_benchmark: bool, experiments: list[Experiment]) -> Dataset:
    return Dataset(
        name=name,
        paths=paths,
        metadata=Provenance.load(paths.provenance).about,
        validation=ValidationSummary.load(paths.validation),
        window_shape=WindowShape.load(paths.shape),
        split_method=json.loads(paths.split_plan.read_bytes())["method"],
        is_benchmark=is_benchmark,
        experiments=experiments,
    )
