import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest

from medts.datasets.public.adftd import Adftd
from medts.datasets.public.apava import Apava
from medts.errors import DataError
from tests.public.layouts import write_adftd, write_apava, write_file
from tests.public.steps import build_cohort, get_included_entries, read_windows


def test_adftd_catalogue_matches_benchmark_cohort(real_data, fetch_raw, read_expected_cohort, tmp_path):
    with zipfile.ZipFile(real_data / "adftd-metadata.zip") as file:
        file.extractall(tmp_path / "adftd")
    dataset_directory = tmp_path / "adftd/ds004504"
    for line in (dataset_directory / "annex_files.tsv").read_text().splitlines()[1:]:
        write_file(dataset_directory / line.split("\t")[0], b"")
    raw_directory = fetch_raw(Adftd(), tmp_path)
    assert (
        build_cohort(Adftd(), raw_directory)
        == read_expected_cohort("adftd").select("participant_id", "label", "split").rows()
    )
    assert Adftd().catalogue(raw_directory).partial is None


def test_adftd_protocol_aligns_windows_to_midpoint(fetch_raw, tmp_path):
    signals = write_adftd(tmp_path / "adftd", "ACF", sample_count=2600)
    raw_directory = fetch_raw(Adftd(), tmp_path)
    catalogue = Adftd().catalogue(raw_directory)
    assert [entry.label for entry in catalogue.entries] == ["Alzheimer's", "healthy", "FTD"]
    assert catalogue.partial == "3 of 88 subjects"

    resampled = [np.interp(np.linspace(0, 2599, 1331), np.arange(2600), row) for row in signals["sub-002"] / 1000]
    expected = np.split(np.array(resampled)[:, 153 : 153 + 4 * 256], 4, axis=1)  # 1331 // 2 % 256 is 153
    np.testing.assert_allclose(read_windows(Adftd(), raw_directory, catalogue.entries[1]), expected, atol=1e-6)


def test_adftd_fetch_rejects_dataset_without_derivatives(fetch_raw, tmp_path):
    write_adftd(tmp_path / "adftd", "A")
    shutil.move(tmp_path / "adftd/derivatives/sub-001", tmp_path / "adftd")
    with pytest.raises(DataError, match="with its derivatives"):
        fetch_raw(Adftd(), tmp_path)


@pytest.mark.slow
def test_apava_catalogue_matches_benchmark_cohort_and_window_counts(fetch_raw, read_expected_cohort, tmp_path):
    expected = read_expected_cohort("apava")
    write_apava(tmp_path / "apava", expected["trials"])
    raw_directory = fetch_raw(Apava(), tmp_path)
    catalogue, window_counts = Apava().catalogue(raw_directory), Counter()
    for entry in catalogue.entries:
        window_counts[entry.subject] += len(read_windows(Apava(), raw_directory, entry))
    actual = [
        (int(subject), label, split, window_counts[subject])
        for subject, label, split in build_cohort(Apava(), raw_directory)
    ]
    assert actual == expected.select("subject_id", "label", "split", "windows").rows()
    assert catalogue.partial is None


def test_apava_protocol_extracts_overlapping_windows(fetch_raw, tmp_path):
    signals = write_apava(tmp_path / "apava/AD_Data", trial_counts=[2, 1])
    raw_directory = fetch_raw(Apava(), tmp_path)
    entries = Apava().catalogue(raw_directory).entries
    for entry, trial in zip(entries, [*signals[1], *signals[2]], strict=True):
        expected = [trial[:, start : start + 256] for start in range(0, 1025, 128)]
        np.testing.assert_array_equal(read_windows(Apava(), raw_directory, entry), expected)
    np.testing.assert_array_equal(
        Apava().open(raw_directory, entries[0].path, ["T7"]).read().signal, signals[1][0][[12]]
    )


def test_apava_catalogue_excludes_corrupt_file_by_name(fetch_raw, tmp_path):
    write_apava(tmp_path / "apava", trial_counts=[1, 1])
    path = tmp_path / "apava/preproctrials01.mat"
    path.write_bytes(path.read_bytes()[:1000])
    catalogue = Apava().catalogue(fetch_raw(Apava(), tmp_path))
    assert [entry.subject for entry in get_included_entries(catalogue)] == ["2"]
    assert "preproctrials01.mat" in catalogue.findings[0].detail
