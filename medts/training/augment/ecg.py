"""Augmentations for delineation that use the wave annotations to synthesise new morphologies and rhythms."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from medts.training.augment.base import (
    IGNORE_INDEX,
    Augmentation,
    make_time_indices,
    resample_windows,
    sample_bernoulli_mask,
    sample_uniform,
)

BACKGROUND, P, QRS, T = 0, 1, 2, 3
CLASS_COUNT = 4
LOG_DURATION_SDS = (0.22, 0.06, 0.1, 0.09)
"""The SD of each class's log duration. Between subjects, the background varies most and the P wave least."""


def sample_smooth_noise(signals: Tensor, knot_spacing: float) -> Tensor:
    """Draw [batch, 1, time] noise for `signals`: N(0, 1) every `knot_spacing` samples, interpolated linearly."""
    sample_count = signals.shape[-1]
    knots = torch.randn(len(signals), 1, math.ceil(sample_count / knot_spacing) + 1, device=signals.device)
    return F.interpolate(knots, sample_count, mode="linear", align_corners=True)


def gather_class_values(class_values: Tensor, targets: Tensor) -> Tensor:
    """Index `class_values` [batch, 1, classes] by `targets`. An ignored sample gets the background's value."""
    return class_values.gather(2, targets.long().clamp(min=0)[:, None])


def interpolate_baseline(signals: Tensor, targets: Tensor) -> Tensor:
    """Return `signals` with a linear interpolation across each interval in which `targets` is positive."""
    is_baseline = (targets <= BACKGROUND)[:, None]
    time_indices = make_time_indices(signals)
    left_indices = (time_indices * is_baseline).cummax(-1).values
    right_indices = time_indices[-1] - (time_indices * is_baseline.flip(-1)).cummax(-1).values.flip(-1)
    right_weights = (time_indices - left_indices) / (right_indices - left_indices).clamp(min=1)
    return torch.lerp(signals.gather(2, left_indices), signals.gather(2, right_indices), right_weights)


def randomise_polarity(signals: Tensor) -> Tensor:
    """Negate each window of `signals` with probability 0.5."""
    return torch.where(sample_bernoulli_mask(signals, 0.5), signals, -signals)


def find_onsets(targets: Tensor, wave_class: int) -> Tensor:
    """Return a mask of the samples at which `targets` changes to `wave_class`."""
    return F.pad(targets.diff() != 0, (1, 0)) & (targets == wave_class)


def simulate_heart_block(signals: Tensor, targets: Tensor, probability: float) -> tuple[Tensor, Tensor]:
    """Remove every n-th QRS complex and T wave from `signals` and `targets`, leaving the P wave; n is 2 to 8.

    Each window is affected with `probability`.
    """
    latest_wave = targets.gather(1, (make_time_indices(signals) * (targets > BACKGROUND)).cummax(-1).values)
    is_ventricular = (latest_wave == QRS) | (targets == T)
    beat_numbers = find_onsets(targets, QRS).cumsum(-1) + sample_uniform(signals, 0, 8)[:, 0].long()
    has_block = sample_bernoulli_mask(signals, probability)[:, 0]
    block_period = sample_uniform(signals, 2, 9)[:, 0].long()
    is_dropped = has_block & (beat_numbers % block_period == 0) & is_ventricular
    noise = sample_uniform(signals, 0, 0.04) * signals.std(-1, keepdim=True) * sample_smooth_noise(signals, 5)
    signals = interpolate_baseline(signals, is_dropped.long()) + is_dropped[:, None] * noise
    return signals, torch.where(is_dropped, targets.clamp(max=BACKGROUND), targets)


def sample_pacing_spikes(signals: Tensor, targets: Tensor) -> Tensor:
    """Return low-pass filtered spikes to add to `signals`, at the P onsets of `targets`, its QRS onsets, or both."""
    class_amplitudes = 8 * torch.randn(len(signals), 1, CLASS_COUNT, device=signals.device)
    class_amplitudes = class_amplitudes * (torch.rand_like(class_amplitudes) < 0.7)
    is_onset = find_onsets(targets, P) | find_onsets(targets, QRS)
    spikes = is_onset[:, None] * gather_class_values(class_amplitudes, targets) * signals.std(-1, keepdim=True)
    return 3 * F.avg_pool1d(F.avg_pool1d(F.pad(spikes, (4, 0)), 3, 1), 3, 1)


