"""The augmentation of the SemiSegECG benchmark."""

import math

import torch
from torch import Tensor

from medts.training.augment.base import (
    Augmentation,
    make_time_indices,
    resample_windows,
    sample_bernoulli_mask,
    sample_uniform,
)


def sample_interval(signals: Tensor) -> tuple[Tensor, Tensor]:
    """Draw an interval of up to half of each window of `signals`.

    Return its mask and each sample's offset from its start, both [batch, 1, time].
    """
    sample_count = signals.shape[-1]
    length = (sample_uniform(signals, 0, 0.5) * sample_count).floor()
    start = (sample_uniform(signals) * (sample_count - length)).floor()
    offsets = make_time_indices(signals) - start
    return (offsets >= 0) & (offsets < length), offsets


class SemiSegEcgAugmentation(Augmentation):
    """The benchmark's weak and strong views, with linear instead of FFT resampling; they differ little below 40 Hz."""

    def make_weak_view(self, signals: Tensor, targets: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Rescale the time axis by 0.5 to 2, then crop at a random offset or pad symmetrically."""
        scale = sample_uniform(signals, 0.5, 2)
        excess_samples = (scale - 1) * signals.shape[-1]
        start = (excess_samples * torch.where(excess_samples > 0, sample_uniform(signals), 0.5)).floor()
        return resample_windows(signals, targets, (make_time_indices(signals) + start) / scale, padding_target=0)

    def make_strong_view(self, signals: Tensor) -> Tensor:
        """Select three of four transforms per window, and apply each with probability 0.5."""
        sample_count = signals.shape[-1]
        skipped_index = sample_uniform(signals, 0, 4).floor()
        has_gain_noise, has_power_line, has_white_noise, has_sine = (
            sample_bernoulli_mask(signals, 0.5) & (skipped_index != index) for index in range(4)
        )
        signals = signals * (1 + 0.5 * has_gain_noise * torch.randn_like(signals))

        tail_count = sample_count // 20 + 1
        percentile_95 = signals.topk(tail_count).values[..., -1:]
        percentile_5 = signals.topk(tail_count, largest=False).values[..., -1:]
        power_line_hz = torch.where(sample_bernoulli_mask(signals, 0.5), 50, 60)
        interference = torch.sin(2 * math.pi / self.rate_hz * power_line_hz * make_time_indices(signals))
        signals = signals + has_power_line * (percentile_95 - percentile_5) / 2 * interference

        noise_mask, _ = sample_interval(signals)
        signals = signals + (has_white_noise & noise_mask) * torch.randn_like(signals)

        sine_mask, offsets = sample_interval(signals)
        return signals + (has_sine & sine_mask) * torch.sin(4 * math.pi / sample_count * offsets)
