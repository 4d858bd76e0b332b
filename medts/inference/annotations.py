"""Export a beat table as WFDB annotations, in the format of LUDB and QTDB."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import wfdb

from medts.inference.beats import extract_wave_table

PEAK_SYMBOLS = {"P": "p", "QRS": "N", "T": "t"}


def write_annotations(beats: pl.DataFrame, rate_hz: float, path: Path) -> None:
    """Write each complete wave in one lead's `beats` to `path` as `(`, a peak symbol and `)`.

    The beat table has no P or T peak, so their midpoint is written instead.
    """
    waves = extract_wave_table(beats).drop_nulls(["onset_s", "offset_s"])
    midpoint_s = pl.mean_horizontal("onset_s", "offset_s")
    times_s = waves.select("onset_s", pl.col("peak_s").fill_null(midpoint_s), "offset_s").to_numpy().ravel()
    symbols = [symbol for wave in waves["wave"] for symbol in ("(", PEAK_SYMBOLS[wave], ")")]
    sample_indices = np.round(times_s * rate_hz).astype(np.int64)
    with TemporaryDirectory() as directory:  # wfdb rejects a record name that contains a space or a dot.
        temporary_path = Path(directory, "record.medts")
        wfdb.write_annotations(temporary_path, wfdb.Annotation("record", "medts", sample_indices, symbols, fs=rate_hz))
        shutil.copyfile(temporary_path, path)
