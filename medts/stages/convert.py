"""Convert the valid signals to Parquet, in mV and at their original sampling rates."""

import shutil
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from medts.datasets.parallel import map_shards
from medts.datasets.source import Source
from medts.datasets.store import write_signals
from medts.datasets.table import load_source
from medts.errors import DataError
from medts.layout import DatasetPaths, Workspace
from medts.schemas import RECORDINGS
from medts.signals.recording import Stream


def run(workspace: Workspace, name: str) -> None:
    """Rebuild the signal store of the dataset `name` of `workspace`."""
    paths = workspace.dataset(name)
    source = load_source(paths.source_plan)
    shutil.rmtree(paths.signals, ignore_errors=True)
    paths.signals.mkdir(parents=True)
    map_shards(partial(_convert_shard, source, paths), RECORDINGS.read_arrow(paths.recordings))


def _convert_shard(source: Source, paths: DatasetPaths, shard_index: int, recordings: pa.Table) -> None:
    def iter_streams() -> Iterator[tuple[str, Stream]]:
        for row in recordings.to_pylist():
            stream = source.open(paths.raw, row["path"], row["channels"])
            if (stream.samples, stream.rate_hz) != (row["samples"], row["rate_hz"]):
                raise DataError(f"{row['path']}: has changed since it was validated. Run `dvc repro` again.")
            yield row["record"], stream

    write_signals(iter_streams(), paths.signals / f"part{shard_index:05}.parquet")
