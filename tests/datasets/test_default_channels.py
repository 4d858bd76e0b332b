from pathlib import Path
from zipfile import ZipFile

import mne
import numpy as np
import pytest
from pydantic_core import from_json

from medts.datasets.own.inspection import inspect_paths
from medts.datasets.own.options import FolderOptions
from medts.signals.channel_types import describe_channels
from medts.signals.channels import ECG_LEADS, EEG_10_20
from medts.signals.default_channels import build_montage, select_default_channels
from tests.own.files import RATE_HZ, noise

EEG = ("Fp1", "C3", "C4", "O1")
NUMBERED_CAP = tuple(f"E{number}" for number in range(1, 33))


def make_montage(names, bad_names=(), uncalibrated_names=()):
    units = tuple("" if name in uncalibrated_names else "mV" for name in names)
    return build_montage(describe_channels(names, units, (), tuple(name in bad_names for name in names)))


def write_fif(path, types_by_name, bad_names=()):
    volts = 4e-6 * noise(path.name, len(types_by_name))
    for row, channel_type in zip(volts, types_by_name.values(), strict=True):
        if channel_type == "stim":
            row[:] = np.arange(len(row)) % 400 < 5
    info = mne.create_info(list(types_by_name), RATE_HZ, list(types_by_name.values()))
    info["bads"] = list(bad_names)
    mne.io.RawArray(volts, info, verbose="error").save(path, verbose="error")


def inspect_directory(directory, **arguments):
    return inspect_paths([directory], None, FolderOptions(), **arguments)


def get_findings(inspection):
    issues = (issue for recording in inspection.recordings for issue in recording.findings)
    return [(issue.record, issue.check, issue.action) for issue in issues]


@pytest.mark.parametrize(
    ("expected", "other_names"),
    [
        (EEG, ("ECG", "EOG left", "EMG chin", "Resp", "Status", "EXG1")),
        (EEG_10_20, ("EEG A2-A1", "A1", "M2")),
        (("C3",), ("ECG",)),
        (("C3", "C4"), ("ECG1", "ECG2", "ECG3")),
        (ECG_LEADS, ("Resp", "Fz")),
        (("II",), ("Pleth", "ABP", "aux")),
        (("CH1", "CH2"), ("Trigger",)),
        ((*NUMBERED_CAP, "Cz"), ("ECG",)),
        ((), ("EOG left", "EMG")),
    ],
)
def test_select_default_channels_returns_one_modality(expected, other_names):
    assert select_default_channels([make_montage((*other_names, *expected))]) == expected


def test_select_default_channels_prefers_calibrated_channels_only_within_the_modality():
    assert select_default_channels([make_montage((*EEG, "ECG"), uncalibrated_names=EEG)]) == EEG
    assert select_default_channels([make_montage((*EEG, "ECG"), uncalibrated_names=["O1"])]) == EEG[:3]


@pytest.mark.parametrize(
    ("bad_names_by_recording", "expected"),
    [
        ([["C4"]] * 2, EEG),
        ([["C4"]] * 3, ("Fp1", "C3", "O1")),
        ([["C4"]] * 4 + [["O1"]] * 3 + [["C3"]], ("Fp1", "C3")),
        ([EEG] * 5, EEG),
        ([["Fp1"]] * 6 + [["C3"]] * 5 + [["C4"]] * 4 + [["O1"]] * 4, ("C4", "O1")),
        ([["Fp1", "C3", "C4"]] * 11, ("O1",)),
        ([EEG] * 11, ()),
    ],
)
def test_select_default_channels_drops_the_channels_that_are_often_bad(bad_names_by_recording, expected):
    montages = [make_montage(EEG, bad_names) for bad_names in bad_names_by_recording]
    montages += [make_montage(EEG)] * (20 - len(montages))
    assert select_default_channels(montages, max_excluded_share=0.1) == expected


@pytest.mark.parametrize(
    ("recording_count", "expected_channels", "expected_finding"),
    [(3, ("Fp1", "C3", "O1"), ("bad channel", "noted")), (11, EEG, ("channels", "excluded"))],
)
def test_inspect_paths_drops_a_bad_channel_or_excludes_its_recording(
    tmp_path, recording_count, expected_channels, expected_finding
):
    for index in range(recording_count):
        write_fif(tmp_path / f"{index}_raw.fif", dict.fromkeys(EEG, "eeg"), ["C4"] if index == 0 else [])
    inspection = inspect_directory(tmp_path)
    assert (inspection.channels, inspection.problem) == (expected_channels, None)
    assert get_findings(inspection) == [("0_raw.fif", *expected_finding)]


def test_inspect_paths_uses_the_declared_type_unless_channels_are_named(tmp_path):
    write_fif(tmp_path / "a_raw.fif", {"left": "eeg", "C3": "eeg", "O1": "eog", "C4": "stim", "Cz": "eeg"}, ["Cz"])
    assert inspect_directory(tmp_path).channels == ("LEFT", "C3")
    named = inspect_directory(tmp_path, channels=["C3", "O1", "C4"])
    assert (named.channels, named.used) == (("C3", "O1", "C4"), 1)
    assert get_findings(inspect_directory(tmp_path, channels=["C3", "Cz"])) == [("a_raw.fif", "channels", "excluded")]


def test_inspect_paths_drops_a_bad_lead_in_delineation(tmp_path):
    write_fif(tmp_path / "a_raw.fif", {"I": "ecg", "II": "ecg"}, ["I"])
    write_fif(tmp_path / "b_raw.fif", {"I": "ecg", "II": "ecg"}, ["I", "II"])
    inspection = inspect_directory(tmp_path, task="delineation")
    assert get_findings(inspection) == [("a_raw.fif", "lead", "noted"), ("b_raw.fif", "channels", "excluded")]
    assert inspection.recordings[0].findings[0].detail == "lead I excluded: marked bad"


def test_inspect_paths_selects_the_expected_inputs_of_the_exported_files(real_data, tmp_path):
    with ZipFile(real_data / "device-exports.zip") as archive:
        archive.extractall(tmp_path)
    directory = Path(tmp_path, "device-exports")
    entries = from_json((directory / "expected.json").read_bytes())
    expected = {name: tuple(entry["model_inputs"]) for name, entry in entries.items() if "model_inputs" in entry}
    inspections = {name: inspect_directory(directory / name) for name in expected}
    assert len(expected) == 5
    assert {name: inspection.channels for name, inspection in inspections.items()} == expected
    for inspection in inspections.values():
        assert inspection.used == 1
        assert "units" not in [check for _, check, _ in get_findings(inspection)]
