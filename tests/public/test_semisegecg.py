import pickle
import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from medts.datasets.public.ludb import Ludb
from medts.datasets.public.pickled_arrays import unpickle_vector
from medts.datasets.public.semisegecg import SemiSegEcg
from medts.errors import DataError
from medts.signals.waves import rasterise_waves
from tests.public.layouts import SEMISEGECG_RATES_HZ, generate_ecg_lead, write_semisegecg
from tests.public.steps import get_included_entries, read_windows


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    return write_semisegecg(tmp_path_factory.mktemp("mirror") / "semisegecg").parent


@pytest.fixture
def dataset_copy(mirror, tmp_path):
    """A modifiable copy of the dataset, in the mirror `tmp_path`."""
    return shutil.copytree(mirror / "semisegecg", tmp_path / "semisegecg")


@pytest.mark.parametrize(
    ("subset", "subject", "lead"),
    [
        ("ludb", "ludb/7", "aVF"),
        ("qtdb", "qtdb/sel7", "ECG"),
        ("isp", "isp/15", "ECG"),
        ("zhejiang", "zhejiang/7", "aVF"),
    ],
)
def test_semisegecg_preserves_signals_labels_and_splits(mirror, fetch_raw, subset, subject, lead):
    source = SemiSegEcg(subset=subset, benchmark_cohort=True)
    raw_directory = fetch_raw(source, mirror)
    catalogue = source.catalogue(raw_directory)
    assert Counter(
        (entry.published_split, entry.published_labelled_from) for entry in get_included_entries(catalogue)
    ) == {
        **{("train", fraction): 2 for fraction in (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)},
        ("validation", None): 2,
        ("test", None): 2,
    }
    assert len(catalogue.findings) == (1 if subset == "isp" else 0)
    assert all("no subject for 14 leads" in issue.detail for issue in catalogue.findings)

    entry, rate_hz = catalogue.entries[1], SEMISEGECG_RATES_HZ[subset]
    stream = source.open(raw_directory, entry.path, None)
    signal, classes = generate_ecg_lead(rate_hz, subject=7, lead=1)
    assert (entry.subject, stream.channels, stream.rate_hz) == (subject, (lead,), rate_hz)
    np.testing.assert_array_equal(stream.read().signal[0], signal.astype("f4"))
    waves = source.annotations(raw_directory, entry, stream).waves
    np.testing.assert_array_equal(rasterise_waves(waves, np.arange(stream.samples) / rate_hz), classes)
    assert read_windows(source, raw_directory, entry).shape == (1, 1, 2500)


def test_semisegecg_catalogue_excludes_leads_without_subject_outside_benchmark(mirror, fetch_raw):
    source = SemiSegEcg(subset="merged")
    entries = get_included_entries(source.catalogue(fetch_raw(source, mirror)))
    assert {entry.record.split("/")[0] for entry in entries} == {"ludb", "qtdb", "zhejiang", "ptbxl"}


def test_semisegecg_merged_prefixes_subjects_and_leaves_ptbxl_unlabelled(mirror, fetch_raw):
    source = SemiSegEcg(subset="merged", benchmark_cohort=True)
    raw_directory = fetch_raw(source, mirror)
    entries = get_included_entries(source.catalogue(raw_directory))
    assert Counter(entry.published_split for entry in entries) == {"train": 54, "validation": 8, "test": 8}
    assert len({entry.record for entry in entries}) == 70
    assert {"ludb/7", "zhejiang/7", "qtdb/sel7"} <= {entry.subject for entry in entries}
    unlabelled_entries = [
        entry
        for entry in entries
        if not source.annotations(raw_directory, entry, source.open(raw_directory, entry.path, None)).waves
    ]
    assert len(unlabelled_entries) == 14
    assert {
        (entry.record[:5], entry.published_split, entry.published_labelled_from) for entry in unlabelled_entries
    } == {("ptbxl", "train", None)}


