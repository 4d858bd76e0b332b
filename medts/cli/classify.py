"""`medts classify`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from medts.cli.batch import RecordingBatch
from medts.console import escape_unprintable
from medts.ownership import OutputFormat, require_owned


def classify(
    paths: Annotated[list[Path], Parameter(negative=())],
    /,
    *,
    model: str,
    out: Path,
    per_window: Annotated[bool, Parameter(negative=())] = False,
    rate_hz: float | None = None,
    rename_channels: dict[str, str] | None = None,
) -> None:
    """Predict each recording's class probabilities. Exits with 1 if any file could not be used.

    Parameters
    ----------
    paths
        Recordings, or directories of them.
    model
        A bundle directory, name@v1.2.0 or name#prod.
    out
        The CSV file to write.
    per_window
        Write a row for each window, instead of each recording's mean.
    rate_hz
        The sampling rate of signals saved as .npy, or as CSV with no time column.
    rename_channels
        Map a channel name in the files to the model's, as in --rename-channels.ECG1 II.
    """
    import numpy as np
    import polars as pl

    from medts.inference.model import load
    from medts.inference.montage import extract_model_windows
    from medts.inference.pooling import WindowPool
    from medts.inference.tables import write_csv

    require_owned([out], OutputFormat.PROBABILITY_TABLE.matches, "Set --out to a new CSV file.")
    classifier = load(model)
    classifier.require_task("classification")
    batch = RecordingBatch(paths)
    columns = ["file", "start_s" if per_window else "windows", "label", *(f"p_{name}" for name in classifier.classes)]
    pool = WindowPool(classifier)
    submissions_by_path = {}

    def submit_recording(path: Path) -> None:
        window_batches = extract_model_windows(classifier.manifest, path, rate_hz, rename_channels or {})
        submissions_by_path[path] = [(starts_s, pool.submit(windows)) for starts_s, windows in window_batches]

    def make_row(path: Path, start_or_count: float, probabilities: np.ndarray) -> tuple[str | float, ...]:
        label = classifier.classes[probabilities.argmax()]
        return escape_unprintable(str(path)), start_or_count, label, *probabilities.astype(float).round(7).tolist()

    batch.process_recordings(submit_recording)
    pool.flush()
    rows = []
    for path, submissions in submissions_by_path.items():
        starts_s = np.concatenate([starts_s for starts_s, _ in submissions])
        window_probabilities = np.concatenate([future.result() for _, future in submissions])
        if per_window:
            for start_s, probabilities in zip(starts_s.tolist(), window_probabilities, strict=True):
                rows.append(make_row(path, start_s, probabilities))
        else:
            rows.append(make_row(path, len(starts_s), window_probabilities.mean(0)))
    write_csv(pl.DataFrame(rows, columns, orient="row"), out)
    noun = "row" if len(rows) == 1 else "rows"
    print(escape_unprintable(f"Wrote {len(rows)} {noun} to {out}"))
    batch.raise_if_failed()
