"""The augmentations, on signals that equal their targets."""

import pytest
import torch

from medts.training.augment import AUGMENTATIONS
from medts.training.augment.ecg import QRS, P, T, sample_pacing_spikes, simulate_heart_block

RATE_HZ = 250


@pytest.fixture
def square_waves():
    """64 signals and their targets, which both alternate between 0 and `P` every 100 samples."""
    torch.manual_seed(0)
    targets = (torch.arange(2500) // 100 % 2).expand(64, -1).to(torch.int8)
    return targets[:, None].float(), targets


@pytest.mark.parametrize("name", ["semisegecg", "ecg", "robust_ecg"])
def test_make_weak_view_warps_signals_and_targets_identically(name, square_waves):
    signals, targets = square_waves
    view, view_targets = AUGMENTATIONS[name](RATE_HZ).make_weak_view(signals, targets)
    assert (view_targets != targets).float().mean() > 0.2
    assert ((view[:, 0].abs() > 0.5) == (view_targets == P)).float().mean() > 0.999


def test_semisegecg_make_weak_view_compresses_by_up_to_half_and_pads_symmetrically():
    torch.manual_seed(0)
    signals, targets = torch.ones(64, 1, 2500), torch.ones(64, 2500, dtype=torch.int8)
    view, view_targets = AUGMENTATIONS["semisegecg"](RATE_HZ).make_weak_view(signals, targets)
    left_padding, right_padding = view_targets.argmax(1), view_targets.flip(1).argmax(1)
    assert (left_padding - right_padding).abs().max() <= 2
    assert 500 < left_padding.max() <= 626
    assert torch.equal(view[:, 0] > 0, view_targets == 1)


def test_semisegecg_make_strong_view_leaves_an_eighth_of_the_windows_unchanged():
    torch.manual_seed(0)
    signals = torch.randn(2000, 1, 200)
    is_unchanged = (AUGMENTATIONS["semisegecg"](RATE_HZ).make_strong_view(signals) == signals).all(-1)
    assert is_unchanged.float().mean() == pytest.approx(1 / 8, abs=0.025)


@pytest.mark.parametrize("name", ["ecg", "robust_ecg"])
def test_make_labelled_view_removes_p_waves_from_both_signals_and_targets(name, square_waves):
    view, view_targets = AUGMENTATIONS[name](RATE_HZ).make_labelled_view(*square_waves)
    has_p_waves = (view_targets == P).any(1)
    assert 0.6 < has_p_waves.float().mean() < 0.97
    assert view[~has_p_waves].abs().mean() < 0.2 * view[has_p_waves].abs().mean()


def test_sample_pacing_spikes_covers_the_first_five_samples_of_each_wave(square_waves):
    spike_indices = sample_pacing_spikes(*square_waves)[:, 0].ne(0).any(0).nonzero()[:, 0]
    assert spike_indices.tolist() == [onset + offset for onset in range(100, 2500, 200) for offset in range(5)]


def test_simulate_heart_block_removes_qrs_and_t_waves_and_preserves_p_waves():
    torch.manual_seed(0)
    beat_count, wave_samples = 15, 20
    beat = torch.tensor([0, P, 0, QRS, 0, T, 0, 0], dtype=torch.int8).repeat_interleave(wave_samples)
    targets = beat.repeat(16, beat_count)
    view, view_targets = simulate_heart_block(targets[:, None].float(), targets, probability=1)
    assert torch.equal(view_targets == P, targets == P)
    assert torch.equal((view_targets == QRS).sum(1), (view_targets == T).sum(1))
    assert ((view_targets == QRS).sum(1) < beat_count * wave_samples).all()
    assert torch.equal(view[:, 0].round(), view_targets.float())
