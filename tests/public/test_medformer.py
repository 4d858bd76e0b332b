import io
import zipfile

import numpy as np
import pytest

from medts.datasets.public.medformer import Medformer
from medts.errors import DataError
from tests.public.layouts import write_medformer
from tests.public.steps import build_cohort, get_included_entries, read_windows


def make_source(directory, dataset):
    return Medformer(dataset=dataset, recordings=directory / "Feature", labels=directory / "Label/label.npy")


def test_medformer_apava_sample_matches_benchmark_cohort_and_windows(real_data, fetch_raw, read_expected_cohort):
    sample_path = real_data / "apava-medformer-sample.zip"
    source = Medformer(dataset="apava", recordings=sample_path, labels=sample_path)
    raw_directory = fetch_raw(source, None)
    expected = read_expected_cohort("apava").select("subject_id", "label", "split").rows()
    assert build_cohort(source, raw_directory) == [(str(subject), label, split) for subject, label, split in expected]
    catalogue = source.catalogue(raw_directory)
    assert catalogue.partial == "339 of 5,967 windows"
    with zipfile.ZipFile(sample_path) as file:
        stored_windows = np.load(io.BytesIO(file.read("APAVA/Feature/feature_01.npy")))
    np.testing.assert_array_equal(
        read_windows(source, raw_directory, catalogue.entries[0]), stored_windows.swapaxes(1, 2).astype("f4")
    )


@pytest.mark.parametrize(
    ("dataset", "shape"), [("adftd", (3, 256, 19)), ("ptb", (7, 300, 15)), ("ptbxl", (20, 250, 12))]
)
def test_medformer_preserves_windows_and_splits_in_numeric_id_order(fetch_raw, tmp_path, dataset, shape):
    features = write_medformer(tmp_path, dict.fromkeys([100, 9, 10, 11, 12], 1), shape)
    source = make_source(tmp_path, dataset)
    raw_directory = fetch_raw(source, None)
    windows = read_windows(source, raw_directory, source.catalogue(raw_directory).entries[0])
    np.testing.assert_array_equal(windows, features[9].swapaxes(1, 2).astype("f4"))
    actual_cohort = build_cohort(source, raw_directory)
    assert (actual_cohort[0], actual_cohort[-1]) == (("9", 1, "train"), ("100", 1, "test"))


def test_medformer_catalogue_joins_labels_by_id(fetch_raw, tmp_path):
    write_medformer(tmp_path, {1: 0, 2: 1, 3: 2}, (1, 256, 19))
    (tmp_path / "Feature/feature_02.npy").rename(tmp_path / "Feature/feature_04.npy")
    source = Medformer(dataset="adftd", recordings=tmp_path, labels=tmp_path)
    catalogue = source.catalogue(fetch_raw(source, None))
    assert [(entry.subject, entry.label) for entry in get_included_entries(catalogue)] == [
        ("1", "healthy"),
        ("3", "Alzheimer's"),
    ]
    assert [(issue.subject, issue.action) for issue in catalogue.findings] == [("4", "excluded"), ("2", "noted")]


def test_medformer_fetch_index_changes_with_file_content(tmp_path):
    features = write_medformer(tmp_path, {1: 0}, (1, 256, 19))
    make_source(tmp_path, "adftd").fetch(tmp_path / "before", None, tmp_path)
    np.save(tmp_path / "Feature/feature_01.npy", -features[1])
    make_source(tmp_path, "adftd").fetch(tmp_path / "after", None, tmp_path)
    assert (tmp_path / "before/features.csv").read_text() != (tmp_path / "after/features.csv").read_text()


def test_medformer_rejects_wrong_dataset_and_pickled_arrays(fetch_raw, tmp_path):
    write_medformer(tmp_path, {1: 0, 2: 2}, (1, 256, 19))
    np.save(tmp_path / "Feature/feature_02.npy", np.array([{}]))
    source = make_source(tmp_path, "apava")
    raw_directory = fetch_raw(source, None)
    with pytest.raises(DataError, match="class from 0 to 1"):
        source.catalogue(raw_directory)
    with pytest.raises(DataError, match=r"\[windows, 256, 16\] of apava, got \[1, 256, 19\]"):
        source.open(raw_directory, "feature_01.npy", None)
    with pytest.raises(DataError, match="array of numbers"):
        source.open(raw_directory, "feature_02.npy", None)
