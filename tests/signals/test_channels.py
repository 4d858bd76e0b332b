import pytest
from hypothesis import given
from hypothesis import strategies as st

from medts.errors import DataError
from medts.signals.channels import ECG_LEADS, EEG_10_20, canonicalise_channel, is_ecg, match_channels

SPELLINGS = {
    "aVR": ["AVR", "avr", " aVR ", "ECG aVR", "lead_avr"],
    "II": ["ii", "MLII", "ECG II", "EKG-II", "ECG Lead II", "DII", "ECG_II"],
    "V1": ["v1", "ECG V1-Ref"],
    "Fp1": ["FP1", "EEG FP1-REF", "EEG Fp1-LE", "Fp1.", "Fp1-A1"],
    "T3": ["T7", "EEG T7-Ref", "t3"],
    "Cz": ["CZ", "Cz.."],
    "F7-T3": ["F7-T7", "EEG F7-T3"],
    "A1-A2": ["EEG A1-A2"],
    "ECG1": ["ECG 1", "ecg_1", "ECG ECG1", "EKG1"],
    "-AVR": ["-aVR"],
    "RESP": ["Resp"],
}


@pytest.mark.parametrize(("name", "spellings"), SPELLINGS.items())
def test_canonicalise_channel_maps_aliases_to_one_name(name, spellings):
    assert {canonicalise_channel(spelling) for spelling in spellings} == {name}


def test_canonicalise_channel_preserves_standard_names():
    assert [canonicalise_channel(name) for name in ECG_LEADS + EEG_10_20] == [*ECG_LEADS, *EEG_10_20]


@given(st.lists(st.sampled_from(["EEG", "ECG", "lead", "Fp1", "T7", "ii", "A2", "Ref", "1", " ", "-", "_", "."])))
def test_canonicalise_channel_ignores_case_and_surrounding_spaces(words):
    name = "".join(words)
    assert canonicalise_channel(f" {name.swapcase()} ") == canonicalise_channel(name)


@pytest.mark.parametrize(
    "name",
    [
        *ECG_LEADS,
        "MLII",
        "ECG",
        "ECG 2",
        "ch1",
        "col 0",
        "CM5",
        "CC5",
        "ML5",
        "D3",
        "D4",
        "mod.V1",
        "V1-V2",
        "MCL1",
        "vx",
    ],
)
def test_is_ecg_accepts_leads_and_placeholders(name):
    assert is_ecg(name, "mV") and is_ecg(name, "")


@pytest.mark.parametrize(
    "name", ["ABP", "PLETH", "SpO2", "RESP", "Fp1", "C3", "EEG 001", "EEG D3", "EOG VEOG_I", "Status", "ECG_Rate"]
)
def test_is_ecg_rejects_other_signals_in_millivolts(name):
    assert not is_ecg(name, "mV")


def test_is_ecg_rejects_placeholder_with_non_voltage_unit():
    assert not is_ecg("ch1", "mmHg")


def test_match_channels_returns_indices_in_requested_order():
    assert match_channels(["II", "T3", "aVR"], ["AVR", "EEG T7-REF", "MLII"], "a.edf") == [2, 1, 0]


def test_match_channels_prefers_exact_name():
    assert match_channels(["MLII", "II"], ["II", "MLII"], "a.edf") == [1, 0]


def test_match_channels_reports_all_missing_and_ambiguous_channels():
    with pytest.raises(DataError, match=r"a\.edf: channel II is ambiguous.*missing channels V1, V2; found I, ii, MLII"):
        match_channels(["I", "II", "V1", "V2"], ["I", "ii", "MLII"], "a.edf")


def test_match_channels_does_not_map_placeholder_to_lead():
    assert match_channels(["ECG2"], ["ECG 1", "ECG 2"], "a.edf") == [1]
    with pytest.raises(DataError, match=r"missing channel I;.*ECG1 is never guessed"):
        match_channels(["I"], ["ECG1"], "a.edf")
