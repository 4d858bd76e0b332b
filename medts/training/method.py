"""The base class of training methods, and the loss functions that they share."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medts.training.augment import AUGMENTATIONS
from medts.training.augment.base import IGNORE_INDEX
from medts.training.job import FitResult, TrainingJob

FitFunction = Callable[["Method", TrainingJob], FitResult]


class Method(nn.Module):
    """Supervised training, and the base class of all methods.

    A method computes the loss of a batch; `fit` does the rest. Its submodules and buffers are saved in checkpoints.
    """

    uses_unlabelled: ClassVar[bool] = False
    class_weights: Tensor | None

    def __init__(self, job: TrainingJob) -> None:
        super().__init__()
        self.network = job.build_network()
        self.augmentation = AUGMENTATIONS[job.config.augmentation](job.rate_hz)
        class_weights = None
        if job.config.balance_classes:
            windows_per_class = np.bincount(job.labelled_windows.labels, minlength=job.class_count)
            class_weights = torch.tensor(1 / windows_per_class.clip(1)).float()
        self.register_buffer("class_weights", class_weights)

    @classmethod
    def run_rounds(cls, job: TrainingJob, fit: FitFunction) -> FitResult:
        """Train on `job`, calling `fit` once per round. A method with several rounds overrides this."""
        return fit(cls(job), job)

    def loss(self, signals: Tensor, targets: Tensor, *unlabelled_signals: Tensor) -> Tensor:
        """Return the scalar loss of a batch.

        `signals` is [batch, channels, time], and `targets` is [batch] or [batch, time]. `unlabelled_signals` contains
        one tensor shaped like `signals` if `uses_unlabelled` is set, and is empty otherwise.
        """
        view, view_targets = self.augmentation.make_labelled_view(signals, targets)
        return self.compute_supervised_loss(self.network(view), view_targets)

    def compute_supervised_loss(self, logits: Tensor, targets: Tensor | None) -> Tensor:
        """Return the mean cross-entropy of `logits` over the `targets` that are not `IGNORE_INDEX`; 0 if all are."""
        assert targets is not None
        if logits.ndim == 2:
            return F.cross_entropy(logits.float(), targets.long(), self.class_weights)
        losses = compute_hard_cross_entropy(logits, targets.clamp(min=0))
        return compute_weighted_mean(losses, targets != IGNORE_INDEX)

    def finish_step(self) -> None:
        """Update the method's state after an optimiser step."""

    def finish_epoch(self, epoch_number: int) -> None:
        """Update the method's state after the 1-based epoch `epoch_number`, before validation."""


def compute_hard_cross_entropy(logits: Tensor, class_indices: Tensor) -> Tensor:
    """Return the per-sample cross-entropy of `logits` [batch, classes, time] against `class_indices` [batch, time]."""
    return -logits.float().contiguous().log_softmax(1).gather(1, class_indices.long()[:, None])[:, 0]


def compute_soft_cross_entropy(logits: Tensor, probabilities: Tensor) -> Tensor:
    """Return the per-sample cross-entropy of `logits` against `probabilities`, both [batch, classes, time]."""
    return -(probabilities * logits.float().contiguous().log_softmax(1)).sum(1)


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the mean of `values` weighted by `weights`, with the sum of the weights clamped to at least 1."""
    return (values * weights).sum() / weights.sum().clamp(min=1)
