"""Test the selection of leads for delineation, and the results on device exports."""

import json
import logging
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest

import medts
from medts.errors import ChannelError, DataError
from medts.inference.delineation import analyse
from medts.signals.channel_types import ChannelType
from tests.inference.ecg import generate_ecg, get_peaks_s, make_beat_times
from tests.signals.writers import make_edf_signal, write_edf
from tests.workspaces import DATASET_STAGES, EXPERIMENT_STAGES, Project

PEAK_TOLERANCE_S = 0.008


def make_recording(*names, unit="mV", gain=1, **metadata):
    signal = gain * np.tile(generate_ecg(5), (len(names), 1)).astype(np.float32)
    return medts.Recording(signal, 500, names, (unit,) * len(names), **metadata)


def write_leads(path, names, unit="uV"):
    return write_edf(Path(path), [make_edf_signal(name, np.round(500 * generate_ecg(5)), 500, unit) for name in names])


def read_summary_leads(stem):
    return json.loads(Path(f"out/{stem}.summary.json").read_text())["leads"]


@pytest.fixture(scope="module")
def lead_ii_bundle(tmp_path_factory):
    """Publish a delineator that was trained on lead II and uses amplitude, and return its directory."""
    source = {"name": "simulated_ecg", "subjects": 6, "seconds": 5}
    training = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 2}
    params = {
        "datasets": {"ecg": {"source": source, "preprocessing": {"channels": ["II"]}}},
        "own_datasets": {},
        "experiments": {
            "lead_ii": {"dataset": "ecg", "model": "compact_delineator", "amplitude": True, "training": training}
        },
    }
    project = Project.create(tmp_path_factory.mktemp("lead_ii") / "workspace", params=params)
    project.run_stages(*DATASET_STAGES, *EXPERIMENT_STAGES)
    return project.root / "models" / "lead_ii"


@pytest.mark.slow
def test_delineate_command_uses_the_channels_of_the_bundle(run_cli, lead_ii_bundle):
    paths = write_leads("three.edf", ["I", "MLII", "V5"]), write_leads("v1.edf", ["V1"])
    exit_code, output = run_cli("delineate", *paths, "--out", "out", "--model", lead_ii_bundle)
    assert exit_code == 1
    assert "v1.edf: missing channel II; found V1" in output
    assert list(read_summary_leads("three")) == ["MLII"]
    assert not Path("out/v1.beats.csv").exists()

    assert run_cli("delineate", "v1.edf", "--out", "out", "--model", lead_ii_bundle, "--channels", "V1")[0] == 0
    assert list(read_summary_leads("v1")) == ["V1"]


@pytest.mark.slow
def test_analyse_accepts_a_placeholder_for_the_bundle_lead_only_if_it_is_the_only_lead(lead_ii_bundle):
    assert list(analyse(make_recording("ECG1", "Resp"), model=lead_ii_bundle).states) == ["ECG1"]
    with pytest.raises(ChannelError, match=r"missing channel II.*name them in channels"):
        medts.load(lead_ii_bundle).predict(make_recording("ECG1", "ECG2"))


@pytest.mark.slow
def test_delineate_rejects_an_unknown_or_wrong_unit_if_the_model_uses_amplitude(lead_ii_bundle, tmp_path):
    blank_unit_path = write_leads(tmp_path / "blank.edf", ["II"], unit="")
    for source in (blank_unit_path, make_recording("II", gain=1000), make_recording("II", gain=0.001)):
        with pytest.raises(DataError, match=r"units: .*channel II.*This model uses amplitude"):
            medts.delineate(source, model=lead_ii_bundle)
    assert get_peaks_s(medts.delineate(blank_unit_path)) == pytest.approx(make_beat_times(5), abs=PEAK_TOLERANCE_S)


def test_analyse_selects_leads_by_declared_type():
    recording = make_recording("EXG1", "II", "ch3", declared_types=(ChannelType.ECG, ChannelType.EEG, ChannelType.EOG))
    assert list(analyse(recording).states) == ["EXG1"]
    assert list(analyse(recording, channels=["II"]).states) == ["II"]


def test_analyse_skips_a_bad_lead_with_a_warning(caplog):
    recording = make_recording("I", "II", bad_flags=(True, False))
    with caplog.at_level(logging.WARNING):
        assert list(analyse(recording).states) == ["II"]
    assert "marked bad in the file, and not delineated: I" in caplog.text
    with pytest.raises(ChannelError, match="marked bad in the file: I"):
        analyse(recording, channels=["I"])
    with pytest.raises(ChannelError, match="every ECG lead is marked bad in the file: I, II"):
        analyse(make_recording("I", "II", bad_flags=(True, True)))


@pytest.mark.parametrize("rate_hz", [250.01, 499.98])
def test_delineate_has_no_drift_at_a_fractional_rate(rate_hz):
    actual_s = get_peaks_s(medts.delineate(generate_ecg(600, rate_hz=rate_hz), rate_hz))
    assert actual_s == pytest.approx(make_beat_times(600), abs=0.002)


@pytest.fixture(scope="module")
def device_exports(real_data, tmp_path_factory):
    """Extract the device exports, and return each file's path and expected result by its name."""
    directory = tmp_path_factory.mktemp("exports")
    with ZipFile(real_data / "device-exports.zip") as archive:
        archive.extractall(directory)
    (expected_path,) = directory.rglob("expected.json")
    entries = json.loads(expected_path.read_text(encoding="utf-8"))
    return {name: (expected_path.parent / name, expected) for name, expected in entries.items()}


@pytest.mark.parametrize(
    ("name", "expected_reasons"),
    [
        ("rate_250_01.hea", []),
        ("asystole.edf", ["asystole"]),
        ("ventricular_fibrillation.edf", ["ventricular fibrillation"]),
    ],
)
def test_delineate_command_finds_the_expected_beats_of_an_export(run_cli, device_exports, name, expected_reasons):
    path, expected = device_exports[name]
    exit_code, output = run_cli("delineate", path, "--out", "out")
    assert exit_code == 0
    peaks_s = get_peaks_s(pl.read_csv(f"out/{path.stem}.beats.csv"))
    assert len(peaks_s) == expected["beat_count"]
    expected_ends_s = [expected["first_r_peak_s"], expected["last_r_peak_s"]]
    assert peaks_s[[0, -1]] == pytest.approx(expected_ends_s, abs=PEAK_TOLERANCE_S)
    intervals = read_summary_leads(path.stem)["II"]["not_analysed"]
    assert [interval["reason"] for interval in intervals] == expected_reasons
    for interval in intervals:
        for key in ("start_s", "stop_s"):
            assert interval[key] == pytest.approx(expected["episode"][key], abs=0.3)
        assert f"possible {interval['reason']}" in output


@pytest.mark.parametrize("name", ["rat_400_bpm.edf", "mouse_600_bpm.edf"])
def test_delineate_command_rejects_a_rodent_export(run_cli, device_exports, name):
    path, expected = device_exports[name]
    exit_code, output = run_cli("delineate", path, "--out", "out")
    assert exit_code == 1
    assert expected["or_refuse"] in output
    assert not list(Path("out").glob("*.csv"))
