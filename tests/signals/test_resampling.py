"""Resampling keeps the time base at any sampling rate."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly

from medts.datasets.examples import iter_classification_examples, iter_delineation_examples
from medts.schemas import WAVE_CLASSES
from medts.signals.polyphase import anti_alias
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Recording, Stream
from medts.signals.resampling import get_output_rate_hz, resample
from medts.signals.waves import Wave

DAY_S = 86_400
AWKWARD_RATES_HZ = [250.01, 249.997, 500.02, 128.0003, 1000 / 3.0001, 511.9873, 1000.04]


def make_stream(function, rate_hz, duration_s):
    """Return a one-channel stream that evaluates `function` of the time in seconds on demand."""

    def load(start, stop):
        return function(np.arange(start, stop) / rate_hz)[None].astype(np.float32)

    return Stream(load, round(duration_s * rate_hz), rate_hz, ("II",), ("mV",))


def compute_tones(times_s):
    """Sum two incommensurate tones. A time error of 0.1 ms changes the sum by up to 0.008."""
    return np.sin(2 * np.pi * 11.3 * times_s) + np.sin(2 * np.pi * np.sqrt(2) * times_s)


@settings(max_examples=15)
@given(st.floats(60, 2000), st.sampled_from([100, 250, 256.5]))
@example(250.01, 250)
@example(250.00001, 250)
@example(499.99, 250)
def test_resample_has_no_drift_after_24_hours(rate_hz, target_hz):
    resampled = resample(make_stream(compute_tones, rate_hz, DAY_S), target_hz, "polyphase")
    start, stop = resampled.samples - 600, resampled.samples - 100
    assert resampled.duration_s == pytest.approx(DAY_S, abs=0.02)
    np.testing.assert_allclose(
        resampled.load(start, stop)[0], compute_tones(np.arange(start, stop) / target_hz), atol=0.008
    )


@pytest.mark.parametrize("method", ["polyphase", "fft", "linear"])
@pytest.mark.parametrize("rate_hz", AWKWARD_RATES_HZ)
def test_get_output_rate_hz_maps_indices_to_source_times(rate_hz, method):
    stream = make_stream(compute_tones, rate_hz, DAY_S)
    indices = np.arange(250 * (DAY_S - 200), 250 * (DAY_S - 190))
    actual = resample(stream, 250, method).load(indices[0], indices[-1] + 1)[0]
    np.testing.assert_allclose(actual, compute_tones(indices / get_output_rate_hz(stream, 250, method)), atol=0.05)


@pytest.mark.parametrize(("rate_hz", "up", "down"), [(500, 1, 2), (360, 25, 36), (128, 125, 64), (499.7, 2500, 4997)])
def test_resample_applies_only_the_polyphase_filter_at_an_exact_ratio(rate_hz, up, down):
    signal = np.random.default_rng(0).standard_normal((1, 4000)).astype(np.float32)
    actual = resample(Recording(signal, rate_hz, ("II",), ("mV",)).stream(), 250, "polyphase").read().signal
    expected = resample_poly(signal, up, down, axis=1, window=anti_alias(up, down), padtype="edge")
    np.testing.assert_allclose(actual, expected[:, : actual.shape[1]], atol=2e-6)


@pytest.mark.parametrize("rate_hz", AWKWARD_RATES_HZ)
def test_resample_is_independent_of_chunk_boundaries(rate_hz):
    resampled = resample(make_stream(compute_tones, rate_hz, 200), 250, "polyphase", 0.67, 40)
    starts = range(0, resampled.samples, 17_001)
    chunks = [resampled.load(start, min(start + 17_001, resampled.samples)) for start in starts]
    assert sum(chunk.shape[1] for chunk in chunks) == resampled.samples
    np.testing.assert_allclose(np.hstack(chunks), resampled.read().signal, atol=1e-5)


def test_resample_keeps_a_gap_at_its_source_time():
    def compute_tones_with_gap(times_s):
        return np.where((times_s >= 80_000) & (times_s < 80_002), np.nan, compute_tones(times_s))

    resampled = resample(make_stream(compute_tones_with_gap, 250.01, DAY_S), 250, "polyphase")
    gap_indices = np.flatnonzero(np.isnan(resampled.load(250 * 79_990, 250 * 80_010)[0]))
    assert (gap_indices[0], gap_indices[-1]) == pytest.approx((2500, 2999), abs=1)


def test_resample_accepts_a_ratio_below_the_denominator_limit():
    resampled = resample(make_stream(np.ones_like, 25_000, 5), 1, "polyphase")
    np.testing.assert_allclose(resampled.read().signal, np.ones((1, 5)), atol=1e-3)


def test_classified_start_s_matches_the_window_contents():
    stream = make_stream(compute_tones, 250.01, 900)
    ((_, examples),) = iter_classification_examples({"record": stream}, Preprocessing(), {"record": 0}, ())
    expected = compute_tones(examples.start_s[-2] + np.arange(500) / 250)
    np.testing.assert_allclose(examples.signals[-2, 0], expected, atol=0.008)


def test_delineated_targets_stay_aligned_with_the_signal():
    stream = make_stream(lambda times_s: np.exp(-0.5 * ((times_s - 895) / 0.01) ** 2), 250.01, 900)
    (examples,) = iter_delineation_examples(stream, Preprocessing(), [Wave(None, "QRS", 894.96, 895, 895.041)])
    target_indices = np.flatnonzero(examples.targets == WAVE_CLASSES.index("QRS"))
    assert examples.signals.argmax() == np.median(target_indices) == 895 * 250
