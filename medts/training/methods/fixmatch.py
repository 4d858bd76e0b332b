"""FixMatch (Sohn et al. 2020)."""

from torch import Tensor

from medts.training.method import compute_hard_cross_entropy
from medts.training.methods.consistency import MIN_CONFIDENCE, Consistency


class FixMatch(Consistency):
    """Trains on the strong view against the student's confident hard pseudo-labels of the weak view."""

    def consistency(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        confidence, pseudo_labels = probabilities.max(1)
        return (compute_hard_cross_entropy(logits, pseudo_labels) * (confidence >= MIN_CONFIDENCE)).mean()
