"""The base class of the semi-supervised methods."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from medts.training.method import Method

MIN_CONFIDENCE = 0.8
"""The threshold on a sample's maximum class probability, in the methods that filter pseudo-labels."""


@torch.no_grad()
def predict_probabilities(network: nn.Module, signals: Tensor) -> Tensor:
    """Switch `network` to evaluation mode, and return its float32 softmax output for `signals`, without gradients."""
    # Autocast's cache is disabled, or the student's pass would reuse weights that were cast without gradients.
    device_type = signals.device.type
    with torch.autocast(device_type, enabled=torch.is_autocast_enabled(device_type), cache_enabled=False):
        return network.eval()(signals).float().contiguous().softmax(1)


class Consistency(Method, ABC):
    """Trains the student to match a teacher's predictions on a weak view of the unlabelled batch.

    The student processes the labelled and the unlabelled batch in one forward pass.
    """

    uses_unlabelled = True

    def loss(self, signals: Tensor, targets: Tensor, *unlabelled_signals: Tensor) -> Tensor:
        labelled_view, view_targets = self.augmentation.make_labelled_view(signals, targets)
        weak_view, _ = self.augmentation.make_weak_view(*unlabelled_signals)
        terms = self.compute_loss_terms(labelled_view, view_targets, weak_view)
        return sum(terms[1:], terms[0]) / len(terms)

    def compute_loss_terms(self, labelled_view: Tensor, targets: Tensor | None, weak_view: Tensor) -> list[Tensor]:
        """Return the supervised loss of `labelled_view` and `targets`, then the unsupervised losses of `weak_view`."""
        probabilities = predict_probabilities(self.teacher_network, weak_view)
        student_input = torch.cat((labelled_view, self.make_student_view(weak_view)))
        labelled_logits, unlabelled_logits = self.network.train()(student_input).chunk(2)
        return [
            self.compute_supervised_loss(labelled_logits, targets),
            self.consistency(unlabelled_logits, probabilities),
        ]

    @property
    def teacher_network(self) -> nn.Module:
        """The network that predicts the pseudo-labels; by default, the student."""
        return self.network

    def make_student_view(self, weak_view: Tensor) -> Tensor:
        """Return the student's input for the teacher's input `weak_view`; by default, its strong view."""
        return self.augmentation.make_strong_view(weak_view)

    @abstractmethod
    def consistency(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        """Return the loss of student `logits` against teacher `probabilities`, both [batch, classes, time]."""
