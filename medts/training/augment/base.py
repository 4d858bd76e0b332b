"""The base class of augmentations, and their sampling functions.

In this package, `signals` is [batch, channels, time] and is not standardised. A delineator's `targets` is
[batch, time].
"""

from dataclasses import dataclass

import torch
from torch import Tensor

IGNORE_INDEX = -1
"""The target of a sample that is excluded from the loss."""


def sample_uniform(signals: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """Draw one value from U(`low`, `high`) per window of `signals`, with shape [batch, 1, 1]."""
    return torch.empty(len(signals), 1, 1, device=signals.device).uniform_(low, high)


def sample_bernoulli_mask(signals: Tensor, probability: float) -> Tensor:
    """Draw a [batch, 1, 1] mask that selects each window of `signals` with `probability`."""
    return sample_uniform(signals) < probability


def make_time_indices(signals: Tensor) -> Tensor:
    """Return the indices of the time axis of `signals`, on its device."""
    return torch.arange(signals.shape[-1], device=signals.device)


def resample_windows(
    signals: Tensor, targets: Tensor | None, positions: Tensor, padding_target: int
) -> tuple[Tensor, Tensor | None]:
    """Interpolate `signals` linearly, and `targets` by nearest neighbour, at `positions` [batch, 1, time].

    At a position outside the window, the signal is 0 and the target is `padding_target`.
    """
    last_index = signals.shape[-1] - 1
    is_inside = (positions > -0.5) & (positions < last_index + 0.5)
    positions = positions.clamp(0, last_index)
    left_indices = positions.long().clamp_(max=last_index - 1).expand_as(signals)
    left_values, right_values = signals.gather(2, left_indices), signals.gather(2, left_indices + 1)
    signals = torch.lerp(left_values, right_values, positions - left_indices) * is_inside
    if targets is None:
        return signals, None
    nearest_targets = targets.gather(1, positions[:, 0].round().long())
    return signals, torch.where(is_inside[:, 0], nearest_targets, padding_target)


@dataclass(frozen=True)
class Augmentation:
    """The identity, and the base class of all augmentations. `rate_hz` is the sampling rate of the windows."""

    rate_hz: float

    def make_weak_view(self, signals: Tensor, targets: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Return a weakly augmented view of `signals`, which may be warped in time, and `targets` aligned to it."""
        return signals, targets

    def make_labelled_view(self, signals: Tensor, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the augmented `signals` and `targets` for the supervised loss; by default, the weak view."""
        return self.make_weak_view(signals, targets)

    def make_strong_view(self, signals: Tensor) -> Tensor:
        """Return a strongly augmented view of `signals`, a weak view. It must preserve the alignment in time."""
        return signals
