import errno
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

from medts.errors import DataError
from medts.signals.readers import companions, find_recordings, open_stream, read, wfdb_record
from tests.signals.writers import make_counts, make_edf_signal, write_edf, write_wfdb


@pytest.fixture
def data_directory(tmp_path):
    for name in ("sub", ".git"):
        (tmp_path / name).mkdir()
    write_wfdb(tmp_path / "a", {"II": make_counts(100)})
    write_wfdb(tmp_path / "part", {"II": make_counts(100)})
    write_edf(tmp_path / "sub/b.EDF", [make_edf_signal("II", make_counts(100))])
    np.save(tmp_path / "c.npy", make_counts(500))
    np.save(tmp_path / "labels.npy", make_counts(500))
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / "gone.edf").symlink_to(tmp_path / "nowhere")
    texts = {
        "whole.hea": "whole/1 1 250 100\npart 100\n",
        "broken.hea": "?",
        "d.csv": "time,ECG\n0,1\n0.01,2\n",
        "sheet.csv": "Subject ID,time,label\n1,5,0\n2,6,1\n",
        **dict.fromkeys(["a.atr", "orphan.dat", "._b.edf", "notes.txt", ".git/e.edf"], "x"),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_find_recordings_classifies_every_file(data_directory):
    recordings, other_files = find_recordings([data_directory])
    assert recordings == [
        data_directory / name for name in ("a.hea", "broken.hea", "c.npy", "d.csv", "sub/b.EDF", "whole.hea")
    ]
    assert {path.name: role for path, role in other_files.items()} == {
        "._b.edf": "hidden",
        ".git": "hidden",
        "a.atr": "not a recording; it goes with a.hea",
        "a.dat": "part of a.hea",
        "gone.edf": "a broken link",
        "labels.npy": "not a recording",
        "notes.txt": "not a recording",
        "orphan.dat": "a .dat with no header",
        "part.dat": "part of whole.hea",
        "part.hea": "part of whole.hea",
        "sheet.csv": "not a recording",
    }


def test_find_recordings_deduplicates_equivalent_paths(data_directory):
    recordings, other_files = find_recordings(
        [data_directory / "a", str(data_directory / "a.dat"), data_directory / "sub/../a.hea", data_directory / "x.edf"]
    )
    assert recordings == [data_directory / "a.hea"]
    assert (other_files[data_directory / "a.dat"], other_files[data_directory / "x.edf"]) == (
        "part of a.hea",
        "no such file",
    )


def test_find_recordings_accepts_explicitly_listed_table(data_directory):
    assert data_directory / "sheet.csv" in find_recordings([data_directory / "sheet.csv", data_directory])[0]


def test_companions_excludes_annotations(data_directory):
    assert companions(data_directory / "a.dat") == [data_directory / "a.hea", data_directory / "a.dat"]
    assert companions(data_directory / "broken.hea") == [data_directory / "broken.hea"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("x.edf", "no such file"),
        ("x", "no such file"),
        ("sub", "is a directory"),
        ("orphan.dat", "header orphan.hea is missing"),
        ("a.atr", "not a recording in a known format"),
    ],
)
def test_read_rejects_path_that_is_not_a_recording(data_directory, name, cause):
    with pytest.raises(DataError, match=f"{name}: .*{cause}"):
        read(data_directory / name)


@pytest.mark.parametrize("channels", [[], "II"])
def test_read_rejects_empty_or_string_channels(data_directory, channels):
    with pytest.raises(DataError, match="expected a list of channels from II"):
        read(data_directory / "a", channels)


def test_open_stream_opens_channels_returned_by_select(tmp_path):
    path = write_edf(
        tmp_path / "a.edf",
        [make_edf_signal("SpO2", make_counts(100), unit="%"), make_edf_signal("II", make_counts(100))],
    )
    assert open_stream(
        path, select=lambda channels: [[channel.type for channel in channels].index("ecg")]
    ).channels == ("II",)


@pytest.mark.parametrize("error", [MemoryError(), ImportError(), OSError(errno.ENOSPC, "full")])
def test_read_propagates_resource_and_import_errors(data_directory, error, monkeypatch):
    monkeypatch.setattr(wfdb_record, "read_header", Mock(side_effect=error))
    with pytest.raises(type(error)):
        read(data_directory / "a")


@pytest.mark.slow
def test_read_edf_imports_no_library_of_other_formats(data_directory):
    code = "import sys; from medts.signals.readers import read; read(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, data_directory / "sub/b.EDF"], text=True).split()
    assert not {"wfdb", "mne", "polars", "scipy", "torch"} & set(modules)
