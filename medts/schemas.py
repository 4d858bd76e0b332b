"""The schemas of the Parquet tables that stages exchange. Each file's metadata has its table name and format number.

Polars is imported on first use: a process that has imported it cannot fork, and so starts its workers slowly.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from medts.errors import RESTORE_HINT, DataError

if TYPE_CHECKING:
    import polars as pl

TEXT = pa.large_string()

SPLITS_IN_ORDER = ("train", "validation", "test")
WAVE_CLASSES = ("background", "P", "QRS", "T")
ANNOTATED = "annotated"
"""The `wave` of a row that marks an interval in which every wave is labelled. Elsewhere, the target is unknown."""
UNKNOWN_TARGET = -1
"""The target of a sample or window that has no label."""


@dataclass(frozen=True)
class Table:
    name: str
    fields: dict[str, pa.DataType]
    format: int = 1
    """A later format only adds columns, at the end."""

    @cached_property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema(self.fields, {"medts.table": self.name, "medts.format": str(self.format)})

    @cached_property
    def columns(self) -> pl.Schema:
        import polars as pl

        return pl.Schema(self.arrow_schema)

    def frame(self, rows: object = None) -> pl.DataFrame:
        """Return a data frame with this schema from `rows`: a list of dicts, a dict of columns, or None for no rows."""
        import polars as pl

        return pl.DataFrame(rows, schema=self.columns)  # type: ignore[arg-type]

    def write(self, frame: pl.DataFrame, path: Path) -> None:
        """Write this table's columns of `frame` to `path`, with page checksums."""
        path.parent.mkdir(parents=True, exist_ok=True)
        table = frame.select(*self.fields).cast(self.columns).rechunk().to_arrow()
        table = pa.Table.from_arrays(table.columns, schema=self.arrow_schema)
        pq.write_table(table, path, compression="zstd", write_page_checksum=True)

    @contextmanager
    def opened(self, path: Path) -> Iterator[pq.ParquetFile]:
        """Open the file at `path` and validate its schema. Read errors inside the context are raised as `DataError`."""
        try:
            with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
                self._check(file.schema_arrow, path)
                yield file
        except (OSError, LookupError, ValueError, pa.ArrowException) as error:
            raise DataError(f"{path}: cannot be read ({error}). {RESTORE_HINT}") from None

    def read_arrow(self, path: Path) -> pa.Table:
        """Read and validate the file at `path` without importing Polars."""
        with self.opened(path) as file:
            # Reading list columns in one batch takes several times the time and memory.
            table = pa.Table.from_batches(file.iter_batches(1024), file.schema_arrow)
            if len(table) != file.metadata.num_rows:
                raise ValueError(f"it has {len(table):,} of its {file.metadata.num_rows:,} rows")
            table.validate(full=True)
            return table

    def read(self, path: Path) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(self.read_arrow(path))

    def _check(self, actual_schema: pa.Schema, path: Path) -> None:
        """Raise `DataError` unless `actual_schema`, read from `path`, is this table's in this or an earlier format."""
        metadata = actual_schema.metadata or {}
        if metadata.get(b"medts.table") != self.name.encode():
            raise DataError(f"{path}: expected a medts {self.name} table. {RESTORE_HINT}")
        actual_format = int(metadata[b"medts.format"])
        if actual_format > self.format:
            raise DataError(f"{path}: has format {actual_format}, and this medts reads {self.format}. Upgrade it.")
        expected_fields = list(self.arrow_schema)
        if actual_format < self.format:
            expected_fields = expected_fields[: len(actual_schema)]
        if list(actual_schema) != expected_fields:
            raise DataError(f"{path}: its columns are not those of a {self.name} table. {RESTORE_HINT}")


RECORDINGS = Table(
    "recordings",  # one row per usable recording, and no labels
    {
        "record": TEXT,
        "subject": TEXT,
        "path": TEXT,  # the recording's location in its source
        "channels": pa.large_list(TEXT),  # the channels to convert
        "rate_hz": pa.float64(),
        "samples": pa.int64(),
        "calibrated": pa.bool_(),  # true if every channel is in mV
        "missing_share": pa.float64(),
    },
)

