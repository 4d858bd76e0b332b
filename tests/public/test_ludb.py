import zipfile

import numpy as np
import polars as pl
import pytest

from medts.datasets.public.ludb import Ludb
from medts.errors import ChannelError
from medts.schemas import ANNOTATED
from medts.signals.waves import rasterise_waves


@pytest.fixture(scope="module")
def raw_directory(fetch_raw, real_data):
    return fetch_raw(Ludb(), real_data)


@pytest.fixture(scope="module")
def entry_by_lead(raw_directory):
    """The entry of each included lead, keyed by its filename in the benchmark's index."""
    source, entries = Ludb(benchmark_cohort=True), {}
    stream = source.open(raw_directory, "data/1", None)  # every record has the same leads and rate
    for entry in source.catalogue(raw_directory).entries:
        annotations = source.annotations(raw_directory, entry, stream)
        annotated_leads = [wave.channel for wave in annotations.waves if wave.wave == ANNOTATED]
        assert sorted([*annotated_leads, *annotations.rejected]) == sorted(stream.channels)
        entries |= {f"{entry.record}_lead_{lead}.pkl".lower(): entry for lead in annotated_leads}
    return entries


def read_indexed_leads(real_data, index_name):
    with zipfile.ZipFile(real_data / "semisegecg-ludb-index.zip") as file:
        return {name.lower() for name in pl.read_csv(file.read(f"ludb/LUDB_{index_name}.csv"))["waveform"]}


@pytest.mark.parametrize(
    ("split", "index_name", "expected_count"),
    [("train", "train_unlabeled", 1427), ("validation", "valid", 468), ("test", "test", 474)],
)
@pytest.mark.slow
def test_ludb_splits_match_benchmark_index(real_data, entry_by_lead, split, index_name, expected_count):
    actual_leads = {name for name, entry in entry_by_lead.items() if entry.published_split == split}
    assert actual_leads == read_indexed_leads(real_data, index_name)
    assert len(actual_leads) == expected_count


@pytest.mark.parametrize("divisor", [2, 4, 8, 16])
@pytest.mark.slow
def test_ludb_label_fractions_match_benchmark_index(real_data, entry_by_lead, divisor):
    actual_leads = {
        name for name, entry in entry_by_lead.items() if (entry.published_labelled_from or 2) <= 1 / divisor
    }
    assert actual_leads == read_indexed_leads(real_data, f"train_labeled_1over{divisor}")


def test_ludb_annotations_match_benchmark_samples_per_class(raw_directory):
    catalogue = Ludb().catalogue(raw_directory)
    entry = catalogue.entries[100]
    stream = Ludb().open(raw_directory, entry.path, ["I"])
    classes = rasterise_waves(
        Ludb().annotations(raw_directory, entry, stream).waves, np.arange(stream.samples) / stream.rate_hz
    )
    assert (entry.record, catalogue.partial) == ("101", None)
    assert np.bincount(classes.clip(0)).tolist() == [3545, 0, 549, 906]


def test_ludb_open_error_names_record_without_temporary_directory(raw_directory):
    with pytest.raises(ChannelError, match=r"^1\.hea: missing channel Cz"):
        Ludb().open(raw_directory, "data/1", ["Cz"])