class EcgAugmentation(Augmentation):
    """Heart rate drift, random wave amplitudes and durations, atrial fibrillation, and typical recording noise."""

    MAX_LOG_TIME_SCALE = 0.3
    """The maximum absolute log of the factor that rescales a window's time axis."""
    STRONG_VIEW_PROBABILITY = 0.15
    """The probability that a labelled window also gets the strong augmentation."""

    def make_weak_view(self, signals: Tensor, targets: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Warp the time axis by a factor per window, a slow drift and, with `targets`, a factor per class."""
        log_scales = sample_uniform(signals, -self.MAX_LOG_TIME_SCALE, self.MAX_LOG_TIME_SCALE)
        log_scales = log_scales + 0.1 * sample_smooth_noise(signals, 0.4 * self.rate_hz)
        if targets is not None:
            log_scales = log_scales + gather_class_values(self.sample_class_log_scales(signals), targets)
        # Each input sample occupies an interval of the warped time axis, from which a window is cropped.
        durations = log_scales.exp()
        starts = durations.cumsum(-1) - durations
        output_times = make_time_indices(signals) + sample_uniform(signals) * (starts[..., -1:] - signals.shape[-1])
        input_indices = (torch.searchsorted(starts, output_times) - 1).clamp_(min=0)
        fractions = (output_times - starts.gather(2, input_indices)) / durations.gather(2, input_indices)
        return resample_windows(signals, targets, input_indices + fractions, IGNORE_INDEX)

    def sample_class_log_scales(self, signals: Tensor) -> Tensor:
        """Draw the log of each class's duration factor per window of `signals`, with shape [batch, 1, classes]."""
        return torch.cat([sd * torch.randn_like(signals[:, :1, :1]) for sd in LOG_DURATION_SDS], -1)

    def make_labelled_view(self, signals: Tensor, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        """Rescale each wave class, replace the P waves of some windows by fibrillatory waves, and warp the time."""
        class_gains = (0.35 * torch.randn(len(signals), 1, CLASS_COUNT, device=signals.device)).exp()
        class_gains = torch.where(torch.rand_like(class_gains) < 0.1, -class_gains, class_gains)
        has_fibrillation = sample_bernoulli_mask(signals, 0.15)
        class_gains[..., P : P + 1] *= ~has_fibrillation
        baseline = interpolate_baseline(signals, targets)
        signals = baseline + (signals - baseline) * gather_class_values(class_gains, targets)

        f_wave_amplitude = sample_uniform(signals, 0, 0.25) * signals.std(-1, keepdim=True)
        f_waves = f_wave_amplitude * sample_smooth_noise(signals, 0.07 * self.rate_hz)
        targets = torch.where(has_fibrillation[:, 0] & (targets == P), BACKGROUND, targets)
        view, view_targets = self.make_weak_view(signals + has_fibrillation * f_waves, targets)

        use_strong_view = sample_bernoulli_mask(view, self.STRONG_VIEW_PROBABILITY)
        return torch.where(use_strong_view, self.make_strong_view(view), view), view_targets

    def make_strong_view(self, signals: Tensor) -> Tensor:
        """Apply a drifting gain, and add baseline wander and noise at two shorter time scales."""
        signal_sd = signals.std(-1, keepdim=True)
        log_gain = sample_uniform(signals, 0, 0.5) * sample_smooth_noise(signals, 0.2 * self.rate_hz)
        signals = signals * log_gain.exp()
        for knot_spacing_s, max_relative_amplitude in ((0.6, 0.6), (0.05, 0.1), (0.012, 0.2)):
            amplitude = signal_sd * max_relative_amplitude * sample_uniform(signals).square()
            signals = signals + amplitude * sample_smooth_noise(signals, knot_spacing_s * self.rate_hz)
        return signals


class RobustEcgAugmentation(EcgAugmentation):
    """For arbitrary recordings: adds random polarity, tachycardia, wide QRS, pacing, heart block and artefacts."""

    MAX_LOG_TIME_SCALE = 0.5
    STRONG_VIEW_PROBABILITY = 0.35
    UNDISTORTED_PROBABILITY = 0.3
    """The probability that a labelled window only gets a shift and a random polarity.

    Training on synthetic morphologies alone makes the predicted boundaries less precise.
    """

    def sample_class_log_scales(self, signals: Tensor) -> Tensor:
        """Add tachycardia, which mainly shortens the background, and often has wide QRS complexes."""
        log_scales = super().sample_class_log_scales(signals)
        has_tachycardia = sample_bernoulli_mask(signals, 0.15)
        log_scales[..., BACKGROUND : BACKGROUND + 1] -= has_tachycardia * sample_uniform(signals, 0.5, 3)
        has_wide_qrs = sample_bernoulli_mask(signals, 0.05) | (has_tachycardia & sample_bernoulli_mask(signals, 0.5))
        log_scales[..., QRS : QRS + 1] += has_wide_qrs * sample_uniform(signals, 0.2, 0.8)
        return log_scales

    def make_weak_view(self, signals: Tensor, targets: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        return super().make_weak_view(randomise_polarity(signals), targets)

    def make_labelled_view(self, signals: Tensor, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        paced_signals = signals + sample_bernoulli_mask(signals, 0.05) * sample_pacing_spikes(signals, targets)
        view, view_targets = super().make_labelled_view(*simulate_heart_block(paced_signals, targets, 0.12))

        undistorted_view = randomise_polarity(signals)
        positions = make_time_indices(signals) + sample_uniform(signals, 0, 64).floor()
        undistorted_view, undistorted_targets = resample_windows(undistorted_view, targets, positions, IGNORE_INDEX)
        assert view_targets is not None and undistorted_targets is not None

        signal_sd = signals.std(-1, keepdim=True)
        view = view + self._sample_motion_artefact(signals, signal_sd)
        is_lead_off, lead_off_noise = self._sample_lead_off(signals, signal_sd)
        view = torch.where(is_lead_off, lead_off_noise, view)
        view_targets = torch.where(is_lead_off[:, 0], BACKGROUND, view_targets)

        is_undistorted = sample_bernoulli_mask(signals, self.UNDISTORTED_PROBABILITY)
        view = torch.where(is_undistorted, undistorted_view, view)
        return view, torch.where(is_undistorted[:, 0], undistorted_targets, view_targets)

    def _sample_motion_artefact(self, signals: Tensor, signal_sd: Tensor) -> Tensor:
        """Return a baseline transient with a Gaussian envelope for 10% of the windows, and 0 for the others."""
        envelope = (-self._sample_distances_s(signals).square() / sample_uniform(signals, 0.02, 0.4)).exp()
        amplitude = sample_bernoulli_mask(signals, 0.1) * envelope * sample_uniform(signals, 0, 8) * signal_sd
        return amplitude * sample_smooth_noise(signals, 0.25 * self.rate_hz)

    def _sample_lead_off(self, signals: Tensor, signal_sd: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mask of a lead-off interval in 10% of the windows, and its signal: flat, noise or noise bursts."""
        has_lead_off = sample_bernoulli_mask(signals, 0.1)
        is_lead_off = has_lead_off & (self._sample_distances_s(signals) < sample_uniform(signals, 0.3, 3))
        noise = sample_uniform(signals).square() * signal_sd * sample_smooth_noise(signals, 0.02 * self.rate_hz)
        noise = noise * sample_bernoulli_mask(signals, 0.7)
        burst_depth = sample_bernoulli_mask(signals, 0.5) * sample_uniform(signals)
        return is_lead_off, noise * (burst_depth * sample_smooth_noise(signals, 0.1 * self.rate_hz)).exp()

    def _sample_distances_s(self, signals: Tensor) -> Tensor:
        """Draw one time per window of `signals`, and return each sample's distance from it in seconds."""
        return (make_time_indices(signals) - sample_uniform(signals) * signals.shape[-1]).abs() / self.rate_hz
