"""ST++ (Yang et al. 2022): self-training that starts on the windows with the most stable pseudo-labels."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from medts.confusion import compute_confusion_matrix, compute_iou
from medts.training.averaging import make_frozen_copy
from medts.training.forward import decode_classes, predict_in_batches
from medts.training.job import FitResult, TrainingJob
from medts.training.method import FitFunction, Method
from medts.training.methods.pseudo_labels import PseudoLabels


class SupervisedWithSnapshots(Method):
    """Supervised training that stores a snapshot of the network after each third of the epochs."""

    def __init__(self, job: TrainingJob) -> None:
        super().__init__(job)
        self.snapshot_epochs = [math.ceil(job.config.epochs * third / 3) for third in (1, 2, 3)]
        self.snapshots = nn.ModuleList(make_frozen_copy(self.network) for _ in self.snapshot_epochs)

    def finish_epoch(self, epoch_number: int) -> None:
        for snapshot, snapshot_epoch in zip(self.snapshots, self.snapshot_epochs, strict=True):
            if epoch_number <= snapshot_epoch:  # Not `==`, so that early stopping leaves no snapshot untrained.
                snapshot.load_state_dict(self.network.state_dict())


def compute_pseudo_label_stability(snapshots: nn.ModuleList, job: TrainingJob) -> NDArray[np.float64]:
    """Return the mean IoU of the earlier `snapshots` against the last one, for each unlabelled window of `job`."""

    def score_batch(signals: Tensor) -> Tensor:
        *earlier_labels, final_labels = (decode_classes(snapshot(signals)).cpu().numpy() for snapshot in snapshots)
        mean_ious = [
            compute_iou(compute_confusion_matrix(final_labels, labels, job.class_count)).mean(-1)
            for labels in earlier_labels
        ]
        return signals.new_tensor(np.mean(mean_ious, axis=0))

    snapshots.eval()
    return predict_in_batches(score_batch, job.unlabelled_windows, job.device_context)


def _make_round_job(job: TrainingJob, round_number: int) -> TrainingJob:
    checkpoint_path = job.checkpoint_path.with_stem(f"{job.checkpoint_path.stem}-round{round_number}")
    return replace(job, checkpoint_path=checkpoint_path, name=f"{job.name} round {round_number}")


class StPlusPlus(Method):
    """Three rounds: supervised, then with the more stable half of the unlabelled set, then with all of it."""

    uses_unlabelled = True

    @classmethod
    def run_rounds(cls, job: TrainingJob, fit: FitFunction) -> FitResult:
        """Train a new network in each round, with the previous one as its teacher; return the last round's result."""
        supervised_method = SupervisedWithSnapshots(job)
        result = fit(supervised_method, _make_round_job(job, 1))
        ranking = np.argsort(-compute_pseudo_label_stability(supervised_method.snapshots, job), kind="stable")
        stable_windows = job.unlabelled_windows.subset(ranking[: math.ceil(len(ranking) / 2)])
        for round_number, windows in ((2, stable_windows), (3, job.unlabelled_windows)):
            torch.manual_seed(job.seed + round_number)  # Otherwise the RNG state depends on whether a round resumed.
            teacher = make_frozen_copy(job.build_network())
            teacher.load_state_dict(result.weights)
            result = fit(
                PseudoLabels(job, teacher), replace(_make_round_job(job, round_number), unlabelled_windows=windows)
            )
        return result
