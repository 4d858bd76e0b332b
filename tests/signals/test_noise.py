import numpy as np
import pytest
from scipy.signal import butter, lfilter, sosfilt

from medts.signals.input_checks import Checks, measure_quality, summarise_signal
from medts.signals.quality import detect_noise_blocks
from medts.signals.recording import Recording

RATES_HZ = [100, 160, 250, 360, 500, 2048]


def get_noise_fraction(signal, rate_hz):
    return detect_noise_blocks(signal.astype(np.float32), rate_hz).mean()


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("distribution", ["normal", "uniform", "laplace"])
@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1e4, 0), (0.01, 300)])
def test_detect_noise_blocks_finds_white_noise_at_any_rate_gain_and_offset(rate_hz, distribution, gain, offset):
    signal = getattr(np.random.default_rng(0), distribution)(size=(4, 60 * rate_hz))
    assert get_noise_fraction(gain * signal + offset, rate_hz) > 0.85


def test_detect_noise_blocks_finds_white_noise_behind_an_anti_aliasing_filter():
    signal = sosfilt(butter(4, 150, fs=1000, output="sos"), np.random.default_rng(0).normal(size=(4, 60_000)))
    assert get_noise_fraction(signal, 1000) > 0.85


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("kind", ["autoregressive", "alpha rhythm", "pacing spikes", "constant", "missing"])
def test_detect_noise_blocks_finds_no_noise_in_other_signals(rate_hz, kind):
    white = np.random.default_rng(0).normal(size=(4, 60 * rate_hz))
    indices = np.arange(white.shape[1])
    signal = {
        "autoregressive": lfilter([1], [1, -np.exp(-30 / rate_hz)], white),
        "alpha rhythm": white + 1.5 * np.sin(2 * np.pi * 10 * indices / rate_hz),
        "pacing spikes": 0.01 * white + 5 * (indices % rate_hz == 7),
        "constant": np.full_like(white, 0.1),
        "missing": np.full_like(white, np.nan),
    }[kind]
    assert get_noise_fraction(signal, rate_hz) == 0


@pytest.mark.parametrize(
    ("name_prefix", "channel_count", "noisy_count", "expected_share"),
    [("EEG", 4, 1, 1), ("EEG", 12, 2, 0), ("EEG", 12, 3, 1), ("EEG", 64, 4, 0), ("EMG", 2, 2, 0)],
)
def test_summarise_signal_reports_noise_in_a_quarter_of_the_channels(
    name_prefix, channel_count, noisy_count, expected_share
):
    signal = np.random.default_rng(0).normal(0, 0.01, (channel_count, 5000))
    signal[noisy_count:] = lfilter([1], [1, -0.9], signal[noisy_count:])
    names = tuple(f"{name_prefix} {index}" for index in range(channel_count))
    stream = Recording(signal.astype(np.float32), 250, names, ("mV",) * channel_count).stream()
    statistics = summarise_signal(stream, measure_quality(stream), Checks(), "classification")
    assert statistics.noise_share == pytest.approx(expected_share, abs=0.15)
