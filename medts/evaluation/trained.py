"""The schema of the train stage's `summary.json`, which later stages read without importing torch."""

from typing import Any

from medts.options import Options


class Run(Options):
    """The result of training with one seed on one fold."""

    seed: int
    fold: int
    steps: int
    best_epoch: int
    validation_score: float
    labelled_windows: int
    unlabelled_windows: int


class TrainingSummary(Options):
    dataset: str
    model: str
    model_options: dict[str, Any]
    amplitude: bool
    """Whether the network's input is in millivolts instead of z-scores."""
    method: str
    labelled: float
    """The fraction of training subjects whose labels were used."""
    parameters: int
    runs: tuple[Run, ...]
    environment: dict[str, str]
    """Device, precision and package versions."""

    @property
    def best_run(self) -> Run:
        """The run that is published, selected by its validation score only."""
        return max(self.runs, key=lambda run: run.validation_score)
