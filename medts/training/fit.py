"""The training loop, shared by all models and methods."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from medts.confusion import compute_confusion_matrix, compute_iou, compute_macro_f1
from medts.errors import TrainingError
from medts.models.scaling import unwrap_network
from medts.training import checkpoint
from medts.training.averaging import WeightAverage, make_frozen_copy
from medts.training.batches import BatchLoader
from medts.training.forward import decode_classes, predict_in_batches
from medts.training.job import EpochRecord, FitResult, TrainingJob
from medts.training.method import Method
from medts.training.progress import ProgressLogger
from medts.training.recipe import TrainingConfig
from medts.training.replay import CudaGraphRunner

log = logging.getLogger(__name__)

MIN_SCORE_IMPROVEMENT = 1e-5
WEIGHT_AVERAGE_DECAY = 0.99
CHECKPOINT_INTERVAL_S = 5.0
MIN_SAMPLES_TO_COMPILE = {"cpu": 10_000_000, "cuda": 200_000_000}
"""By device type, the number of training time steps at which `torch.compile` amortises its cost of about 30 s."""


def train_network(method_class: type[Method], job: TrainingJob) -> FitResult:
    """Seed torch with `job.seed`, then run all training rounds of `method_class`."""
    torch.manual_seed(job.seed)
    torch.backends.cudnn.deterministic = True
    return method_class.run_rounds(job, fit)


def fit(method: Method, job: TrainingJob) -> FitResult:
    """Train `method` on `job`, validate after each epoch, and return the weights of the best epoch.

    Each epoch is seeded from `job.seed` and its index alone, so a resumed run equals an uninterrupted one.
    """
    config = job.config
    state = _TrainingState(method, job)
    if saved_state := checkpoint.load_checkpoint(job.checkpoint_path):
        state.load_state_dict(saved_state)
        log.info("%s: resuming after epoch %d", job.name, len(state.history))

    loaders = [BatchLoader(job.labelled_windows, job.device_context.device)]
    window_count = len(job.labelled_windows)
    if method.uses_unlabelled:
        loaders.append(BatchLoader(job.unlabelled_windows, job.device_context.device))
        window_count = len(job.unlabelled_windows)  # An epoch is one pass over the unlabelled set.
    windows_per_epoch = compute_epoch_size(window_count, config)
    total_steps = config.epochs * math.ceil(windows_per_epoch / config.batch_size)

    use_compiled_layers: Callable[[bool], AbstractContextManager[Any]] = nullcontext
    if _should_compile_layers(job, windows_per_epoch):
        for layer in unwrap_network(method.network).get_submodule("layers").children():
            layer.compile(dynamic=False)
        use_compiled_layers = _set_compiler_stance
    progress = ProgressLogger(job.name, state.step, total_steps, may_stop_early=config.patience is not None)
    last_checkpoint_s = time.monotonic()

    while not state.is_finished:
        rng = np.random.default_rng([job.seed, len(state.history)])
        torch.manual_seed(rng.integers(2**63))
        method.train()
        losses = []
        for batch in _iter_batches(loaders, config.batch_size, windows_per_epoch, rng):
            # Partial batches and validation run eagerly, so that only one input shape is compiled.
            with use_compiled_layers(len(batch[0]) == config.batch_size):
                losses.append(state.run_step(batch, config.compute_learning_rate(state.step / total_steps)))
            progress.log_step(state.step, state.history)
        with use_compiled_layers(False):
            state.finish_epoch(torch.stack(losses).mean().item())
        if state.is_finished or time.monotonic() - last_checkpoint_s >= CHECKPOINT_INTERVAL_S:
            checkpoint.save_checkpoint(state.get_state_dict(), job.checkpoint_path)
            last_checkpoint_s = time.monotonic()

    progress.log_summary(state.best_epoch)
    return FitResult(state.best_weights, state.history, state.best_epoch)


class _TrainingState:
    """The mutable state of a run: the method, optimiser, weight average, history and best weights."""

    def __init__(self, method: Method, job: TrainingJob) -> None:
        self.method = method.to(job.device_context.device)
        self.job = job
        self.config = job.config
        self.parameters = [parameter for parameter in method.parameters() if parameter.requires_grad]

        use_cuda_graph = job.device_context.is_gpu and job.supports_cuda_graph
        self.step_function = CudaGraphRunner(self._optimise_batch) if use_cuda_graph else self._optimise_batch
        # A CUDA graph would capture a Python float as a constant.
        self.learning_rate_tensor = torch.zeros((), device=job.device_context.device) if use_cuda_graph else None
        self.optimiser = torch.optim.AdamW(
            self.parameters, weight_decay=self.config.weight_decay, fused=True, capturable=use_cuda_graph
        )

        self.validated_network = method.network
        if self.config.averaging != "none":
            self.validated_network = make_frozen_copy(method.network)
        self.weight_average = WeightAverage(self.validated_network, method.network)

        self.step = 0
        self.history: list[EpochRecord] = []
        self.best_epoch = EpochRecord(epoch=0, step=0, loss=math.nan, validation_score=-math.inf)
        self.best_weights: dict[str, Tensor] = {}

    @property
    def is_finished(self) -> bool:
        """Whether the run has reached `epochs`, or `patience` epochs without improvement."""
        epoch_count = len(self.history)
        if epoch_count >= self.config.epochs:
            return True
        return self.config.patience is not None and epoch_count - self.best_epoch.epoch >= self.config.patience

    def run_step(self, batch: list[Tensor], learning_rate: float) -> Tensor:
        """Optimise on `batch` at `learning_rate` and return the loss, without synchronising with the device."""
        if self.learning_rate_tensor is None:
            self.optimiser.param_groups[0]["lr"] = learning_rate
        else:
            self.optimiser.param_groups[0]["lr"] = self.learning_rate_tensor.fill_(learning_rate)
        loss = self.step_function(*batch)
        self.step += 1
        if self.config.averaging == "steps":
            # The decay warms up from 0, so that the random initial weights also vanish from a short run's average.
            self.weight_average.update_weights(max(1 - WEIGHT_AVERAGE_DECAY, 10 / (self.step + 9)))
        return loss

    def _optimise_batch(self, *batch: Tensor) -> Tensor:
        with self.job.device_context.autocast():
            loss = self.method.loss(*batch)
        self.optimiser.zero_grad()
        loss.backward()
        if self.config.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters, self.config.clip_norm)
        self.optimiser.step()
        self.method.finish_step()
        return loss.detach()

    def finish_epoch(self, mean_loss: float) -> None:
        """Validate, append the score and `mean_loss` to the history, and copy the weights if the score improved."""
        epoch_number = len(self.history) + 1
        if not math.isfinite(mean_loss):
            raise TrainingError(
                f"{self.job.name}: the loss became {mean_loss} in epoch {epoch_number}. "
                f"Lower training.learning_rate, which is {self.config.learning_rate:g}."
            )
        self.method.finish_epoch(epoch_number)
        if self.config.averaging == "epochs":
            self.weight_average.update_weights(1 / epoch_number)
        validation_score = compute_validation_score(self.validated_network, self.job)
        self.history.append(EpochRecord(epoch_number, self.step, mean_loss, validation_score))
        if validation_score >= self.best_epoch.validation_score + MIN_SCORE_IMPROVEMENT:
            self.best_epoch = self.history[-1]
            self.best_weights = {
                name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
                for name, tensor in self.validated_network.state_dict().items()
            }

    def get_state_dict(self) -> dict[str, Any]:
        return {
            "method": self.method.state_dict(),
            "kept": self.validated_network.state_dict(),
            "moments": self.optimiser.state_dict()["state"],
            "history": [tuple(record) for record in self.history],
            "best_epoch": self.best_epoch.epoch,
            "best_weights": self.best_weights,
        }

    def load_state_dict(self, saved_state: dict[str, Any]) -> None:
        self.method.load_state_dict(saved_state["method"])
        self.validated_network.load_state_dict(saved_state["kept"])
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": saved_state["moments"]})
        self.history = [EpochRecord(*fields) for fields in saved_state["history"]]
        self.step = self.history[-1].step
        self.best_epoch = self.history[saved_state["best_epoch"] - 1]
        self.best_weights = saved_state["best_weights"]


def compute_validation_score(network: nn.Module, job: TrainingJob) -> float:
    """Score `network` on the validation set of `job`: macro-F1 for a classifier, `miou_per_sample` for a delineator."""
    network.eval()
    predictions = predict_in_batches(
        lambda signals: decode_classes(network(signals)), job.validation_windows, job.device_context
    )
    confusion_matrix = compute_confusion_matrix(job.validation_windows.labels, predictions, job.class_count)
    if predictions.ndim == 1:
        return float(compute_macro_f1(confusion_matrix))
    return float(compute_iou(confusion_matrix).mean())


def compute_epoch_size(window_count: int, config: TrainingConfig) -> int:
    """Return the number of windows per epoch that `config` specifies for a set of `window_count` windows."""
    if config.steps_per_epoch:
        return config.steps_per_epoch * config.batch_size
    remainder = window_count % config.batch_size
    if config.drop_last or remainder == 1:  # Batch normalisation cannot train on a single window.
        window_count -= remainder
    if math.ceil(window_count / config.batch_size) < config.fewest_steps:
        return config.fewest_steps * config.batch_size
    return window_count


def _iter_batches(
    loaders: list[BatchLoader], batch_size: int, window_count: int, rng: np.random.Generator
) -> Iterator[list[Tensor]]:
    """Yield [signals, targets], or [signals, targets, unlabelled signals] if there are two `loaders`."""
    iterators = [loader.sample_batches(batch_size, window_count, rng) for loader in loaders]
    for batches in zip(*iterators, strict=True):
        yield [tensor for batch in batches for tensor in batch]


def _should_compile_layers(job: TrainingJob, windows_per_epoch: int) -> bool:
    """Return whether `job` supports `torch.compile` and is expected to reach `MIN_SAMPLES_TO_COMPILE`.

    The decision uses the config and no measured time, so that a run is reproducible.
    """
    expected_epochs = job.config.epochs
    if job.config.patience is not None:
        expected_epochs = min(expected_epochs, 2 * job.config.patience)
    sample_count = expected_epochs * windows_per_epoch * job.labelled_windows.signals.shape[-1]
    min_sample_count = MIN_SAMPLES_TO_COMPILE[job.device_context.device.type]
    return job.compile_layers and job.device_context.can_compile and sample_count >= min_sample_count


def _set_compiler_stance(enabled: bool) -> AbstractContextManager[Any]:
    """Return a context in which compiled layers run compiled if `enabled`, and eagerly otherwise."""
    return torch.compiler.set_stance("default" if enabled else "force_eager")
