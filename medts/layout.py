"""The paths of a workspace's files. `dvc.yaml` declares the same paths."""

from dataclasses import dataclass
from pathlib import Path

SUBJECT_TABLE = "subjects.parquet"
"""The file that lists each subject's role in a published model. It is not part of the bundle."""


@dataclass(frozen=True)
class WindowFiles:
    """The files that store the windows of one fold and split."""

    index: Path  # a WINDOWS table
    signals: Path  # .npy, float32 [n, channels, time], in mV
    targets: Path  # .npy, int16 [n] in classification, int8 [n, time] in delineation


class DatasetPaths:
    """The paths of the dataset `name` in the workspace at `root`."""

    def __init__(self, root: Path, name: str) -> None:
        self.plan = root / "plan" / "datasets" / name
        self.source_plan = self.plan / "source.json"
        self.checks_plan = self.plan / "checks.json"
        self.split_plan = self.plan / "split.json"
        self.preprocessing_plan = self.plan / "preprocessing.json"
        directory = root / "data" / name
        self.raw = directory / "raw"
        self.provenance = directory / "provenance.json"  # medts.datasets.summaries.Provenance
        self.recordings = directory / "validated" / "recordings.parquet"
        self.labels = directory / "validated" / "labels.parquet"
        self.waves = directory / "validated" / "waves.parquet"
        self.findings = directory / "validated" / "findings.parquet"
        self.cohort = directory / "validated" / "cohort.json"  # medts.datasets.summaries.Cohort
        self.validation = directory / "validated" / "validation.json"  # medts.datasets.summaries.ValidationSummary
        self.identities = directory / "validated" / "identities.json"  # medts.datasets.summaries.Identities
        self.signals = directory / "signals"
        self.splits = directory / "splits.parquet"
        self.places = directory / "places.json"  # medts.datasets.split_history.PartitionAssignment
        self.split_history = directory / "split-history.json"  # medts.datasets.split_history.DatasetHistory
        self.windows = directory / "windows"
        self.shape = self.windows / "shape.json"  # medts.datasets.summaries.WindowShape

    def window_files(self, split: str, fold: int) -> WindowFiles:
        directory = self.windows / split / f"fold{fold}"
        return WindowFiles(directory / "index.parquet", directory / "signals.npy", directory / "targets.npy")


class ExperimentPaths:
    """The paths of the experiment `name` in the workspace at `root`."""

    def __init__(self, root: Path, name: str) -> None:
        self.plan = root / "plan" / "experiments" / f"{name}.json"
        directory = root / "runs" / name
        self.trained = directory / "trained"
        self.history = self.trained / "history.parquet"
        self.summary = self.trained / "summary.json"  # medts.evaluation.trained.TrainingSummary
        self.blueprint = self.trained / "blueprint.json"  # medts.models.NetworkConfig
        self.predictions = directory / "predictions" / "predictions.parquet"
        self.features = directory / "predictions" / "features.parquet"
        self.evaluation = directory / "evaluation"
        self.subjects = directory / SUBJECT_TABLE
        self.manifest = directory / "manifest.json"  # a copy of the bundle's, for the report, which depends on `runs`
        self.bundle = root / "models" / name
        self.release = root / "releases" / f"{name}.json"  # medts.registry.catalogue.ReleaseRecord

    def weights(self, seed: int, fold: int) -> Path:
        return self.trained / f"seed{seed}-fold{fold}.safetensors"


class Workspace:
    """The paths of the workspace at `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.params = root / "params.yaml"
        self.plan = root / "plan"
        self.contents = self.plan / "contents.json"  # the names under "datasets", "benchmarks" and "experiments"
        self.mirror_plan = self.plan / "mirror.json"
        self.reports = root / "reports"
        self.history_index = root / "releases" / "split-history.txt"  # the split history versions of a release
        self.lost_history = root / "lost-split-history.txt"  # the versions that the user has declared lost
        self.scratch = root / ".scratch"

    def dataset(self, name: str) -> DatasetPaths:
        return DatasetPaths(self.root, name)

    def experiment(self, name: str) -> ExperimentPaths:
        return ExperimentPaths(self.root, name)


RELATIVE_PATHS = Workspace(Path())
"""Paths relative to the workspace root, as git and DVC use them."""
