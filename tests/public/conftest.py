import zipfile

import polars as pl
import pytest

from tests.transfer.mock_server import drive_server, server  # noqa: F401


@pytest.fixture(scope="session")
def fetch_raw(tmp_path_factory):
    """A function that fetches a source into a new directory and returns it, cached by source and mirror."""
    raw_directories = {}

    def fetch_source(source, mirror):
        if (source, mirror) not in raw_directories:
            raw_directory = tmp_path_factory.mktemp("raw")
            source.fetch(raw_directory, mirror, tmp_path_factory.mktemp("scratch"))
            raw_directories[source, mirror] = raw_directory
        return raw_directories[source, mirror]

    return fetch_source


@pytest.fixture(scope="session")
def read_expected_cohort(real_data):
    """A function that reads the Medformer benchmark's subject table for a dataset name."""

    def read_cohort(name):
        with zipfile.ZipFile(real_data / "medformer-cohorts.zip") as file:
            table = pl.read_csv(file.read(f"{name}_subjects.csv"))
        return table.with_columns(pl.col("split").replace("val", "validation"))

    return read_cohort