def test_semisegecg_published_index_matches_ludb_splits(real_data, fetch_raw, tmp_path):
    with zipfile.ZipFile(real_data / "semisegecg-ludb-index.zip") as file:
        file.extractall(tmp_path / "semisegecg")
    catalogue = SemiSegEcg().catalogue(fetch_raw(SemiSegEcg(), tmp_path))
    index_assignments = {
        (entry.subject, entry.published_split, entry.published_labelled_from) for entry in catalogue.entries
    }
    entries = Ludb().catalogue(fetch_raw(Ludb(), real_data)).entries
    assert index_assignments == {
        (f"ludb/{entry.subject}", entry.published_split, entry.published_labelled_from) for entry in entries
    }
    assert catalogue.partial is None


def test_semisegecg_catalogue_excludes_missing_files_and_split_leakage(dataset_copy, fetch_raw):
    (dataset_copy / "ludb/ecg/2_lead_I.pkl").unlink()
    (dataset_copy / "ludb/label/3_lead_I.pkl").unlink()
    for kind in ("ecg", "label"):
        shutil.copy(dataset_copy / f"ludb/{kind}/7_lead_I.pkl", dataset_copy / f"ludb/{kind}/7_lead_V1.pkl")
    with (dataset_copy / "index/ludb/LUDB_train_unlabeled.csv").open("a") as index:
        index.write("7_lead_V1.pkl,7_lead_V1.pkl,500,7\n")
    issues = SemiSegEcg(benchmark_cohort=True).catalogue(fetch_raw(SemiSegEcg(), dataset_copy.parent)).findings
    assert [(issue.record, issue.check) for issue in issues] == [
        ("ludb/2_lead_I", "unreadable"),
        ("ludb/3_lead_I", "unreadable"),
        ("ludb/7_lead_V1", "subject"),
    ]


@pytest.mark.parametrize("classes", [np.zeros(4999), np.full(5000, 4), np.full(5000, 0.5)])
def test_semisegecg_annotations_reject_wrong_length_or_class(dataset_copy, fetch_raw, classes):
    (dataset_copy / "ludb/label/7_lead_I.pkl").write_bytes(pickle.dumps(classes))
    source, raw_directory = SemiSegEcg(), fetch_raw(SemiSegEcg(), dataset_copy.parent)
    entry = source.catalogue(raw_directory).entries[0]
    with pytest.raises(DataError, match="expected 5,000 classes from 0 to 3"):
        source.annotations(raw_directory, entry, source.open(raw_directory, entry.path, None))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("dtype", ["<f8", ">f4", "i1", "u2", "?"])
def test_unpickle_vector_round_trips_numeric_dtypes(protocol, dtype):
    vector = np.arange(6).astype(dtype)
    np.testing.assert_array_equal(unpickle_vector(pickle.dumps(vector, protocol), "x"), vector)


def test_unpickle_vector_accepts_numpy_1_pickle():
    content = pickle.dumps(np.arange(3), 3).replace(b"numpy._core", b"numpy.core")
    assert unpickle_vector(content, "x").tolist() == [0, 1, 2]


@pytest.mark.parametrize("value", [[1.0], np.array([None]), np.array(["a"]), np.zeros((2, 2)), np.zeros(0)])
def test_unpickle_vector_rejects_other_values(value):
    with pytest.raises(DataError, match=r"x\.pkl: expected a pickled 1-D"):
        unpickle_vector(pickle.dumps(value), "x.pkl")


def test_unpickle_vector_executes_no_code(tmp_path):
    class FileCreator:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(DataError, match=r"imports .*open"):
        unpickle_vector(pickle.dumps(FileCreator()), "x")
    assert not (tmp_path / "ran").exists()


def test_unpickle_vector_returns_numbers_or_data_error_when_corrupt():
    vector = np.arange(4.0)
    content = pickle.dumps(vector)
    np.testing.assert_array_equal(unpickle_vector(content, "x"), vector)
    accepted_count = 0

    @given(st.integers(0, len(content) - 1), st.integers(0, 7))
    @example(content.index(vector.tobytes()), 0)
    def check_bit_flip(byte_index, bit_index):
        nonlocal accepted_count
        corrupt_content = bytearray(content)
        corrupt_content[byte_index] ^= 1 << bit_index
        try:
            actual = unpickle_vector(bytes(corrupt_content), "x")
        except DataError:
            return
        assert actual.dtype.kind in "biuf"
        accepted_count += 1

    check_bit_flip()
    assert accepted_count > 0
