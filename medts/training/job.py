"""The inputs and the result of a training run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn

from medts.training.machine import DeviceContext
from medts.training.recipe import TrainingConfig
from medts.training.windows import Windows


@dataclass(frozen=True)
class TrainingJob:
    """The inputs of one run. It has no field for test data, so training cannot access any."""

    build_network: Callable[[], nn.Module]
    class_count: int
    rate_hz: float
    labelled_windows: Windows
    unlabelled_windows: Windows
    validation_windows: Windows
    config: TrainingConfig
    seed: int
    device_context: DeviceContext
    checkpoint_path: Path  # The run resumes from this file, so the path must be unique to the job.
    compile_layers: bool = False  # Whether the children of the network's `layers` support `torch.compile`.
    supports_cuda_graph: bool = False  # Whether the network can be captured in a CUDA graph.
    name: str = "training"  # The prefix of log and error messages.


class EpochRecord(NamedTuple):
    """A row of the training history. The field names are columns of `history.parquet`."""

    epoch: int  # 1-based.
    step: int  # The cumulative step count.
    loss: float  # The mean over the epoch's steps.
    validation_score: float


@dataclass(frozen=True)
class FitResult:
    """The history of a run, its `best` epoch by validation score, and the `weights` of that epoch."""

    weights: dict[str, Tensor]
    history: list[EpochRecord]
    best: EpochRecord
