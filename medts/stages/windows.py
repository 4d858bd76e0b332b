"""Resample and filter the signals, and extract their windows into one array per fold and split."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, groupby

from medts.datasets.examples import Examples, iter_classification_examples, iter_delineation_examples
from medts.datasets.parallel import map_in_threads
from medts.datasets.store import SignalStore
from medts.datasets.summaries import Cohort, WindowShape
from medts.datasets.window_store import WindowWriter
from medts.errors import DataError
from medts.layout import DatasetPaths, Workspace
from medts.schemas import LABELS, RECORDINGS, SPLITS, SPLITS_IN_ORDER, WAVES
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import CHUNK_VALUES, MILLIVOLTS, Stream
from medts.signals.waves import Wave
from medts.signals.windows import estimate_value_count

log = logging.getLogger(__name__)


def run(workspace: Workspace, name: str) -> None:
    """Rebuild the window store of the dataset `name` of `workspace`."""
    paths = workspace.dataset(name)
    cohort, recordings = Cohort.load(paths.cohort), RECORDINGS.read_arrow(paths.recordings)
    subject_by_record = dict(zip(recordings["record"].to_pylist(), recordings["subject"].to_pylist(), strict=True))
    split_rows = defaultdict(list)
    for split_row in SPLITS.read_arrow(paths.splits).to_pylist():
        split_rows[split_row["subject"]].append(split_row)
    shape = WindowShape(
        task=cohort.task,
        classes=cohort.classes,
        preprocessing=Preprocessing.load(paths.preprocessing_plan).model_copy(update={"channels": cohort.channels}),
        folds=max(map(len, split_rows.values())),
        calibrated=all(recordings["calibrated"].to_pylist()),
    )

    shutil.rmtree(paths.windows, ignore_errors=True)
    layout = shape.channels, shape.preprocessing.window_samples, shape.task == "delineation"
    with ExitStack() as stack:
        writers = {
            (fold, split): stack.enter_context(WindowWriter(paths.window_files(split, fold), *layout))
            for fold in range(shape.folds)
            for split in SPLITS_IN_ORDER
        }
        for record, batch in _iter_examples(paths, shape, recordings.to_pylist()):
            for split_row in split_rows[subject_by_record[record]]:
                selected_batch = batch if split_row["split"] == "train" else batch.select_rows(batch.labelled)
                writers[split_row["fold"], split_row["split"]].append(
                    selected_batch, record, split_row["subject"], split_row["labelled_from"]
                )
    for (fold, split), writer in writers.items():
        if not writer.signals.row_count:
            raise DataError(
                f"{name}: the {split} split of fold {fold} has no window. Shorten preprocessing.window_samples."
            )
    shape.save(paths.shape)
    counts = (writers[0, split].signals.row_count for split in SPLITS_IN_ORDER)
    log.info("%s: %d / %d / %d windows for training / validation / test", name, *counts)


def _iter_examples(paths: DatasetPaths, shape: WindowShape, rows: list[dict]) -> Iterator[tuple[str, Examples]]:
    """Yield (record, batch) for the recordings in `rows`, in store order. Threads prefetch short recordings."""
    store, preprocessing = SignalStore(paths.signals), shape.preprocessing
    label_columns = LABELS.read_arrow(paths.labels).select(["record", "label"]).to_pydict()
    labels = dict(zip(label_columns["record"], label_columns["label"], strict=True))
    waves = defaultdict(list)
    for record, *wave in zip(*WAVES.read_arrow(paths.waves).to_pydict().values(), strict=True):
        waves[record].append(Wave(*wave))
    with_gaps = {row["record"] for row in rows if row["missing_share"]}

    def extract_examples(streams: dict[str, Stream]) -> Iterator[tuple[str, Examples]]:
        if shape.task == "classification":
            targets = {record: shape.classes.index(labels[record]) for record in streams}
            yield from iter_classification_examples(streams, preprocessing, targets, with_gaps)
        else:
            for record, stream in streams.items():
                yield from (
                    (record, batch) for batch in iter_delineation_examples(stream, preprocessing, waves[record])
                )

    def prefetch_examples(group: list[dict]) -> Iterable[tuple[str, Examples]]:
        streams = {
            row["record"]: store.open_stream(row["record"], row["samples"], row["rate_hz"], row["channels"], MILLIVOLTS)
            for row in group
        }
        is_small = sum(estimate_value_count(stream, preprocessing) for stream in streams.values()) <= 2 * CHUNK_VALUES
        return (
            list(extract_examples(streams))
            if is_small and preprocessing.align != "beats"
            else extract_examples(streams)
        )

    groups = (list(group) for _, group in groupby(rows, lambda row: store.get_row_group(row["record"])))
    return chain.from_iterable(map_in_threads(prefetch_examples, groups))
