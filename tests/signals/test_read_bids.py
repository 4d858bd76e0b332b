"""The BIDS sidecar `channels.tsv`."""

from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from medts.datasets.own.files import build_file_listing, find_files
from medts.errors import DataError
from medts.signals.readers import companions, find_recordings, read
from tests.signals.writers import make_counts, make_edf_signal, write_edf

NAMES = ["C3", "C4", "EXG1"]
RECORDING = "sub-01/ses-1/eeg/sub-01_ses-1_task-rest_eeg.edf"
SIDECAR = RECORDING.replace("eeg.edf", "channels.tsv")
SIDECARS_BY_PRECEDENCE = [
    SIDECAR,
    "sub-01/ses-1/eeg/sub-01_channels.tsv",
    "sub-01/ses-1/sub-01_ses-1_task-rest_channels.tsv",
    "sub-01/sub-01_task-rest_channels.tsv",
    "task-rest_channels.tsv",
]


def write_recording(root, traces=None, name=RECORDING, **options):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return write_edf(root / name, traces or [make_edf_signal(label, make_counts(200)) for label in NAMES], **options)


def get_bad_names(path):
    return [channel.name for channel in read(path).channel_info if channel.is_bad]


@given(
    rows=st.permutations([["C3", "EEG", "good"], ["C4", "n/a", "bad"], ["EXG1", "VEOG", "n/a"], ["O1", "EEG", "bad"]]),
    column_order=st.permutations(range(3)),
    separator=st.sampled_from("\t,;"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    change_case=st.sampled_from([str, str.upper, str.lower]),
)
def test_read_applies_sidecar_however_it_is_saved(
    tmp_path_factory, rows, column_order, separator, encoding, newline, change_case
):
    path = write_recording(root := tmp_path_factory.mktemp("bids"))
    lines = [separator.join(row[index] for index in column_order) for row in [["name", "type", "status"], *rows]]
    (root / SIDECAR).write_text(change_case("\n".join(lines)), encoding, newline=newline)
    assert read(path).channel_types == ("eeg", "eeg", "eog")
    assert get_bad_names(path) == ["C4"]


@pytest.mark.parametrize("onsets_s", [None, [0, 1]], ids=["continuous", "discontinuous"])
def test_read_takes_sidecar_unit_only_where_file_has_gain_and_no_unit(tmp_path, onsets_s):
    traces = [
        make_edf_signal("C3", make_counts(200), unit=""),
        make_edf_signal("C4", make_counts(200), unit="mV"),
        make_edf_signal("O1", make_counts(200), unit="", physical=(0, 0)),
        make_edf_signal("O2", make_counts(200), unit=""),
        make_edf_signal("X", make_counts(200), unit=""),
    ]
    path = write_recording(tmp_path, traces, onsets_s=onsets_s)
    rows = "C3\tEEG\tµV\nC4\tEEG\tV\nO1\tEEG\tuV\nO2\tEEG\tn/a\nX\tTRIG\tV\n"
    (tmp_path / SIDECAR).write_text(f"name\ttype\tunits\n{rows}", "utf-8")
    recording = read(path)
    assert recording.units == ("mV", "mV", "", "", "")
    assert_allclose(recording.signal, [make_counts(200) / 1000, *[make_counts(200)] * 4], rtol=1e-6)


@pytest.mark.parametrize("rank", range(len(SIDECARS_BY_PRECEDENCE)))
def test_read_inherits_nearest_sidecar_and_lists_it_as_companion(tmp_path, rank):
    path = write_recording(tmp_path)
    expected_sidecar, *overridden_sidecars = SIDECARS_BY_PRECEDENCE[rank:]
    (tmp_path / expected_sidecar).write_text("name\tstatus\nC4\tbad\n")
    for name in (*overridden_sidecars, SIDECAR.replace("rest", "other"), SIDECAR.replace("rest", "rest_run-1")):
        (tmp_path / name).write_text("name\tstatus\nC3\tbad\n")
    assert get_bad_names(path) == ["C4"]
    assert companions(path) == [path, tmp_path / expected_sidecar]
    with chdir(path.parent):
        assert get_bad_names(Path(path.name)) == ["C4"]


def test_read_ignores_sidecar_above_dataset_root(tmp_path):
    (tmp_path / "task-rest_channels.tsv").write_text("name\tstatus\nC4\tbad\n")
    assert get_bad_names(write_recording(tmp_path / "dataset")) == []


def test_listing_changes_with_shared_sidecar(tmp_path):
    paths = [write_recording(tmp_path, name=RECORDING.replace("01", subject)) for subject in ("01", "02")]
    (tmp_path / "sub-01/sub-01_events.tsv").write_text("time\tvalue\n0\t1\n1\t2\n")
    listings = []
    for status in ("good", "bad"):
        (tmp_path / "task-rest_channels.tsv").write_text(f"name\tstatus\nC4\t{status}\n")
        files = find_files(tmp_path, [tmp_path], None)
        assert [names[1:] for names in files.recordings.values()] == [["task-rest_channels.tsv"]] * 2
        listings.append(build_file_listing(tmp_path, files))
    assert listings[0] != listings[1]
    assert find_recordings([tmp_path])[0] == paths


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("name\tstatus\nC4\tnoisy\n", "row 2: expected the status 'good', 'bad' or 'n/a'"),
        ("name\tstatus\n", "expected a row for each channel"),
        ("label\tstatus\nC4\tbad\n", "expected one column 'name', found 0"),
        ("name\tstatus\nC3\tgood\nC44\tbad\n", "row 3 names no channel of the recording, and channel C4 has no row"),
        ("name\tstatus\nC4\tgood\nC4\tbad\n", "row 3 repeats channel C4"),
        ("name\tstatus\nC4\t\tbad\n", "row 2 has more cells than the header"),
    ],
)
def test_read_rejects_sidecar_that_could_hide_bad_channel(tmp_path, content, expected_message):
    path = write_recording(tmp_path)
    (tmp_path / SIDECAR).write_text(content)
    with pytest.raises(DataError, match=rf"channels\.tsv: {expected_message}"):
        read(path)


def test_read_rejects_broken_link_to_sidecar(tmp_path):
    path = write_recording(tmp_path)
    (tmp_path / SIDECAR).symlink_to(tmp_path / "missing")
    with pytest.raises(DataError, match=r"companion file .*channels\.tsv is missing"):
        read(path)
