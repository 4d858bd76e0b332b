"""Write windows to `.npy` files incrementally, so that training can memory-map arrays of any size."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from medts.datasets.examples import Examples
from medts.layout import WindowFiles
from medts.schemas import WINDOWS


class _GrowingArray:
    """A `.npy` file to which rows of shape `row_shape` are appended."""

    def __init__(self, path: Path, dtype: DTypeLike, row_shape: tuple[int, ...]) -> None:
        self.dtype, self.row_shape, self.row_count = np.dtype(dtype), row_shape, 0
        self.file = path.open("wb")
        self._write_header()

    def append(self, rows: NDArray[Any]) -> None:
        self.file.write(np.ascontiguousarray(rows, self.dtype).data)
        self.row_count += len(rows)

    def close(self) -> None:
        with self.file:
            self.file.seek(0)
            self._write_header()  # NumPy pads a header so that the first axis can grow in place

    def _write_header(self) -> None:
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": (self.row_count, *self.row_shape)}
        np.lib.format.write_array_header_1_0(self.file, header)


class WindowWriter:
    """Writes the signals, targets and index of one fold and split."""

    def __init__(self, files: WindowFiles, channel_count: int, sample_count: int, target_per_sample: bool) -> None:
        files.index.parent.mkdir(parents=True, exist_ok=True)
        self.files = files
        self.signals = _GrowingArray(files.signals, np.float32, (channel_count, sample_count))
        if target_per_sample:
            self.targets = _GrowingArray(files.targets, np.int8, (sample_count,))
        else:
            self.targets = _GrowingArray(files.targets, np.int16, ())
        self._batches: list[tuple[str, str, str | None, float | None]] = []
        self._starts_s: list[NDArray[np.float64]] = []
        self._labelled: list[NDArray[np.bool_]] = []

    def append(self, batch: Examples, record: str, subject: str, labelled_from: float | None) -> None:
        """Append a `batch` of `record` and `subject`, whose labels are used from the label fraction `labelled_from`."""
        self.signals.append(batch.signals)
        self.targets.append(batch.targets)
        self._batches.append((record, subject, batch.channel, labelled_from))
        self._starts_s.append(batch.start_s)
        self._labelled.append(batch.labelled)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        self.signals.close()
        self.targets.close()
        if self._batches and not exception_type:
            self._write_index()

    def _write_index(self) -> None:
        import polars as pl

        columns = {name: WINDOWS.columns[name] for name in ("record", "subject", "channel", "labelled_from")}
        batches = pl.DataFrame(self._batches, columns, orient="row")
        window_counts = [len(starts_s) for starts_s in self._starts_s]
        index = batches[np.repeat(np.arange(len(batches)), window_counts)].with_columns(
            start_s=np.concatenate(self._starts_s),
            labelled_from=pl.when(pl.Series(np.concatenate(self._labelled))).then("labelled_from"),
        )
        WINDOWS.write(index, self.files.index)
