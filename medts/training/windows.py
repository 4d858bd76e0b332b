"""A set of windows that can be backed by memory-mapped files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from medts.errors import translate_read_errors


def _open_memmap(path: Path) -> NDArray[Any]:
    with translate_read_errors(path, ValueError, EOFError):
        return np.load(path, mmap_mode="r")


@dataclass(frozen=True)
class Windows:
    """The windows at the indices `rows` of `signals` [n, channels, time] and of `targets` [n] or [n, time].

    In an unlabelled set `targets` is None, so labels cannot leak into training.
    """

    signals: NDArray[np.float32]
    targets: NDArray[Any] | None
    rows: NDArray[np.intp]

    @classmethod
    def open_files(cls, signals_path: Path, targets_path: Path) -> Self:
        """Memory-map the `.npy` files at `signals_path` and `targets_path`, and select all rows."""
        signals = _open_memmap(signals_path)
        return cls(signals, _open_memmap(targets_path), rows=np.arange(len(signals)))

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, indices: NDArray[np.intp]) -> Self:
        """Return the windows at `indices` of this set, without copying the arrays."""
        return replace(self, rows=self.rows[indices])

    def read_signals(self, start: int, stop: int) -> NDArray[np.float32]:
        """Return the signals of windows `start` to `stop`, exclusive; as a view if their rows are consecutive."""
        rows = self.rows[start:stop]
        if (np.diff(rows) == 1).all():
            return self.signals[rows[0] : rows[-1] + 1]
        return self.signals[rows]

    @property
    def labels(self) -> NDArray[Any]:
        """The targets of the selected rows."""
        assert self.targets is not None
        return self.targets[self.rows]
