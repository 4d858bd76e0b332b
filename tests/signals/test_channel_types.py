from dataclasses import replace

import numpy as np
import pytest

from medts.signals.channel_types import describe_channels, rename_channels
from medts.signals.channels import ECG_LEADS, EEG_10_20
from medts.signals.recording import Recording

NAMES_BY_TYPE = {
    "eeg": [
        *EEG_10_20,
        "EEG FP1-REF",
        "Fc5.",
        "F7-T7",
        "C3-M2",
        "A1-T3",
        "EEG 001",
        "EEG(sec)",
        "FFC1h",
        "Iz..",
        "Sp1",
    ],
    "ecg": [*ECG_LEADS, "MLII", "ECG", "ECG 2", "EEG EKG1-REF", "POL ECG1", "CM5", "D1"],
    "eog": ["EOG left", "VEOG", "HEOGR", "EEG LOC-REF", "ROC-A1", "E1-M2", "EOG(L)"],
    "emg": ["EMG submental", "Chin1-Chin2", "LAT", "EEG EMG-REF", "Leg L"],
    "stim": ["STI 014", "Status", "TRIGGER", "Event marker", "PHOTIC-REF"],
    "reference": ["A2-A1", "EEG A2-A1", "EEG A1-REF", "M1", "m2", "A1+A2", "POL $A1", "REF"],
    "other": ["Resp oro-nasal", "SpO2", "PLETH", "ABP", "Temp rectal", "ECG_Rate", "ECG_R_Peaks", "Accel Channel 0"],
    "unknown": ["ch1", "col 0", "EXG1", "EXG Channel 0", "POL X1"],
}


def get_types(names, units=None, declared_types=()):
    channels = describe_channels(tuple(names), units or ("mV",) * len(names), declared_types)
    return [channel.type for channel in channels]


@pytest.mark.parametrize(("expected_type", "names"), NAMES_BY_TYPE.items())
def test_describe_channels_infers_type_from_name(expected_type, names):
    assert dict(zip(names, get_types(names), strict=True)) == dict.fromkeys(names, expected_type)


@pytest.mark.parametrize(
    "names",
    [
        [f"{letter}{number}" for letter in "ABCD" for number in range(1, 33)],
        [f"E{number}" for number in range(1, 129)],
        ["Cz", "CB1", "CB2"],
    ],
)
def test_describe_channels_recognises_cap_electrodes_from_other_names(names):
    assert set(get_types(names)) == {"eeg"}


def test_describe_channels_recognises_iec_chest_leads_only_without_scalp_electrodes():
    assert get_types(["I", "II", "C1", "C3", "C6"]) == ["ecg"] * 5
    assert get_types(["I", "II", "C3", "Cz"]) == ["ecg", "ecg", "eeg", "eeg"]
    assert get_types(["II", "C3", "C4"]) == ["ecg", "eeg", "eeg"]
    assert get_types(["I", "II", "V1", "C3", "C4"]) == ["ecg", "ecg", "ecg", "eeg", "eeg"]


def test_describe_channels_prefers_declared_type_except_for_ear_reference():
    actual_types = get_types(["C3", "EXG1", "ECG", "A2-A1"], declared_types=("eog", "ecg", "eeg", "eeg"))
    assert actual_types == ["eog", "ecg", "eeg", "reference"]


def test_describe_channels_assigns_other_to_non_voltage_units():
    assert get_types(["P3", "ch1", "ECG"], ("mmHg", "%", "bpm")) == ["other"] * 3


def test_may_be_ecg_accepts_leads_and_undeclared_placeholders():
    names = ("II", "ch1", "EXG Channel 0", "ch2", "EXG1", "C3")
    channels = describe_channels(names, ("mV",) * 6, (None, None, None, "eeg", None, None))
    assert [channel.name for channel in channels if channel.may_be_ecg] == ["II", "ch1", "EXG Channel 0"]


def test_renaming_updates_only_inferred_types():
    recording = Recording(np.zeros((2, 4), np.float32), 250, ("ch1", "ch2"), ("mV", "mV"), (None, "eog"))
    assert replace(recording, channels=("C3", "C4")).channel_types == ("eeg", "eog")
    assert [channel.type for channel in rename_channels(recording.channel_info, ["C3", "C4"])] == ["eeg", "eog"]


def test_select_channels_preserves_metadata():
    signal = np.arange(6, dtype=np.float32).reshape(3, 2)
    recording = Recording(signal, 250, ("C3", "C4", "X"), ("mV",) * 3, (None, None, "emg"), (False, True, False))
    selected = recording.stream().select_channels([2, 1]).read()
    assert selected.channel_info == (recording.channel_info[2], recording.channel_info[1])
    np.testing.assert_array_equal(selected.signal, signal[[2, 1]])