SIGNALS = Table(
    "signals",  # a recording is one or more consecutive rows of bounded size; a subject's rows are together
    {
        "record": TEXT,
        "start": pa.int64(),  # in samples
        "signal": pa.large_list(
            pa.float32()
        ),  # [channels, time], row-major, NaN where invalid; empty if `counts` is used
        "counts": pa.large_binary(),  # the same layout, as the recorder's int16 little-endian samples
        "scales": pa.large_list(pa.float64()),  # [channels, 4], to convert `counts` to the signal: see `digital.Scale`
    },
    format=2,
)

LABELS = Table(
    "labels",  # one row per usable recording, in the source's order
    {
        "record": TEXT,
        "subject": TEXT,
        "label": TEXT,  # the class; null in delineation
        "labelled": pa.bool_(),  # it has a class or annotated waves
        "published_split": TEXT,
        "published_labelled_from": pa.float64(),
    },
)

WAVES = Table(
    "waves",  # one row per wave or annotated interval; each covers [onset, offset)
    {
        "record": TEXT,
        "channel": TEXT,  # null: every channel
        "wave": TEXT,  # P, QRS, T or ANNOTATED
        "onset_s": pa.float64(),  # each time is null if it was not annotated
        "peak_s": pa.float64(),
        "offset_s": pa.float64(),
    },
)

FINDINGS = Table(
    "findings",  # one row per validation issue
    {
        "record": TEXT,  # null for an issue without a recording, such as a sheet's row that has no file
        "subject": TEXT,
        "check": TEXT,
        "action": TEXT,  # excluded (the recording), or noted (it is still used)
        "detail": TEXT,
    },
)

SPLITS = Table(
    "splits",  # one row per fold and subject; a split without cross-validation has only fold 0
    {
        "fold": pa.int32(),
        "subject": TEXT,
        "label": TEXT,
        "split": TEXT,
        "labelled_from": pa.float64(),  # labelled in experiments whose `labelled` fraction is >= this; null: never
    },
)

WINDOWS = Table(
    "windows",  # row i describes window i of the arrays beside the file
    {
        "record": TEXT,
        "subject": TEXT,
        "channel": TEXT,  # the lead in delineation; null in classification
        "start_s": pa.float64(),
        "labelled_from": pa.float64(),
    },
)

HISTORY = Table(
    "history",  # one row per run and epoch
    {
        "seed": pa.int64(),
        "fold": pa.int32(),
        "epoch": pa.int32(),
        "step": pa.int64(),
        "loss": pa.float64(),
        "validation_score": pa.float64(),  # macro-F1 or miou_per_sample, as a fraction; null if not validated
    },
)

PREDICTIONS = Table(
    "predictions",  # one row per run and labelled validation or test window
    {
        "seed": pa.int64(),
        "fold": pa.int32(),
        "split": TEXT,
        "window": pa.int64(),  # the row in that fold's and split's windows
        "record": TEXT,
        "subject": TEXT,
        "channel": TEXT,
        "start_s": pa.float64(),
        "label": pa.int32(),  # classification: the true class, and the uncalibrated logits
        "logits": pa.large_list(pa.float32()),
        "target": pa.large_list(pa.int8()),  # delineation: the true (or UNKNOWN) and the predicted class of each sample
        "predicted": pa.large_list(pa.int8()),
    },
)

FEATURES = Table(
    "features",  # the input of a classifier's head, for a sample of windows; empty if the model has no `features`
    {"split": TEXT, "subject": TEXT, "label": pa.int32(), "features": pa.large_list(pa.float32())},
)

SUBJECTS = Table(
    "subjects",  # one row per subject, for the published run's fold
    {
        "subject": TEXT,
        "role": TEXT,
        "windows": pa.int64(),  # the number of windows used in that role
        "reason": TEXT,  # why the subject was excluded
        "cases": TEXT,  # of a validation subject: a hash of its recordings and labels
        "tally": pa.large_list(pa.float64()),  # of a validation subject: sufficient statistics of the primary metric
    },
)
