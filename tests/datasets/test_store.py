from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from medts.datasets import store
from medts.errors import RESTORE_HINT, DataError
from medts.schemas import SIGNALS, SPLITS
from medts.signals import recording
from medts.signals.digital import DigitalLoader, Scale
from medts.signals.recording import Recording, Stream


@pytest.fixture
def stored_signals(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "CHUNK_VALUES", 600)
    monkeypatch.setattr(store, "GROUP_VALUES", 300)
    random = np.random.default_rng(0)
    signals = {
        name: random.standard_normal((3, samples)).astype(np.float32)
        for name, samples in {"a": 30, "b": 1001, "c": 5}.items()
    }
    signals["b"][1, 400:410] = np.nan
    streams = [(name, Recording(signal, 250, tuple("xyz"), ("mV",) * 3).stream()) for name, signal in signals.items()]
    store.write_signals(streams, tmp_path / "part.parquet")
    return signals


def load_signal(directory, record, samples, start, stop):
    return store.SignalStore(directory).open_stream(record, samples, 250, tuple("xyz"), "mV").load(start, stop)


def test_signal_store_reads_any_range_from_rows_of_bounded_size(stored_signals, tmp_path):
    assert pl.read_parquet(tmp_path / "part.parquet")["signal"].list.len().max() == 600
    for name, start, stop in [
        ("a", 0, 30),
        ("b", 0, 1001),
        ("b", 199, 401),
        ("b", 200, 400),
        ("b", 1000, 1001),
        ("c", 2, 2),
    ]:
        np.testing.assert_array_equal(
            load_signal(tmp_path, name, stored_signals[name].shape[1], start, stop), stored_signals[name][:, start:stop]
        )


def test_signal_store_rejects_a_flipped_bit(stored_signals, tmp_path):
    content = bytearray((tmp_path / "part.parquet").read_bytes())
    content[content.index(stored_signals["b"][0, 500].tobytes())] ^= 1
    (tmp_path / "part.parquet").write_bytes(content)
    with pytest.raises(DataError, match=r"part\.parquet: cannot be read"):
        load_signal(tmp_path, "b", 1001, 0, 1001)


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_write_signals_round_trips_counts_exactly(tmp_path, dtype):
    counts = np.tile(np.arange(-32768, 32768, dtype=dtype), (3, 1))
    integer_scale, fractional_scale = Scale(1, -1024, 200, invalid=-32768), Scale(0.1, 1 / 3, 7.7)
    streams = {
        name: Stream(DigitalLoader(lambda a, b: counts[:, a:b], (scale,) * 3), 65536, 250, tuple("xyz"), ("mV",) * 3)
        for name, scale in {"integer": integer_scale, "fractional": fractional_scale}.items()
    }
    store.write_signals(streams.items(), tmp_path / "part.parquet")
    expected = {
        "integer": np.where(counts == -32768, np.nan, (counts - 1024.0) / 200),
        "fractional": (counts * 0.1 + 1 / 3) / 7.7,
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(load_signal(tmp_path, name, 65536, 0, 65536), np.float32(values))
    if dtype == np.int16:
        assert (tmp_path / "part.parquet").stat().st_size < 1.01 * 2 * counts.nbytes


@pytest.mark.slow
def test_signal_store_returns_the_exact_signal_or_names_the_corrupt_file(tmp_path):
    counts, path = np.arange(30, dtype=np.int16).reshape(3, 10), tmp_path / "part.parquet"
    stream = Stream(DigitalLoader(lambda a, b: counts[:, a:b], (Scale(),) * 3), 10, 250, tuple("xyz"), ("mV",) * 3)
    store.write_signals([("counts", stream), ("floats", stream.read().stream())], path)
    for name in ("counts", "floats"):
        np.testing.assert_array_equal(load_signal(tmp_path, name, 10, 0, 10), counts)
    valid_content = path.read_bytes()
    corrupt_contents = (
        valid_content[:offset] + bytes([valid_content[offset] ^ 1 << offset % 8]) + valid_content[offset + 1 :]
        for offset in range(len(valid_content))
    )
    for content in (*corrupt_contents, valid_content[:0], valid_content[:100], valid_content[:-1]):
        path.write_bytes(content)
        try:
            for name in ("counts", "floats"):
                np.testing.assert_array_equal(load_signal(tmp_path, name, 10, 0, 10), counts)
        except DataError as error:
            assert str(error).startswith(str(tmp_path))
            assert str(error).endswith((RESTORE_HINT, "Upgrade it."))


def test_table_read_rejects_another_table_or_a_newer_format(stored_signals, tmp_path):
    with pytest.raises(DataError, match="expected a medts splits table"):
        SPLITS.read(tmp_path / "part.parquet")
    with pytest.raises(DataError, match="has format 2"):
        replace(SIGNALS, format=1).read(tmp_path / "part.parquet")
