"""Cross pseudo supervision (Chen et al. 2021)."""

import torch
from torch import Tensor

from medts.training.job import TrainingJob
from medts.training.methods.consistency import predict_probabilities
from medts.training.methods.pseudo_labels import PseudoLabels


class CrossPseudoSupervision(PseudoLabels):
    """Trains `network` and `other` on each other's pseudo-labels. Only `network` is validated and published."""

    def __init__(self, job: TrainingJob) -> None:
        super().__init__(job, teacher=job.build_network())

    def compute_loss_terms(self, labelled_view: Tensor, targets: Tensor | None, weak_view: Tensor) -> list[Tensor]:
        probabilities = predict_probabilities(self.network, weak_view)
        network_terms = super().compute_loss_terms(labelled_view, targets, weak_view)
        labelled_logits, unlabelled_logits = self.other.train()(torch.cat((labelled_view, weak_view))).chunk(2)
        return [
            *network_terms,
            self.compute_supervised_loss(labelled_logits, targets),
            self.consistency(unlabelled_logits, probabilities),
        ]
