import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal as scipy_signal

from medts.signals import windows
from medts.signals.polyphase import anti_alias, polyphase
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Recording
from medts.signals.resampling import resample


def make_stream(signal, rate_hz):
    signal = np.atleast_2d(signal).astype(np.float32)
    return Recording(signal, rate_hz, tuple("abc"[: len(signal)]), ("mV",) * len(signal)).stream()


def make_noise(sample_count):
    return np.random.default_rng(0).standard_normal((2, sample_count)).astype(np.float32)


def collect_windows(source, drop_incomplete=True, **options):
    starts, signals = zip(
        *windows.extract_windows(source, Preprocessing(**options), drop_incomplete=drop_incomplete), strict=True
    )
    return np.concatenate(starts), np.concatenate(signals)


def test_resample_linear_spans_first_to_last_sample():
    signal = make_noise(4999)
    expected = [np.interp(np.linspace(0, 4998, int(4999 / 500 * 256)), np.arange(4999), row) for row in signal]
    np.testing.assert_allclose(resample(make_stream(signal, 500), 256, "linear").read().signal, expected, atol=1e-5)


def test_resample_fft_with_filters_matches_scipy():
    expected = scipy_signal.resample(make_noise(5000).astype(float), 2500, axis=1)
    for corner_hz, filter_type in ((0.67, "highpass"), (40, "lowpass")):
        expected = scipy_signal.sosfiltfilt(
            scipy_signal.butter(5, corner_hz, filter_type, fs=250, output="sos"), expected
        )
    np.testing.assert_allclose(
        resample(make_stream(make_noise(5000), 500), 250, "fft", 0.67, 40).read().signal, expected, atol=1e-4
    )


@pytest.mark.parametrize("rate_hz", [128, 250, 257, 360, 499.7, 1000])
def test_resample_polyphase_preserves_timing_and_amplitude_with_dc_offset(rate_hz):
    def make_tone(rate):
        return 20 + 0.05 * np.sin(2 * np.pi * 7 * np.arange(round(20 * rate)) / rate)

    actual = resample(make_stream(make_tone(rate_hz), rate_hz), 250, "polyphase").read().signal[0]
    np.testing.assert_allclose(actual[50:-50], make_tone(250)[50:-50], atol=2e-4)


@given(st.sampled_from([(1, 2), (2, 1), (1, 40), (25, 36), (125, 64), (250, 257)]), st.integers(1, 700))
def test_polyphase_matches_scipy_resample_poly(ratio, sample_count):
    expected = scipy_signal.resample_poly(
        make_noise(sample_count), *ratio, axis=1, window=anti_alias(*ratio), padtype="edge"
    )
    np.testing.assert_allclose(polyphase(make_noise(sample_count), *ratio, expected.shape[1]), expected, atol=2e-6)


def test_anti_alias_matches_scipy_firwin():
    np.testing.assert_allclose(anti_alias(1, 3), scipy_signal.firwin(61, 1 / 3, window=("kaiser", 5.0)), atol=1e-7)


def test_resample_suppresses_aliasing_with_polyphase_but_not_linear():
    tone_stream = make_stream(np.sin(2 * np.pi * 200 * np.arange(5000) / 500), 500)
    amplitudes = {
        method: resample(tone_stream, 250, method).read().signal[:, 50:-50].std() for method in ("polyphase", "linear")
    }
    assert amplitudes["polyphase"] < 0.01 < 0.3 < amplitudes["linear"]


@pytest.mark.parametrize(
    ("method", "rate_hz"), [("polyphase", 360), ("polyphase", 128), ("polyphase", 250), ("linear", 500)]
)
def test_extract_windows_is_independent_of_chunk_size(method, rate_hz, monkeypatch):
    options = {"resampling": method, "highpass_hz": 0.67, "lowpass_hz": 40, "window_samples": 300, "step_samples": 200}
    source = make_stream(make_noise(200 * rate_hz + 7), rate_hz)
    unchunked_result = collect_windows(source, **options)
    monkeypatch.setattr(windows, "CHUNK_VALUES", 10_000)
    for actual, expected in zip(collect_windows(source, **options), unchunked_result, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_extract_windows_interpolates_short_gaps_and_skips_long_gaps():
    signal = make_noise(5000)
    signal[0, 700], signal[1, 2400:2700] = np.nan, np.nan
    starts, actual = collect_windows(make_stream(signal, 500), window_samples=250, highpass_hz=1)
    assert starts.tolist() == [0, 250, 500, 750, 1500, 1750, 2000, 2250]
    assert np.isfinite(actual).all()


def test_extract_windows_aligns_to_middle_and_pads_incomplete_window():
    source = make_stream(np.arange(1100), 250)
    assert collect_windows(source, window_samples=256, align="middle")[0].tolist() == [38, 294, 550, 806]
    starts, actual = collect_windows(source, drop_incomplete=False, window_samples=500)
    assert starts.tolist() == [0, 500, 1000]
    np.testing.assert_array_equal(actual[-1, 0, 99:101], [1099, np.nan])
