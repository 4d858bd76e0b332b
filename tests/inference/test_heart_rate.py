"""Rodent heart rates are rejected, and human tachycardias are measured."""

import numpy as np
import pytest

import medts
from medts.errors import DataError
from medts.inference.heart_rate import MAX_WINDOW_COUNT, check_heart_rate
from medts.signals.recording import Stream
from tests.inference.ecg import generate_ecg, get_peaks_s


def make_rodent_ecg(heart_rate_bpm, rate_hz, duration_s=10):
    """Generate one lead with a QRS complex of about 15 ms, baseline drift and noise, in mV."""
    random = np.random.default_rng(0)
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    beats_s = np.cumsum(60 / heart_rate_bpm * random.uniform(0.95, 1.05, round(duration_s * heart_rate_bpm / 60)))
    offsets_s = times_s - beats_s[np.searchsorted((beats_s[1:] + beats_s[:-1]) / 2, times_s)]
    signal = random.normal(0, 0.02, len(times_s)) + 0.3 * np.sin(2 * times_s)
    for centre_s, width_s, height_mv in (
        (-0.03, 0.005, 0.12),
        (0, 0.0025, 1),
        (0.005, 0.002, -0.3),
        (0.014, 0.005, 0.2),
    ):
        signal += height_mv * np.exp(-0.5 * ((offsets_s - centre_s) / width_s) ** 2)
    return signal


@pytest.mark.parametrize("rate_hz", [250, 1000, 4000])
@pytest.mark.parametrize("heart_rate_bpm", [220, 300, 400, 600, 750])
def test_delineate_rejects_a_rodent_and_names_its_heart_rate(heart_rate_bpm, rate_hz):
    with pytest.raises(DataError, match=r"the heart rate is about \d+ bpm") as error:
        medts.delineate(make_rodent_ecg(heart_rate_bpm, rate_hz), rate_hz)
    reported_bpm = int(str(error.value).split("about ")[1].split()[0])
    assert reported_bpm == pytest.approx(heart_rate_bpm, rel=0.03)


@pytest.mark.parametrize("defect", ["inverted", "offset", "short", "invalid samples", "mostly flat", "noisy leads"])
def test_delineate_rejects_a_rodent_despite_a_defect(defect):
    signal = make_rodent_ecg(400, 1000, 40)
    indices, white = np.arange(len(signal)), np.random.default_rng(1).standard_normal((2, len(signal)))
    signals = {
        "inverted": -signal,
        "offset": 300 * signal + 30_000,
        "short": signal[:1500],
        "invalid samples": np.where(indices % 777 == 0, np.nan, signal + 5),
        "mostly flat": np.where(indices < 10_000, signal, 0),
        "noisy leads": np.vstack([white, signal]),
    }
    with pytest.raises(DataError, match="heart rate"):
        medts.delineate(signals[defect], 1000)


@pytest.mark.parametrize(("rate_hz", "qrs_scale"), [(128, 1), (500, 1), (1000, 0.6)])
@pytest.mark.parametrize("heart_rate_bpm", [150, 200, 250])
def test_delineate_measures_a_human_tachycardia(heart_rate_bpm, rate_hz, qrs_scale):
    rr_s = 60 / heart_rate_bpm
    expected_s = np.arange(0.3, 9.7, rr_s)
    signal = generate_ecg(
        10, expected_s, rate_hz=rate_hz, p_peaks_s=[], qrs_scale=qrs_scale, t_delay_s=min(0.18, 0.55 * rr_s)
    )
    assert get_peaks_s(medts.delineate(signal, rate_hz)) == pytest.approx(expected_s, abs=0.008)


def test_delineate_accepts_a_human_ecg_with_a_short_train_of_fast_spikes():
    signal = generate_ecg(60, rate_hz=1000)
    signal[20_000:30_000] = make_rodent_ecg(400, 1000)
    assert medts.delineate(signal, 1000)["rr_ms"].head(10).median() == pytest.approx(60_000 / 70, rel=0.02)


def test_check_heart_rate_reads_a_bounded_number_of_samples():
    window, sample_counts = generate_ecg(2, np.array([0.5, 1.4]))[None].astype(np.float32), []

    def load(start, stop):
        sample_counts.append(stop - start)
        return window

    check_heart_rate(Stream(load, 500 * 86_400, 500, ("II",), ("mV",)), "holter")
    assert sample_counts == [1000] * MAX_WINDOW_COUNT
