"""The public datasets' parsers, on invalid and corrupt files."""

import io
import pickle
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given

from medts.datasets.public.apava import Apava
from medts.datasets.public.medformer import Medformer
from medts.datasets.public.packed import RAW_ARCHIVE_NAME
from medts.datasets.public.pickled_arrays import unpickle_vector
from medts.datasets.public.ptbxl import DATABASE_FILE, STATEMENTS_FILE, PtbXl
from medts.datasets.public.semisegecg_index import read_index
from medts.errors import DataError
from medts.transfer.archives import write_reproducible_zip
from tests.public.layouts import write_apava, write_medformer
from tests.signals.corruption import CORRUPTIONS, corrupt_bytes

PTBXL_TABLE = b"ecg_id,patient_id,scp_codes,filename_hr\n1,7.0,\"{'SR': 0.0, 'NORM': 100.0}\",records500/1_hr\n"


def read_ptbxl_catalogue(raw_directory, table):
    write_reproducible_zip(
        raw_directory / RAW_ARCHIVE_NAME, [(DATABASE_FILE, table), (STATEMENTS_FILE, b",diagnostic_class\nNORM,NORM\n")]
    )
    return PtbXl().catalogue(raw_directory)


def test_ptbxl_catalogue_ignores_empty_rows_and_rejects_missing_patient_id(tmp_path):
    assert [
        (entry.subject, entry.label) for entry in read_ptbxl_catalogue(tmp_path, PTBXL_TABLE + b",,,\n").entries
    ] == [("7", "NORM")]
    with pytest.raises(DataError, match="numbers for patient_id"):
        read_ptbxl_catalogue(tmp_path, PTBXL_TABLE.replace(b"7.0", b""))


def parse_corrupt_copies(content, parse_content, harmless_edit):
    """Return the results of `parse_content` for the corrupt copies of `content` that raise no `DataError`.

    `harmless_edit` is an (offset, bytes) overwrite that leaves the content valid, so there is at least one result.
    """
    results = []

    @given(CORRUPTIONS)
    @example([harmless_edit])
    def parse_copy(corruption):
        with suppress(DataError):
            results.append(parse_content(corrupt_bytes(content, corruption)))

    parse_copy()
    assert results
    return results


def test_ptbxl_catalogue_returns_entries_or_data_error_when_corrupt(tmp_path_factory):
    def read_labels(table):
        return [entry.label for entry in read_ptbxl_catalogue(tmp_path_factory.mktemp("raw"), table).entries]

    assert read_labels(PTBXL_TABLE) == ["NORM"]
    for labels in parse_corrupt_copies(PTBXL_TABLE, read_labels, (PTBXL_TABLE.index(b"7.0"), b"9")):
        assert set(labels) <= {"NORM", None}


@pytest.mark.parametrize("subset", ["ludb", "merged"])
def test_read_index_returns_leads_or_data_error_when_corrupt(subset):
    index = b"waveform,label,ID\nludb/ecg/1_lead_I.pkl,ludb/label/1_lead_I.pkl,1\nsel7_0.pkl,sel7.pkl,\n"

    def read_waveform_paths(content):
        return [lead.waveform_path for lead in read_index(subset, lambda _: content)]

    assert read_waveform_paths(index) == ["ludb/ecg/1_lead_I.pkl", f"{subset}/ecg/sel7_0.pkl"]
    for paths in parse_corrupt_copies(index, read_waveform_paths, (index.index(b"7"), b"9")):
        assert all(path.split("/")[1] == "ecg" for path in paths)


def test_apava_returns_trials_or_reports_error_when_corrupt(tmp_path, tmp_path_factory):
    [expected_signal] = write_apava(tmp_path, trial_counts=[1])[1]
    content = (tmp_path / "preproctrials01.mat").read_bytes()

    def read_signals(mat_content):
        raw_directory = tmp_path_factory.mktemp("raw")
        write_reproducible_zip(raw_directory / RAW_ARCHIVE_NAME, [("preproctrials01.mat", mat_content)])
        try:
            entries = Apava().catalogue(raw_directory).entries
        except DataError as error:
            pytest.fail(f"catalogue must report a corrupt file as an issue, but raised {error!r}")
        return [Apava().open(raw_directory, entry.path, None).read().signal for entry in entries]

    np.testing.assert_array_equal(read_signals(content), [expected_signal])
    for signals in parse_corrupt_copies(content, read_signals, (content.index(b"Platform"), b"-")):
        assert all(signal.size for signal in signals)


@pytest.fixture
def medformer_source(tmp_path):
    write_medformer(tmp_path, {1: 0}, (1, 256, 16))
    return Medformer(dataset="apava", recordings=tmp_path / "Feature", labels=tmp_path / "Label")


@pytest.mark.parametrize(("dtype", "window_count"), [("<f8", 10**5), ("<f8", 10**12), ("<f8", 10**30), ("|V0", 10**5)])
def test_medformer_open_rejects_oversized_shape(medformer_source, dtype, window_count):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": dtype, "fortran_order": False, "shape": (window_count, 256, 16)}
    )
    (medformer_source.recordings / "feature_01.npy").write_bytes(header.getvalue())
    with pytest.raises(DataError, match="expected a NumPy array of numbers"):
        medformer_source.open(None, "feature_01.npy", None)


def test_medformer_open_returns_signal_or_data_error_when_corrupt(medformer_source):
    path = medformer_source.recordings / "feature_01.npy"
    expected_signal = np.load(path)[0].T.astype(np.float32)
    content = path.read_bytes()
    header, data = content[:128], content[128:]

    def read_signal(npy_header):
        path.write_bytes(npy_header + data)
        return medformer_source.open(None, path.name, None).read().signal

    np.testing.assert_array_equal(read_signal(header), expected_signal)
    for signal in parse_corrupt_copies(header, read_signal, (header.index(b"<f8"), b"=")):
        assert len(signal) == 16


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (pickle.NONE + pickle.LONG_BINPUT + (1 << 26).to_bytes(4, "little"), "more than an array"),
        (pickle.NONE + (pickle.DUP + pickle.TUPLE2) * 60, "more than an array"),
        (pickle.BYTEARRAY8 + (1 << 40).to_bytes(8, "little"), "only 1 remain"),
    ],
)
def test_unpickle_vector_rejects_oversized_allocation(content, expected_message):
    with pytest.raises(DataError, match=expected_message):
        unpickle_vector(content + pickle.STOP, "x")
