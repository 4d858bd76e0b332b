"""MATLAB files with one numeric array."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.io import savemat

from medts.errors import DataError
from medts.signals.readers import find_recordings, open_stream, read
from tests.signals.corruption import check_corruption_handling
from tests.signals.writers import PATIENT, make_counts, truncate_file, write_wfdb

VERSIONS = ["4", "5", "7", "7.3"]
SIGNAL = np.float64(make_counts((2, 200)))


def write_matlab(path, version, **variables):
    if version != "7.3":
        savemat(path, variables, format="4" if version == "4" else "5", do_compression=version == "7")
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if isinstance(value, str):
                array, class_name = np.uint16([[ord(character) for character in value]]), "char"
            else:
                array = np.atleast_2d(value)
                class_name = {"float64": "double", "float32": "single"}.get(array.dtype.name, array.dtype.name)
            file.create_dataset(name, data=array.T).attrs["MATLAB_class"] = np.bytes_(class_name)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


@given(
    version=st.sampled_from(VERSIONS),
    dtype=st.sampled_from([np.float64, np.float32, np.int16, np.int32]),
    shape=st.tuples(st.integers(1, 4), st.integers(100, 150)),
    is_transposed=st.booleans(),
    metadata=st.sampled_from([{}, {"fs": 500.0, "gains": np.ones(4), "notes": PATIENT * 20}]),
)
def test_read_takes_longer_axis_as_time(tmp_path_factory, version, dtype, shape, is_transposed, metadata):
    signal = make_counts(shape).astype(dtype)
    path = tmp_path_factory.mktemp("matlab") / "a.mat"
    stream = open_stream(
        write_matlab(path, version, **metadata, ecg=signal.T if is_transposed else signal), rate_hz=360
    )
    assert (stream.rate_hz, stream.units, stream.channels[0]) == (360, ("",) * shape[0], "ch1")
    assert_array_equal(stream.read().signal, signal)
    assert_array_equal(stream.load(10, 30), signal[:, 10:30])


@pytest.mark.parametrize("version", VERSIONS)
def test_open_stream_returns_signal_or_data_error_for_corrupt_file(tmp_path, version):
    assert check_corruption_handling(write_matlab(tmp_path / "a.mat", version, ecg=SIGNAL), SIGNAL, rate_hz=360)


@pytest.mark.parametrize("version", VERSIONS)
def test_read_rejects_missing_rate_ambiguity_and_truncation(tmp_path, version):
    with pytest.raises(DataError, match=r"specify rate_hz.*a\.hea is missing"):
        read(write_matlab(tmp_path / "a.mat", version, ecg=SIGNAL))
    with pytest.raises(DataError, match=r"expected one numeric array .* found 2 \(ecg, time\)"):
        read(write_matlab(tmp_path / "b.mat", version, ecg=SIGNAL, time=SIGNAL[0]), rate_hz=360)
    truncate_file(tmp_path / "a.mat", 50)
    with pytest.raises(DataError, match=r"truncated|corrupt"):
        read(tmp_path / "a.mat", rate_hz=360)


@pytest.mark.parametrize(
    ("value", "expected_message"),
    [(SIGNAL * 1j, "real numbers"), (np.ones((2, 3, 200)), "found 3 axes"), ({"data": SIGNAL}, "found 0")],
)
def test_read_rejects_variable_that_is_no_signal(tmp_path, value, expected_message):
    with pytest.raises(DataError, match=expected_message):
        read(write_matlab(tmp_path / "a.mat", "5", ecg=value), rate_hz=360)


def test_find_recordings_distinguishes_arrays_from_wfdb_signal_files(tmp_path):
    header_path = write_wfdb(tmp_path / "record", {"II": make_counts(200)})
    header_path.write_text("record 1 250 200\nsamples.mat 16+24\n")
    for name, value in {"array": SIGNAL, "samples": np.int16(SIGNAL[0]), "labels": SIGNAL, "gains": np.ones(4)}.items():
        write_matlab(tmp_path / f"{name}.mat", "4", val=value)
    recordings, other_files = find_recordings([tmp_path])
    assert recordings == [tmp_path / "array.mat", header_path]
    assert other_files[tmp_path / "samples.mat"] == "part of record.hea"
    assert other_files[tmp_path / "labels.mat"] == other_files[tmp_path / "gains.mat"] == "not a recording"
