"""Mean Teacher (Tarvainen and Valpola 2017)."""

from functools import cached_property

from torch import Tensor, nn

from medts.training.averaging import WeightAverage, make_frozen_copy
from medts.training.job import TrainingJob
from medts.training.method import compute_soft_cross_entropy
from medts.training.methods.consistency import Consistency


class MeanTeacher(Consistency):
    """Trains against the soft pseudo-labels of an exponential moving average of the student."""

    def __init__(self, job: TrainingJob) -> None:
        super().__init__(job)
        self.teacher = make_frozen_copy(self.network)
        self.teacher_decay = job.config.teacher_decay

    @property
    def teacher_network(self) -> nn.Module:
        return self.teacher

    @cached_property
    def weight_average(self) -> WeightAverage:
        """Created on first use, after the networks have been moved to the device."""
        return WeightAverage(self.teacher, self.network)

    def consistency(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        return compute_soft_cross_entropy(logits, probabilities).mean()

    def finish_step(self) -> None:
        self.weight_average.update_weights(1 - self.teacher_decay)
