import zipfile
from collections import Counter, defaultdict

import polars as pl
import pytest

from medts.datasets.public.ptbxl import DATABASE_FILE, STATEMENTS_FILE, PtbXl
from medts.datasets.source import OUTSIDE_COHORT
from medts.transfer.archives import open_archive
from tests.public.layouts import write_physionet
from tests.public.steps import build_cohort, get_included_entries, read_windows


@pytest.mark.slow
def test_ptbxl_catalogue_of_full_table_matches_benchmark_cohort(real_data, fetch_raw, read_expected_cohort, tmp_path):
    with zipfile.ZipFile(real_data / "medformer-cohorts.zip") as file:
        table = file.read("ptbxl_database_1.0.3_rebuilt.csv")
    statements = open_archive(real_data / "ptbxl.zip").select_subtree(STATEMENTS_FILE).read_member(STATEMENTS_FILE)
    write_physionet(tmp_path / "ptbxl", {DATABASE_FILE: table, STATEMENTS_FILE: statements})
    raw_directory, expected = (
        fetch_raw(PtbXl(), tmp_path),
        read_expected_cohort("ptbxl").with_columns(pl.col("patient_id").cast(pl.String)),
    )

    assert len(expected) == 17_596
    assert (
        build_cohort(PtbXl(benchmark_cohort=True), raw_directory)
        == expected.select("patient_id", "label", "split").rows()
    )
    catalogue, records_by_subject = PtbXl(benchmark_cohort=True).catalogue(raw_directory), defaultdict(list)
    for entry in get_included_entries(catalogue):
        records_by_subject[entry.subject].append(entry.record)
    assert [" ".join(record_ids) for record_ids in records_by_subject.values()] == expected["ecg_ids"].to_list()
    assert (len(catalogue.entries), catalogue.partial) == (21_799, None)
    assert {issue.check for issue in catalogue.findings} == {OUTSIDE_COHORT}


@pytest.mark.slow
def test_ptbxl_subset_is_reported_as_partial_and_yields_windows(real_data, fetch_raw):
    raw_directory = fetch_raw(PtbXl(), real_data)
    catalogue = PtbXl().catalogue(raw_directory)
    assert catalogue.partial == "488 of 21,799 records"
    assert Counter(split for *_, split in build_cohort(PtbXl(benchmark_cohort=True), raw_directory)) == {
        "train": 265,
        "validation": 89,
        "test": 90,
    }
    assert read_windows(PtbXl(), raw_directory, get_included_entries(catalogue)[0]).shape == (10, 12, 250)


def test_ptbxl_unlabelled_includes_every_record_for_delineation(real_data, fetch_raw):
    source, raw_directory = PtbXl(unlabelled=True), fetch_raw(PtbXl(), real_data)
    entries = get_included_entries(source.catalogue(raw_directory))
    assert (source.about.task, len(entries), {entry.label for entry in entries}) == ("delineation", 488, {None})
    assert read_windows(source, raw_directory, entries[0]).shape == (1, 12, 2500)
