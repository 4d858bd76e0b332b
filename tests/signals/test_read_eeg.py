"""BrainVision, EEGLAB and FIF."""

import gzip
import struct

import h5py
import mne
import numpy as np
import pybv
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from medts import expansion
from medts.errors import DataError
from medts.signals.readers import companions, find_recordings, open_stream, read
from tests.signals.corruption import check_corruption_handling
from tests.signals.writers import PATIENT, make_counts, replace_bytes, truncate_file

CHANNEL_NAMES = ["Fp1", "T7", "Cz"]
MICROVOLTS = np.float32(make_counts((3, 1000)))
EEGLAB_FIELDS = {"nbchan": 3.0, "pnts": 1000.0, "trials": 1.0, "srate": 250.0, "xmin": 0.0}


def write_brainvision(directory):
    pybv.write_brainvision(
        data=MICROVOLTS / 1e6, sfreq=250, ch_names=CHANNEL_NAMES, fname_base="a", folder_out=directory
    )
    return directory / "a.vhdr"


def write_eeglab(directory, names=CHANNEL_NAMES, compressed=False, **fields):
    locations = np.rec.fromarrays([names], names=["labels"])
    fields = EEGLAB_FIELDS | {"data": MICROVOLTS, "chanlocs": locations, "event": [], "subject": PATIENT} | fields
    savemat(directory / "a.set", fields, appendmat=False, do_compression=compressed)
    return directory / "a.set"


def write_compressed_eeglab(directory):
    return write_eeglab(directory, compressed=True)


def write_eeglab_with_fdt(directory):
    MICROVOLTS.T.tofile(directory / "a.fdt")
    return write_eeglab(directory, data="a.fdt")


def write_eeglab_hdf5(directory):
    def create_variable(group, name, values, matlab_class):
        group.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_(matlab_class)
        return group[name]

    with h5py.File(directory / "a.set", "w", userblock_size=512) as file:
        for name, value in EEGLAB_FIELDS.items():
            create_variable(file, name, [[value]], "double")
        create_variable(file, "data", MICROVOLTS.T, "single")
        create_variable(file, "event", np.uint64([0, 0]), "double").attrs["MATLAB_empty"] = 1
        references = file.create_group("#refs#")
        labels = [
            [create_variable(references, name, np.uint16([[ord(letter)] for letter in name]), "char").ref]
            for name in CHANNEL_NAMES
        ]
        file.create_group("chanlocs").create_dataset("labels", data=labels, dtype=h5py.ref_dtype)
    with (directory / "a.set").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return directory / "a.set"


def write_fif(directory, name="a.fif", annotations=None):
    raw = mne.io.RawArray(MICROVOLTS / 1e6, mne.create_info(CHANNEL_NAMES, 250, "eeg"), verbose="error")
    raw.set_annotations(annotations).save(directory / name, verbose="error")
    return directory / name


def write_gzipped_fif(directory):
    return write_fif(directory, "a.fif.gz")


