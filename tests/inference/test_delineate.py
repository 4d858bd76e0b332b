"""Test the shipped delineator on noise, gaps, arrhythmias and other difficult inputs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from scipy.signal import resample_poly

import medts
from medts.errors import ChannelError, ConfigError, DataError
from medts.inference import segmentation, usability
from medts.inference.delineation import analyse
from medts.inference.summary import summarise
from tests.inference.ecg import are_waves_ordered, generate_ecg, get_peaks_s, get_wave_times_s, make_beat_times
from tests.signals.writers import make_edf_signal, write_edf


def get_unanalysed_intervals(analysis, lead="ch1"):
    return summarise(analysis)["leads"][lead]["not_analysed"]


def test_delineate_returns_one_row_per_beat():
    beats = medts.delineate(generate_ecg(10), rate_hz=500)
    assert " ".join(beats.columns) == (
        "lead p_onset_s p_offset_s qrs_onset_s r_peak_s qrs_offset_s t_onset_s t_offset_s "
        "rr_ms pr_ms qrs_ms qt_ms qtc_ms"
    )
    assert beats["r_peak_s"].to_list() == pytest.approx(make_beat_times(10), abs=0.002)
    assert beats["rr_ms"].to_list() == pytest.approx([None, *1000 * np.diff(make_beat_times(10))], abs=1)
    row = beats.row(3, named=True)
    assert row["pr_ms"] == pytest.approx(1000 * (row["qrs_onset_s"] - row["p_onset_s"]))
    assert row["qtc_ms"] == pytest.approx(row["qt_ms"] / (row["rr_ms"] / 1000) ** (1 / 3), abs=0.1)
    assert (row["pr_ms"], row["qrs_ms"], row["qt_ms"]) == pytest.approx((160, 95, 410), abs=25)


def test_delineate_agrees_across_source_types_and_units(tmp_path):
    digital = np.round(500 * np.array([generate_ecg(10), generate_ecg(10, seed=1)]))
    path = write_edf(
        tmp_path / "a.edf",
        [make_edf_signal(name, values, 500) for name, values in zip(("I", "II"), digital, strict=True)],
    )
    expected = medts.delineate(path)
    assert_frame_equal(medts.delineate(medts.read(path)), expected)
    assert_frame_equal(medts.load().predict(str(path)), expected)
    for array in (digital, digital.T.astype(np.int16), digital * 1e-6 + 0.001):
        np.testing.assert_allclose(
            get_wave_times_s(medts.delineate(array, rate_hz=500)), get_wave_times_s(expected), atol=0.009
        )


@pytest.mark.parametrize("level", [0, 3.2])
@pytest.mark.parametrize("duration_s", [1, 10])
def test_analyse_finds_no_beats_in_flat_lead(level, duration_s):
    analysis = analyse(np.full(500 * duration_s, level), 500)
    assert analysis.beats.is_empty()
    assert analysis.beats.schema == medts.delineate(generate_ecg(3), 500).schema
    assert get_unanalysed_intervals(analysis) == [{"start_s": 0, "stop_s": duration_s, "reason": "flat"}]


@pytest.mark.parametrize("kind", ["white", "brown", "power line", "drift"])
def test_analyse_finds_no_beats_in_noise(kind):
    white, time_s = np.random.default_rng(0).standard_normal(15_000), np.arange(15_000) / 500
    signal = {
        "white": white,
        "brown": white.cumsum(),
        "power line": np.sin(2 * np.pi * 50 * time_s) + 0.01 * white,
        "drift": np.sin(time_s) + 0.002 * white,
    }[kind]
    analysis = analyse(signal, 500)
    assert analysis.beats.is_empty()
    assert get_unanalysed_intervals(analysis) == [{"start_s": 0, "stop_s": 30, "reason": "noise"}]


def test_delineate_finds_few_beats_in_impulse_and_burst_noise():
    white, samples = np.random.default_rng(0).standard_normal(150_000), np.arange(150_000)
    bursts = white * np.exp(np.interp(samples, samples[::50], white[:3000]))
    for signal in (white**5, bursts):
        assert len(get_peaks_s(medts.delineate(signal, 500))) < 15


@pytest.mark.parametrize("power_line_hz", [50, 60])
def test_delineate_ignores_edge_transients_of_power_line_interference(power_line_hz):
    phases = np.arange(8)[:, None]
    assert medts.delineate(np.sin(2 * np.pi * power_line_hz * np.arange(500) / 250 + phases), 250).is_empty()


def test_delineate_finds_no_beats_in_quantisation_noise():
    quantisation_noise = 0.005 * np.round(np.random.default_rng(0).normal(0, 0.2, (1, 5000)))
    assert medts.delineate(medts.Recording(quantisation_noise.astype(np.float32), 250, ("II",), ("mV",))).is_empty()


@pytest.mark.parametrize("reason", ["flat", "missing", "noise"])
def test_analyse_excludes_only_the_interval_of_a_detached_lead(reason):
    signal, expected_s = generate_ecg(60), make_beat_times(60)
    noise = np.random.default_rng(0).normal(0, 0.5, 10_000)
    signal[10_000:20_000] = {"flat": 5.0, "missing": np.nan, "noise": noise}[reason]
    analysis = analyse(signal, 500)
    actual_s = get_peaks_s(analysis.beats)
    assert not ((actual_s > 21) & (actual_s < 39)).any()
    assert actual_s[abs(actual_s - 30) > 11.5] == pytest.approx(expected_s[abs(expected_s - 30) > 11.5], abs=0.004)
    assert analysis.beats["rr_ms"].max() < 1800
    assert get_unanalysed_intervals(analysis) == [
        {"start_s": pytest.approx(20, abs=1.5), "stop_s": pytest.approx(40, abs=1.5), "reason": reason}
    ]


def test_analyse_keeps_all_beats_despite_one_invalid_sample():
    signal = generate_ecg(10)
    signal[2000] = np.nan
    analysis = analyse(signal, 500)
    assert (len(analysis.beats), get_unanalysed_intervals(analysis)) == (len(make_beat_times(10)), [])


def test_analyse_does_not_classify_paced_lead_as_noise(read_ludb_record):
    assert len(medts.delineate(read_ludb_record(45)).filter(pl.col("r_peak_s").is_between(1, 8.5), lead="all")) == 8
    assert all(not lead["not_analysed"] for lead in summarise(analyse(read_ludb_record(45)))["leads"].values())


def test_decode_wave_classes_keeps_sharp_boundary_and_averages_uncertain_one():
    t_wave = torch.zeros(400)
    t_wave[100:200], t_wave[200:210] = 1, 0.6  # The offset is 200 with probability 0.4, or else 210.
    probabilities = torch.stack((1 - t_wave, 0 * t_wave, 0 * t_wave, t_wave))[None]
    assert segmentation.decode_wave_classes(probabilities, 250)[0].tolist() == [0] * 100 + [3] * 106 + [0] * 194


def test_delineate_finds_regular_beats_without_t_waves():
    expected_s, noise = make_beat_times(20, 120), np.random.default_rng(0).normal(0, 0.06, 10_000)
    assert get_peaks_s(medts.delineate(generate_ecg(20, expected_s, t_height_mv=0) + noise, 500)) == pytest.approx(
        expected_s, abs=0.01
    )


def test_delineate_reports_pause_as_rr_interval():
    expected_s = np.delete(make_beat_times(20), [8, 9])
    assert medts.delineate(generate_ecg(20, expected_s), 500)["rr_ms"].max() == pytest.approx(
        1000 * np.diff(expected_s).max(), abs=2
    )


def test_delineate_finds_beats_in_two_second_recording():
    beats = medts.delineate(generate_ecg(2, np.array([0.5, 1.35])), 500)
    assert beats["r_peak_s"].to_list() == pytest.approx([0.5, 1.35], abs=0.004)
    assert not np.isnan(get_wave_times_s(beats)).any()


def test_delineate_is_invariant_to_polarity():
    assert_frame_equal(medts.delineate(-generate_ecg(90), 500), medts.delineate(generate_ecg(90), 500))


def test_delineate_finds_no_p_waves_in_atrial_fibrillation(read_ludb_record):
    beats = medts.delineate(read_ludb_record(51)).filter(lead="all")
    assert len(beats) > 8
    assert beats["p_onset_s"].count() == beats["pr_ms"].count() == 0


@pytest.mark.parametrize("heart_rate_bpm", [45, 70, 90])
def test_delineate_returns_separate_row_for_non_conducted_p_wave(heart_rate_bpm):
    sinus_beats_s = make_beat_times(12, heart_rate_bpm)
    beats = medts.delineate(generate_ecg(12, np.delete(sinus_beats_s, 6), p_peaks_s=sinus_beats_s - 0.15), 500)
    assert len(beats) == len(sinus_beats_s)
    p_row = {name: value for name, value in beats.drop("lead").row(6, named=True).items() if value is not None}
    assert list(p_row) == ["p_onset_s", "p_offset_s"]
    assert p_row["p_onset_s"] < sinus_beats_s[6] - 0.15 < p_row["p_offset_s"]
    assert beats["rr_ms"][7] == pytest.approx(1000 * (sinus_beats_s[7] - sinus_beats_s[5]), abs=2)


def test_delineate_omits_boundaries_of_truncated_waves():
    expected_s = make_beat_times(10)
    beats = medts.delineate(
        generate_ecg(10)[round(500 * (expected_s[1] - 0.01)) : round(500 * (expected_s[8] + 0.28))], 500
    )
    assert len(beats) == 8
    assert np.isnan(get_wave_times_s(beats)[0]).tolist() == [True, True, True, True, False, False, False]
    assert np.isnan(get_wave_times_s(beats)[-1]).tolist() == [False] * 6 + [True]
    assert beats["qrs_ms"][0] is beats["qt_ms"][-1] is None


@pytest.mark.parametrize(
    ("heart_rate_bpm", "qrs_scale", "t_delay_s"), [(140, 1, 0.18), (70, 2, 0.33), (140, 1.8, 0.21)]
)
def test_delineate_orders_waves_of_fast_and_wide_beats(heart_rate_bpm, qrs_scale, t_delay_s):
    expected_s = make_beat_times(10, heart_rate_bpm)
    leads = [generate_ecg(10, expected_s, qrs_scale=qrs_scale, t_delay_s=t_delay_s, seed=seed) for seed in range(3)]
    beats = medts.delineate(np.array(leads), 500)
    assert are_waves_ordered(beats)
    assert get_peaks_s(beats, "all") == pytest.approx(expected_s, abs=0.006)
    expected_qrs_ms = (26 + 2.5 * 8 + 28 + 2.5 * 9) * qrs_scale  # From 2.5 SD before Q to 2.5 SD after S.
    assert beats["qrs_ms"].median() == pytest.approx(expected_qrs_ms, rel=0.25)


@pytest.mark.parametrize("number", [4, 61, 74, 90, 111])
def test_delineate_orders_waves_of_ludb_leads_and_consensus(read_ludb_record, number):
    beats = medts.delineate(read_ludb_record(number))
    assert beats["lead"].n_unique() == 13
    assert are_waves_ordered(beats)


@pytest.mark.parametrize("rate_hz", [128, 360, 1000])
def test_delineate_is_invariant_to_sampling_rate(read_ludb_record, rate_hz):
    signal = read_ludb_record(4).signal[1].astype(float)
    expected = get_wave_times_s(medts.delineate(signal, 500))[1:-1]
    actual = get_wave_times_s(medts.delineate(resample_poly(signal, rate_hz, 500, padtype="edge"), rate_hz))[1:-1]
    assert np.isnan(actual).tolist() == np.isnan(expected).tolist()
    assert np.nanquantile(abs(actual - expected), 0.9) < 0.0041


@pytest.mark.slow
def test_delineate_is_invariant_to_chunk_size(monkeypatch):
    signal = np.array([generate_ecg(900, rate_hz=360, seed=seed) for seed in range(2)])
    expected = medts.delineate(signal, 360)
    monkeypatch.setattr(segmentation, "CHUNK_VALUES", 1)
    monkeypatch.setattr(usability, "CHUNK_VALUES", 10_000)
    chunked = medts.delineate(signal, 360)
    for lead in ("ch1", "ch2", "all"):
        assert get_peaks_s(chunked, lead) == pytest.approx(make_beat_times(900), abs=0.002)
    # Filters round differently in each chunk, which occasionally moves a boundary by one sample.
    np.testing.assert_allclose(get_wave_times_s(chunked), get_wave_times_s(expected), atol=0.0081)
    assert np.mean(abs(get_wave_times_s(chunked) - get_wave_times_s(expected)) > 0.0002) < 0.005


@pytest.mark.slow
def test_delineate_is_invariant_to_thread_count_and_restores_it(monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    monkeypatch.setattr(segmentation, "CHUNK_VALUES", 1)
    signal = generate_ecg(600)
    torch.set_num_threads(1)
    expected = medts.delineate(signal, 500)
    torch.set_num_threads(3)
    assert medts.delineate(signal, 500).equals(expected)
    with ThreadPoolExecutor() as executor:
        assert executor.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3


@pytest.mark.slow
def test_analyse_loads_long_recording_in_chunks_and_summarises_each_hour():
    signal = np.tile(generate_ecg(60, np.arange(0.5, 60), rate_hz=125).astype(np.float32), (1, 61))
    sample_counts = []

    def load(start, stop):
        sample_counts.append(stop - start)
        return signal[:, start:stop]

    with pytest.MonkeyPatch.context() as patch:
        for module in ("inference.segmentation", "inference.usability", "signals.recording"):
            patch.setattr(f"medts.{module}.CHUNK_VALUES", 1 << 16)
        analysis = analyse(replace(medts.Recording(signal, 125, ("II",), ("mV",)).stream(), load=load))
    assert max(sample_counts) < signal.size / 4
    hours = summarise(analysis)["leads"]["II"]["hours"]
    statistics = [(hour["start_s"], hour["beats"], hour["heart_rate_bpm"], hour["analysed_share"]) for hour in hours]
    assert statistics == [(0, 3600, 60, 1), (3600, 60, 60, 1)]


def test_delineate_consensus_ignores_missing_leads_and_minority_beat():
    expected_s = make_beat_times(20)
    extra_beat_lead = generate_ecg(20, np.sort(np.append(expected_s, expected_s[5] + 0.5)), seed=3)
    leads = np.array([generate_ecg(20), generate_ecg(20, seed=1), extra_beat_lead, np.zeros(10_000)])
    leads[1:3, 6000:] = np.nan
    beats = medts.delineate(leads, 500)
    assert len(get_peaks_s(beats, "ch3")) == (expected_s < 11.9).sum() + 1
    assert get_peaks_s(beats, "all") == pytest.approx(expected_s, abs=0.004)


def test_analyse_selects_only_ecg_channels_by_default():
    names, units = ("ECG", "ABP", "Fp1", "ECG", "all"), ("mV", "mmHg", "mV", "mV", "mV")
    recording = medts.Recording(np.tile(generate_ecg(5).astype(np.float32), (5, 1)), 500, names, units)
    assert list(analyse(recording).states) == ["ECG", "ECG-2", "all"]
    assert list(analyse(recording, channels=["all", "fp1"]).states) == ["all-2", "Fp1", "all"]
    with pytest.raises(ChannelError, match="expected an ECG lead, found ABP, Fp1"):
        medts.delineate(medts.Recording(recording.signal[1:3], 500, names[1:3], units[1:3]))


@pytest.mark.parametrize(
    ("source", "rate_hz", "error", "expected_message"),
    [
        (np.zeros(5000), None, ConfigError, "rate_hz"),
        (np.zeros(5000), -1, ConfigError, "above 0"),
        (np.zeros(5000), 1, DataError, "expected at least 100 Hz"),
        (np.zeros(10), 500, DataError, "at least 1 s"),
        (np.zeros((2, 2, 5000)), 500, DataError, "shape"),
        ([], 500, DataError, "shape"),
        (pl.DataFrame({"a": ["x"]}), 500, DataError, "array of numbers"),
        ("absent.edf", None, DataError, "absent.edf: no such file"),
    ],
)
def test_delineate_rejects_invalid_input_with_cause(source, rate_hz, error, expected_message):
    with pytest.raises(error, match=expected_message):
        medts.delineate(source, rate_hz)


@pytest.mark.parametrize("duration_s", [2, 5, 23])
@pytest.mark.slow
def test_segment_stream_uses_training_length_for_fixed_length_network(trained_project, duration_s):
    model, lengths = medts.load(trained_project.root / "models" / "unet"), set()
    model.folded_network.register_forward_pre_hook(lambda _, inputs: lengths.add(inputs[0].shape[-1]))
    stream = medts.Recording(
        generate_ecg(duration_s, rate_hz=250)[None].astype(np.float32), 250, ("II",), ("mV",)
    ).stream()
    assert sum(segmentation.segment_stream(model, stream, lambda chunk: chunk.classes.size)) == stream.samples
    assert medts.delineate(stream, model=model).columns[0] == "lead"
    assert lengths == {model.manifest.network.samples}
