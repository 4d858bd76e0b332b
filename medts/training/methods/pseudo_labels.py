"""Hard pseudo-labelling by a second network, as in CPS and ST++."""

from torch import Tensor, nn

from medts.training.job import TrainingJob
from medts.training.method import compute_hard_cross_entropy
from medts.training.methods.consistency import Consistency


class PseudoLabels(Consistency):
    """Trains against the argmax of `teacher`. Student and teacher both receive the weak view."""

    def __init__(self, job: TrainingJob, teacher: nn.Module) -> None:
        super().__init__(job)
        self.other = teacher

    @property
    def teacher_network(self) -> nn.Module:
        return self.other

    def make_student_view(self, weak_view: Tensor) -> Tensor:
        return weak_view

    def consistency(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        return compute_hard_cross_entropy(logits, probabilities.max(1).indices).mean()