WRITERS = [
    write_brainvision,
    write_eeglab,
    write_compressed_eeglab,
    write_eeglab_with_fdt,
    write_eeglab_hdf5,
    write_fif,
    write_gzipped_fif,
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("write_recording", WRITERS)
def test_open_stream_returns_same_signal_for_every_format_without_output(tmp_path, write_recording, capfd):
    path = write_recording(tmp_path)
    stream = open_stream(path, ["Cz", "T3"])
    assert (stream.channels, stream.units, stream.rate_hz, stream.samples) == (("Cz", "T7"), ("mV", "mV"), 250, 1000)
    assert_allclose(stream.load(100, 700), MICROVOLTS[[2, 1], 100:700] / 1000, rtol=1e-6)
    assert set(companions(path)) == set(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("write_recording", "name"),
    [(write_brainvision, "a.eeg"), (write_eeglab_with_fdt, "a.fdt"), (write_eeglab, "a.set"), (write_fif, "a.fif")],
)
def test_read_rejects_truncated_file(tmp_path, write_recording, name):
    path = write_recording(tmp_path)
    truncate_file(tmp_path / name, 5001)
    with pytest.raises(DataError, match=r"truncated|corrupt"):
        read(path)


@pytest.mark.parametrize(("write_recording", "name"), [(write_brainvision, "a.eeg"), (write_eeglab_with_fdt, "a.fdt")])
def test_read_reports_missing_data_file(tmp_path, write_recording, name):
    path = write_recording(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(DataError, match=f"companion file {name} is missing"):
        read(path)


@pytest.mark.parametrize("write_recording", [write_brainvision, write_eeglab_with_fdt])
def test_read_accepts_recording_with_renamed_files(tmp_path, write_recording):
    path = write_recording(tmp_path).with_stem("b")
    for file in list(tmp_path.iterdir()):
        file.rename(file.with_stem("b"))
    assert_allclose(read(path).signal, MICROVOLTS / 1000, rtol=1e-6)
    assert set(companions(path)) == set(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.vhdr", "a.set", "a.fif", "a.edf", "a.npy", "a.csv"])
def test_read_rejects_wrong_format_without_quoting_content(tmp_path, name, capfd):
    (tmp_path / name).write_text(f"Letter about {PATIENT}\n" * 40)
    with pytest.raises(DataError, match=name) as error_info:
        read(tmp_path / name)
    assert "Letter" not in str(error_info.value) and PATIENT not in str(error_info.value)
    assert capfd.readouterr() == ("", "")


def test_read_parses_brainvision_unit_aliases(tmp_path):
    path = write_brainvision(tmp_path)
    replace_bytes(path, "Fp1,,0.1,µV".encode(), b"Fp1,,0.1,uv")
    replace_bytes(path, "T7,,0.1,µV".encode(), b"T7,,0.1,blips")
    recording = read(path)
    assert recording.units == ("mV", "", "mV")
    assert_allclose(recording.signal, MICROVOLTS / [[1000], [1], [1000]], rtol=1e-6)


def test_read_fills_brainvision_pause_with_nan(tmp_path):
    path = write_brainvision(tmp_path)
    with path.with_suffix(".vmrk").open("a") as markers:
        markers.write("Mk1=New Segment,,1,1,0,20200101120000000000\nMk2=New Segment,,501,1,0,20200101120010000000\n")
    signal = read(path).signal
    assert_array_equal(np.flatnonzero(np.isnan(signal[0])), np.arange(500, 2500))
    assert_allclose(signal[:, 2500:], MICROVOLTS[:, 500:] / 1000, rtol=1e-6)


def test_open_stream_fills_only_fif_acquisition_skips_with_nan(tmp_path):
    stream = open_stream(
        write_fif(tmp_path, annotations=mne.Annotations([1, 3], [1, 0.5], ["BAD_ACQ_SKIP", "BAD_blink"]))
    )
    assert_array_equal(np.flatnonzero(np.isnan(stream.read().signal[0])), np.arange(250, 500))
    assert_array_equal(stream.load(300, 600), stream.read().signal[:, 300:600])


def test_read_keeps_repeated_eeglab_labels(tmp_path):
    assert read(write_eeglab(tmp_path, ["Cz", "Cz", "Pz"])).channels == ("Cz", "Cz", "Pz")


def test_read_keeps_repeated_brainvision_labels(tmp_path):
    replace_bytes(path := write_brainvision(tmp_path), b"=T7", b"=Cz")
    assert read(path).channels == ("Fp1", "Cz", "Cz")


def test_read_takes_types_and_bad_flags_from_fif(tmp_path):
    info = mne.create_info(["ECG", "C3", "C4", "X1", "STI 014"], 250, ["eeg", "eog", "eeg", "ecg", "stim"])
    info["bads"] = ["C4"]
    mne.io.RawArray(np.full((5, 100), 3.0), info, verbose="error").save(tmp_path / "a.fif", verbose="error")
    recording = read(tmp_path / "a.fif")
    assert recording.channel_types == ("eeg", "eog", "eeg", "ecg", "stim")
    assert [channel.name for channel in recording.channel_info if channel.is_bad] == ["C4"]
    assert (recording.units[-1], recording.signal[-1, 0]) == ("", 3)
    assert [channel.is_bad for channel in read(tmp_path / "a.fif", ["C4", "C3"]).channel_info] == [True, False]


@pytest.mark.parametrize(
    ("type_names", "expected_types"),
    [
        (["EEG", "ekg", "EEG"], ("eeg", "ecg", "eeg")),
        (["MISC", "EMG", "EOG"], ("other", "emg", "eog")),
        (["scalp", "", "1"], ("eeg", "unknown", "eog")),
        (["EEG", "EEG", "EEG"], ("eeg", "eeg", "eog")),
    ],
)
def test_read_takes_types_from_eeglab_channel_locations(tmp_path, type_names, expected_types):
    locations = np.rec.fromarrays([["Cz", "EXG1", "VEOG"], type_names], names=["labels", "type"])
    assert read(write_eeglab(tmp_path, chanlocs=locations)).channel_types == expected_types


def test_read_treats_split_fif_as_one_recording(tmp_path):
    raw = mne.io.RawArray(make_counts((3, 30_000)) / 1e6, mne.create_info(CHANNEL_NAMES, 250, "eeg"), verbose="error")
    files = raw.save(tmp_path / "a.fif", split_size=1_250_000, verbose="error")
    assert len(files) > 1 and find_recordings([tmp_path])[0] == files[:1]
    assert_allclose(read(files[0]).signal, make_counts((3, 30_000)) / 1000, rtol=1e-6)


def test_read_rejects_eeglab_epochs(tmp_path):
    with pytest.raises(DataError, match="contains epochs"):
        read(write_eeglab(tmp_path, trials=2.0))


def test_read_numbers_unlabelled_eeglab_channels(tmp_path):
    assert read(write_eeglab(tmp_path, chanlocs=[])).channels == ("EEG 000", "EEG 001", "EEG 002")


def test_read_rejects_fdt_with_wrong_channel_count(tmp_path):
    path = write_eeglab_with_fdt(tmp_path)
    np.float32(make_counts((1000, 4))).tofile(tmp_path / "a.fdt")
    with pytest.raises(DataError, match="longer than its 3 channels"):
        read(path)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"nbchan": 1e10, "chanlocs": []}, "channels, and the limit is 2,048"),
        ({"pnts": 1e15}, r"but contains \[3, 1000\]"),
        ({"pnts": 500.0}, r"but contains \[3, 1000\]"),
        ({"srate": 1e12}, "samples per second"),
        ({"names": CHANNEL_NAMES[:2]}, "labels for 2"),
    ],
)
def test_open_stream_rejects_invalid_eeglab_fields(tmp_path, fields, cause):
    with pytest.raises(DataError, match=cause):
        open_stream(write_eeglab(tmp_path, **fields))


