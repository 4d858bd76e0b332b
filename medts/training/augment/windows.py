"""The augmentation for classifiers."""

import torch
from torch import Tensor

from medts.training.augment.base import Augmentation, make_time_indices, sample_uniform


class ShiftAndGainAugmentation(Augmentation):
    """A circular shift, a gain per window and per channel, and Gaussian noise of up to 10% of the signal's SD."""

    def make_weak_view(self, signals: Tensor, targets: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        sample_count = signals.shape[-1]
        signals = signals - signals.mean(-1, keepdim=True)
        shift = (sample_uniform(signals) * sample_count).long()
        signals = signals.gather(2, ((make_time_indices(signals) + shift) % sample_count).expand_as(signals))
        gain = (sample_uniform(signals, -0.15, 0.15) + 0.1 * torch.randn_like(signals[..., :1])).exp()
        noise = sample_uniform(signals, 0, 0.1) * signals.std(-1, keepdim=True) * torch.randn_like(signals)
        return gain * (signals + noise), targets
