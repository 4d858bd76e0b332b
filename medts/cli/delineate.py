"""`medts delineate`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from medts.cli.batch import RecordingBatch

Flag = Annotated[bool, Parameter(negative=())]


def delineate(
    paths: Annotated[list[Path], Parameter(negative=())],
    /,
    *,
    out: Path,
    model: str | None = None,
    channels: Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())] = None,
    rate_hz: float | None = None,
    annotations: Flag = False,
    picture: Flag = False,
    picture_from_s: float = 0,
) -> None:
    """Find each beat's P, QRS and T waves, and measure PR, QRS and QT. Exits with 1 if any file could not be used.

    Parameters
    ----------
    paths
        ECG recordings, or directories of them.
    out
        The output directory for each recording's NAME.beats.csv and NAME.summary.json.
    model
        A bundle directory, name@v1.2.0 or name#prod. Default: the delineator that ships with medts.
    channels
        The leads to use. Default: the model's training leads, if it lists any, or else
        every ECG channel that is not marked bad.
    rate_hz
        The sampling rate of signals saved as .npy, or as CSV with no time column.
    annotations
        Also write WFDB annotations.
    picture
        Also draw ten seconds on ECG paper, as NAME.svg.
    picture_from_s
        The start time of the --picture image, in seconds.
    """
    from medts.cli.beat_files import DelineationWriter

    batch = RecordingBatch(paths)
    writer = DelineationWriter(model, channels, rate_hz, annotations, picture_from_s if picture else None)
    with writer.start_jobs(batch.recordings, out) as get_report:
        batch.process_recordings(lambda path: print(get_report(path)))
    batch.raise_if_failed()
