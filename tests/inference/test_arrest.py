"""Asystole and ventricular fibrillation have their own reasons, and noise remains noise."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from scipy.signal import lfilter

import medts
from medts.inference import arrest, delineation
from medts.inference.delineation import analyse
from medts.inference.summary import REASON_DESCRIPTIONS, summarise
from medts.inference.usability import State, combine_states
from tests.inference.ecg import generate_ecg, get_peaks_s, make_beat_times

DURATION_S = 40
ASYSTOLE, FIBRILLATION = "asystole", "ventricular fibrillation"


def make_episode(kind, times_s, seed):
    """Generate the signal of an episode, in mV."""
    white = np.random.default_rng(seed).standard_normal(len(times_s))
    envelope = 1 + 0.35 * np.sin(1.9 * times_s + seed)
    phase_jitter = 2 * np.sin(2.3 * times_s + seed)
    return {
        "asystole": 0.01 * white,
        "asystole with drift": 0.02 * white + 0.3 * np.sin(1.5 * times_s),
        "asystole with P waves": 0.01 * white + 0.14 * np.exp(-0.5 * ((times_s % 0.8 - 0.4) / 0.022) ** 2),
        "coarse fibrillation": 0.01 * white + 0.6 * envelope * np.sin(2 * np.pi * 4 * times_s + phase_jitter),
        "fine fibrillation": 0.01 * white + 0.12 * envelope * np.sin(2 * np.pi * 7 * times_s + phase_jitter),
        "white noise": 0.3 * white,
        "weak white noise": 0.06 * white,
        "correlated noise": 0.1 * lfilter([1], [1, -0.8], white),
        "power-line interference": 0.01 * white + 0.3 * np.sin(2 * np.pi * 50 * times_s),
    }[kind]


def get_beats_outside(start_s, stop_s):
    beats_s = make_beat_times(DURATION_S)
    return beats_s[(beats_s < start_s - 0.4) | (beats_s > stop_s + 0.25)]


def make_lead(kind, rate_hz=250, start_s=15, stop_s=25, seed=0):
    """Generate sinus rhythm that an episode of `kind` replaces from `start_s` to `stop_s`."""
    signal = generate_ecg(DURATION_S, get_beats_outside(start_s, stop_s), rate_hz=rate_hz, seed=seed)
    indices = np.arange(round(start_s * rate_hz), round(stop_s * rate_hz))
    signal[indices] = make_episode(kind, indices / rate_hz, seed)
    return signal


def make_recording(leads, rate_hz=250, unit="mV"):
    names = ("I", "II", "V5")[: len(leads)]
    return medts.Recording(np.array(leads, np.float32), rate_hz, names, (unit,) * len(leads))


def get_reasons(analysis):
    """Return the reason of each interval in `not_analysed`, by lead."""
    leads = summarise(analysis)["leads"]
    return {name: [interval["reason"] for interval in lead["not_analysed"]] for name, lead in leads.items()}


@pytest.mark.parametrize(("rate_hz", "unit", "gain"), [(250, "mV", 1), (128, "mV", -1), (1000.04, "", 400)])
@pytest.mark.parametrize(
    ("kind", "expected_reason"),
    [
        ("asystole", ASYSTOLE),
        ("asystole with drift", ASYSTOLE),
        ("asystole with P waves", ASYSTOLE),
        ("coarse fibrillation", FIBRILLATION),
        ("fine fibrillation", FIBRILLATION),
        ("white noise", "noise"),
        ("weak white noise", "noise"),
        ("correlated noise", "noise"),
        ("power-line interference", "noise"),
    ],
)
def test_analyse_names_the_episode_and_keeps_the_other_beats(kind, expected_reason, rate_hz, unit, gain):
    analysis = analyse(make_recording([gain * make_lead(kind, rate_hz)], rate_hz, unit))
    (interval,) = summarise(analysis)["leads"]["I"]["not_analysed"]
    assert interval == pytest.approx({"start_s": 15, "stop_s": 25, "reason": expected_reason}, abs=1)
    assert get_peaks_s(analysis.beats) == pytest.approx(get_beats_outside(15, 25), abs=0.008)


@pytest.mark.parametrize(("start_s", "stop_s"), [(0, 12), (28, 40), (0, 40), (15, 22)])
@pytest.mark.parametrize(("kind", "expected_reason"), [("asystole", ASYSTOLE), ("coarse fibrillation", FIBRILLATION)])
def test_analyse_names_an_episode_at_any_position(kind, expected_reason, start_s, stop_s):
    analysis = analyse(make_recording([make_lead(kind, start_s=start_s, stop_s=stop_s)]))
    assert get_reasons(analysis) == {"I": [expected_reason]}


@pytest.mark.parametrize("gain", [0.1, 0.2])
def test_analyse_keeps_beats_that_are_attenuated_to_the_size_of_p_waves(gain):
    signal = generate_ecg(DURATION_S, rate_hz=250)
    signal[15 * 250 : 25 * 250] *= gain
    assert get_peaks_s(analyse(make_recording([signal])).beats) == pytest.approx(make_beat_times(DURATION_S), abs=0.008)


def test_analyse_reports_no_asystole_without_an_amplitude_reference():
    uncalibrated = make_recording([make_lead("asystole", start_s=0, stop_s=DURATION_S)], unit="")
    volts_as_millivolts = make_recording([generate_ecg(20, rate_hz=250) / 1000])
    assert get_reasons(analyse(uncalibrated)) == get_reasons(analyse(volts_as_millivolts)) == {"I": ["noise"]}


@pytest.mark.parametrize("kind", ["asystole", "coarse fibrillation"])
def test_analyse_reports_noise_while_another_lead_has_beats(kind):
    analysis = analyse(make_recording([make_lead(kind), generate_ecg(DURATION_S, rate_hz=250)]))
    assert get_reasons(analysis) == {"I": ["noise"], "II": [], "all": []}


@pytest.mark.parametrize(("kind", "expected_reason"), [("asystole", ASYSTOLE), ("coarse fibrillation", FIBRILLATION)])
def test_analyse_assigns_the_consensus_the_reason_of_the_recorded_leads(kind, expected_reason):
    analysis = analyse(make_recording([make_lead(kind), make_lead(kind, seed=1), np.zeros(250 * DURATION_S)]))
    assert get_reasons(analysis) == {name: [expected_reason] for name in ("I", "II", "all")} | {"V5": ["flat"]}


@pytest.mark.parametrize(
    ("lead_states", "expected_state"),
    [
        ([State.VENTRICULAR_FIBRILLATION, State.ANALYSED], State.ANALYSED),
        ([State.VENTRICULAR_FIBRILLATION, State.NOISE, State.NOISE], State.VENTRICULAR_FIBRILLATION),
        ([State.ASYSTOLE, State.NOISE], State.ASYSTOLE),
        ([State.ASYSTOLE, State.NOISE, State.NOISE], State.NOISE),
        ([State.FLAT, State.MISSING], State.MISSING),
    ],
)
def test_combine_states_ranks_the_lead_states(lead_states, expected_state):
    assert combine_states(np.array(lead_states, np.int8)[:, None]).tolist() == [expected_state]


def test_classify_noise_changes_no_beat_and_is_independent_of_chunk_size(monkeypatch):
    recording = make_recording([np.concatenate([make_lead("asystole"), make_lead("coarse fibrillation")])])
    expected = analyse(recording)
    assert get_reasons(expected) == {"I": [ASYSTOLE, FIBRILLATION]}
    monkeypatch.setattr(arrest, "CHUNK_VALUES", 1000)
    np.testing.assert_array_equal(analyse(recording).states["I"], expected.states["I"])
    monkeypatch.setattr(delineation, "classify_noise", lambda stream, states, qrs_amplitudes: states)
    assert_frame_equal(analyse(recording).beats, expected.beats)


def test_summarise_has_a_share_for_each_reason():
    lead = summarise(analyse(make_recording([make_lead("asystole")])))["leads"]["I"]
    assert lead["asystole_share"] == pytest.approx(0.25, abs=0.03)
    assert lead["analysed_share"] + sum(lead[f"{reason}_share"] for reason in REASON_DESCRIPTIONS) == pytest.approx(1)
    assert {"analysed", *REASON_DESCRIPTIONS} == {state.name.lower() for state in State}