def test_open_stream_rejects_oversized_matlab_struct(tmp_path):
    replace_bytes(
        path := write_eeglab(tmp_path), struct.pack("<4i", 5, 8, 1, 3), struct.pack("<4i", 5, 8, 60_000, 60_000)
    )
    with pytest.raises(DataError, match="declares 3,600,000,000 cells"):
        open_stream(path)


def test_open_stream_rejects_unallocated_hdf5_array(tmp_path):
    with h5py.File(path := write_eeglab_hdf5(tmp_path), "r+") as file:
        del file["data"]
        file.create_dataset("data", (10**11, 3), "f4", chunks=True)
    with pytest.raises(DataError, match="unpacks to at least 1,200,000,000,"):
        open_stream(path)


def test_open_stream_rejects_excessive_compression_ratio(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "ALWAYS_ALLOWED_BYTES", 0)
    (tmp_path / "a.fif.gz").write_bytes(gzip.compress(write_fif(tmp_path).read_bytes() + bytes(1 << 23)))
    for path in tmp_path / "a.fif.gz", write_eeglab(tmp_path, compressed=True, data=np.zeros((3, 1 << 18))):
        with pytest.raises(DataError, match="the limit for a file of its size"):
            open_stream(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"Channels=3", b"Channels=3000000000", "the limit is 2,048"),
        (b"Channels=3", b"Channels=4", "does not describe Ch4"),
        (b"Channels=3", b"Channels=3\nDataPoints=9000000000000", "shorter than its header says"),
        (b"Interval=4000.0", b"Interval=1e-9", "samples per second"),
    ],
)
def test_open_stream_rejects_invalid_brainvision_header(tmp_path, old, new, cause):
    replace_bytes(path := write_brainvision(tmp_path), old, new)
    with pytest.raises(DataError, match=cause):
        open_stream(path)


@pytest.mark.parametrize("write_recording", WRITERS)
def test_open_stream_returns_signal_or_data_error_for_corrupt_file(tmp_path, write_recording):
    accepted_count = check_corruption_handling(write_recording(tmp_path), MICROVOLTS / 1000)
    assert accepted_count or write_recording is write_gzipped_fif  # gzip has a checksum


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (struct.pack(">5i", 200, 3, 4, 0, 3), struct.pack(">5i", 200, 3, 4, 0, 2**31 - 1), "corrupt"),
        (struct.pack(">4if", 201, 4, 4, 0, 250), struct.pack(">4if", 201, 4, 4, 0, 1e30), "samples per second"),
        (struct.pack(">3i", 300, 4, 3000), struct.pack(">3i", 300, 4, 2**31 - 1), "truncated"),
    ],
    ids=["channels", "rate", "buffer"],
)
def test_open_stream_rejects_invalid_fif_tag(tmp_path, old, new, cause):
    replace_bytes(path := write_fif(tmp_path), old, new)
    with pytest.raises(DataError, match=cause):
        open_stream(path)
