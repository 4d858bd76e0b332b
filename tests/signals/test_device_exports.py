"""Every recording of `device-exports.zip` through `medts.read`, `medts inspect` and `medts delineate`.

The archive's `expected.json` has the true values of each generated recording.
"""

import json
import zipfile

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import medts
from medts.cli import app
from medts.errors import DataError
from medts.signals.channels import canonicalise_channel

PEAK_TOLERANCE = 0.003
R_PEAK_TOLERANCE_S = 0.008
PERSONAL_DETAILS = ("Invented Subject", "17.06.1961")

EXPORT_NAMES = [
    *("acqknowledge.txt", "apple_watch_de.csv", "apple_watch_en.csv", "labchart.txt", "opensignals.txt"),
    *("counter_named.csv", "counter_no_header.csv", "counter_wrapping.csv", "epoch_milliseconds.csv"),
    *("gap_in_beat.csv", "openbci_v4.txt", "openbci_v5.txt", "rate_in_preamble.csv"),
    *("brainvision_ascii_vectorized.vhdr", "brainvision_big_endian.vhdr", "brainvision_comment.vhdr"),
    *("brainvision_frequency_domain.vhdr", "emotiv.edf", "plain_array.mat"),
    *("wfdb_checksum_zero.hea", "wfdb_directory.hea", "wfdb_record_line.hea"),
    *("asystole.edf", "mouse_600_bpm.edf", "rat_400_bpm.edf", "rate_250_01.hea", "ventricular_fibrillation.edf"),
    *("classify/rate_0_0025.edf", "classify/unit_error.edf", "classify/white_noise.edf"),
    *("channels/bad_raw.fif", "channels/eeg_ecg_eog.edf", "channels/stim_raw.fif"),
    *("channels/bids/sub-01/eeg/sub-01_task-rest_eeg.edf", "channels/bids_units/sub-01/eeg/sub-01_task-rest_eeg.edf"),
]


@pytest.fixture(scope="module")
def export_directory(real_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports")
    with zipfile.ZipFile(real_data / "device-exports.zip") as archive:
        archive.extractall(directory)
    return directory / "device-exports"


@pytest.fixture(scope="module")
def expected_by_name(export_directory):
    return json.loads((export_directory / "expected.json").read_text(encoding="utf-8"))


def run_command(arguments, expected, capsys):
    """Run `medts` in this process with the `arguments` of `expected` as flags. Return the exit code and the output."""
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in expected.get("arguments", {}).items()]
    try:
        app([*map(str, arguments), *flags])
        exit_code = 0
    except SystemExit as error:
        exit_code = error.code or 0
    except DataError:
        exit_code = 1
    output = capsys.readouterr()
    assert not any(detail in output.out + output.err for detail in PERSONAL_DETAILS)
    return exit_code, output


def find_required_channels(names, expected):
    """Return the indices of the `names` that are not optional, after checking them against `expected`."""
    optional_names = set(map(canonicalise_channel, expected.get("optional_channels", [])))
    indices = [index for index, name in enumerate(names) if canonicalise_channel(name) not in optional_names]
    assert len(indices) == len(expected["channels"])
    if expected.get("names_in_file", True):
        assert [canonicalise_channel(names[index]) for index in indices] == list(
            map(canonicalise_channel, expected["channels"])
        )
    return indices


def check_read(path, expected):
    recording = medts.read(path, **expected.get("arguments", {}))
    indices = find_required_channels(recording.channels, expected)
    assert recording.rate_hz == pytest.approx(expected["rate_hz"], rel=1e-9)
    assert recording.signal.shape[1] == expected["sample_count"]
    assert {recording.units[index] for index in indices} == {"mV" if "peak_mv" in expected else ""}
    expected_peaks = expected.get("peak_mv") or expected["peak_uncalibrated"]
    assert_allclose(np.nanmax(recording.signal[indices], axis=1), expected_peaks, rtol=0, atol=PEAK_TOLERANCE)
    assert np.isnan(recording.signal).any() == ("gap" in expected)
    return [recording.channels[index] for index in indices]


def check_inspect(path, expected, capsys):
    exit_code, output = run_command(["inspect", path, "--json"], expected, capsys)
    [recording] = json.loads(output.out)["recordings"]
    assert (exit_code, recording["usable"]) == (0, True), recording["findings"]
    find_required_channels(recording["channels"], expected)
    assert recording["rate_hz"] == pytest.approx(expected["rate_hz"], rel=1e-9)
    assert recording["duration_s"] == pytest.approx(expected["sample_count"] / expected["rate_hz"])


def check_delineate(path, expected, lead_names, output_directory, capsys):
    exit_code, output = run_command(["delineate", path, "--out", output_directory], expected, capsys)
    if exit_code and "or_refuse" in expected:
        assert expected["or_refuse"] in output.err
        return
    assert exit_code == 0, output.err
    summary_text = (output_directory / f"{path.stem}.summary.json").read_text(encoding="utf-8")
    assert not any(detail in summary_text for detail in PERSONAL_DETAILS)
    beats = pl.read_csv(output_directory / f"{path.stem}.beats.csv", schema_overrides={"lead": pl.String})
    beats = beats.drop_nulls("r_peak_s")
    if beats.is_empty() and "or_refuse" in expected:
        assert expected["or_refuse"] in summary_text.replace("_", " ")
        return

    assert {canonicalise_channel(lead) for lead in beats["lead"] if lead != "all"} == set(
        map(canonicalise_channel, lead_names)
    )
    for (lead,), lead_beats in beats.group_by("lead"):
        r_peaks_s = lead_beats["r_peak_s"]
        assert len(r_peaks_s) == expected["beat_count"], lead
        assert r_peaks_s.min() == pytest.approx(expected["first_r_peak_s"], abs=R_PEAK_TOLERANCE_S), lead
        assert r_peaks_s.max() == pytest.approx(expected["last_r_peak_s"], abs=R_PEAK_TOLERANCE_S), lead


def check_rejection(path, expected, output_directory, capsys):
    """Check that `inspect` names the cause and, unless only a classifier rejects the file, that every command fails."""
    exit_code, output = run_command(["inspect", path, "--json"], expected, capsys)
    [recording] = json.loads(output.out)["recordings"]
    details = " ".join(finding["detail"] for finding in recording["findings"])
    assert any(cause in details for cause in expected["refuse"].split(" or "))
    if expected.get("command") == "classify":
        return
    assert (exit_code, recording["usable"]) == (1, False)
    with pytest.raises(DataError, match=expected["refuse"]):
        medts.read(path)
    exit_code, output = run_command(["delineate", path, "--out", output_directory], expected, capsys)
    assert exit_code == 1
    assert expected["refuse"] in output.err


def test_export_names_cover_expected_json(expected_by_name):
    assert sorted(EXPORT_NAMES) == sorted(expected_by_name)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPORT_NAMES)
def test_commands_return_the_expected_values(export_directory, expected_by_name, tmp_path, capsys, name):
    path, expected = export_directory / name, expected_by_name[name]
    if "refuse" in expected:
        check_rejection(path, expected, tmp_path, capsys)
        return
    channel_names = check_read(path, expected)
    check_inspect(path, expected, capsys)
    if "beat_count" in expected:
        check_delineate(path, expected, channel_names, tmp_path, capsys)
