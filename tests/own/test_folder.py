import json
import os
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

from medts.errors import ChannelError
from tests.own.files import folder, noise, write_edf, write_waves, write_wfdb

RAW = Path()


def fetch_listing(source):
    Path("raw").mkdir(exist_ok=True)
    source.fetch(Path("raw"), None, Path("scratch"))
    [file] = Path("raw").iterdir()
    return json.loads(file.read_text())


def test_fetch_writes_a_listing_that_depends_on_signals_but_not_labels(recordings):
    write_wfdb(recordings / "x" / "a")
    write_waves(recordings / "x" / "a.q1c")
    original_listing = fetch_listing(folder("delineation", "recordings"))
    samples = (recordings / "x" / "a.dat").read_bytes()
    assert [file["path"] for file in original_listing] == ["x/a.dat", "x/a.hea"]
    assert original_listing[0] == {"path": "x/a.dat", "bytes": len(samples), "sha256": sha256(samples).hexdigest()}

    write_waves(recordings / "x" / "a.q1c", beats=2)
    (recordings / "waves.csv").write_text("time,II\n0,1\n")
    assert fetch_listing(folder("delineation", "recordings/waves.csv")) == original_listing

    (recordings / "x" / "a.dat").write_bytes(samples[::-1])
    assert fetch_listing(folder("delineation", "recordings/waves.csv")) != original_listing


def test_catalogue_skips_bids_derivatives_and_tables(recordings):
    for name in ("sub-01/ses-1", "sub-01/ses-2", "derivatives/clean/sub-01", "sourcedata/sub-01"):
        write_edf(recordings / name / "sub-01_eeg.edf")
    (recordings / "sub-01/sub-01_events.tsv").write_text("onset\tduration\tvalue\n0\t1\t3\n1\t1\t4\n")
    (recordings / "participants.tsv").write_text("participant_id\tgroup\nsub-01\tA\n")
    source = folder(labels="recordings/participants.tsv")
    catalogue = source.catalogue(RAW)
    assert [(entry.record, entry.subject, entry.label) for entry in catalogue.entries] == [
        (f"sub-01/ses-{session}/sub-01_eeg.edf", "sub-01", "A") for session in (1, 2)
    ]
    assert [name.split("/")[0] for name in source.other_files] == ["derivatives", "sourcedata", "sub-01"]
    assert [issue.action for issue in catalogue.findings] == ["noted"] * 3


def test_find_files_skips_a_name_that_is_not_unicode(recordings):
    write_edf(recordings / "a.edf")
    (recordings / os.fsdecode(b"\xe9.edf")).touch()
    files = folder().files
    assert list(files.recordings) == ["a.edf"]
    assert files.others == {"\\udce9.edf": "its name is not valid Unicode; rename it"}


def test_open_requires_rename_channels_for_placeholder_names(recordings):
    write_edf(recordings / "a.edf", channels=("ECG 1", "ECG 2"))
    with pytest.raises(ChannelError, match="never guessed"):
        folder().open(RAW, "a.edf", ["V5", "II"])
    renamed_recording = folder(rename_channels={"ECG1": "II", "ecg2": "V5"}).open(RAW, "a.edf", ["V5", "II"]).read()
    assert renamed_recording.channels == ("V5", "II")
    np.testing.assert_array_equal(renamed_recording.signal, folder().open(RAW, "a.edf", None).read().signal[::-1])


def test_open_uses_the_rate_hz_option_for_an_array(recordings):
    np.save(recordings / "a.npy", noise("a"))
    assert folder(rate_hz=500).open(RAW, "a.npy", None).duration_s == 2
