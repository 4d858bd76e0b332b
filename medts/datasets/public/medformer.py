"""The Medformer benchmark's processed datasets: `Feature/feature_<ID>.npy` and `Label/label.npy`."""

import csv
import hashlib
import io
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from tokenize import TokenError
from typing import Literal

import numpy as np

from medts.datasets.public import apava
from medts.datasets.public.adftd import Adftd
from medts.datasets.public.packed import describe_partial_dataset, make_uncalibrated_stream
from medts.datasets.public.ptb import Ptb
from medts.datasets.public.ptbxl import PtbXl
from medts.datasets.public.tables import read_table_rows
from medts.datasets.source import Catalogue, DatasetMetadata, Entry, Source, ValidationIssue
from medts.errors import DataError
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Stream
from medts.transfer.archives import open_archive, open_cached_archive

ORIGINAL_SOURCES: dict[str, Source] = {"apava": apava.Apava(), "adftd": Adftd(), "ptb": Ptb(), "ptbxl": PtbXl()}
WINDOW_COUNTS = {"apava": 5_967, "adftd": 69_752, "ptb": 64_356, "ptbxl": 191_400}
INDEX_FILE = "features.csv"
LABELS_FILE = "label.npy"

_FEATURE_FILENAME = re.compile(r"feature_(\d+)\.npy")
_INDEX_COLUMNS = ("id", "path", "sha256", "windows")


class Medformer(Source):
    """Each subject's windows are concatenated into one record, from which the protocol extracts the same windows."""

    local = True

    name: str = "medformer"
    dataset: Literal["apava", "adftd", "ptb", "ptbxl"]
    """The benchmark dataset. It determines the classes, the channels and the split."""
    recordings: Path
    """The `Feature` directory, or a directory or zip that contains it."""
    labels: Path
    """`label.npy`, or a directory or zip that contains it."""

    @property
    def about(self) -> DatasetMetadata:
        original = ORIGINAL_SOURCES[self.dataset].about
        return original.model_copy(update={"title": f"{original.title}, as processed by Medformer"})

    @property
    def protocol(self) -> Preprocessing:
        return ORIGINAL_SOURCES[self.dataset].protocol.model_copy(update={"step_samples": None, "align": "start"})

    def fetch(self, raw: Path, mirror: Path | None, scratch: Path) -> None:
        """Write an index of the feature files and their hashes into `raw`. `mirror` and `scratch` are unused."""
        archive = open_archive(self.recordings)
        rows = []
        for name in archive.member_names:
            if match := _FEATURE_FILENAME.fullmatch(Path(name).name):
                content = archive.read_member(name)
                digest = hashlib.sha256(content).hexdigest()
                rows.append((int(match[1]), name, digest, self._count_windows(content)))
        if not rows:
            raise DataError(f"{self.recordings}: expected files such as feature_01.npy, found none.")
        rows.sort()
        for (subject, path, *_), (next_subject, next_path, *_) in pairwise(rows):
            if subject == next_subject:
                raise DataError(
                    f"{self.recordings}: expected one file for each ID, found {path} and {next_path}. "
                    "Set `recordings` to the directory of one dataset."
                )
        raw.mkdir(parents=True, exist_ok=True)
        with (raw / INDEX_FILE).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([_INDEX_COLUMNS, *rows])

    def catalogue(self, raw: Path) -> Catalogue:
        """Join the index in `raw` with the labels by ID.

        The benchmark joins by position, so a missing file shifts its labels.
        """
        index_rows = read_table_rows((raw / INDEX_FILE).read_bytes(), INDEX_FILE, _INDEX_COLUMNS)
        labels = self._read_labels()
        path_by_subject = {int(row["id"]): row["path"] for row in index_rows}
        window_count = sum(int(row["windows"]) for row in index_rows)
        entries, issues = [], []
        for subject, path in path_by_subject.items():
            split = apava.get_published_split(subject) if self.dataset == "apava" else None
            entries.append(Entry(str(subject), str(subject), path, labels.get(subject), split))
            if subject not in labels:
                reason = f"{LABELS_FILE} has no row for {path}"
                issues.append(ValidationIssue("label", reason, str(subject), subject=str(subject)))
        issues += [
            ValidationIssue(
                "label", f"ID {subject} in {LABELS_FILE} has no feature file", action="noted", subject=str(subject)
            )
            for subject in sorted(labels.keys() - path_by_subject.keys())
        ]
        return Catalogue(
            entries, issues, describe_partial_dataset(window_count, WINDOW_COUNTS[self.dataset], "windows")
        )

    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        windows = self._parse_windows(open_cached_archive(self.recordings).read_member(path), path)
        signal = windows.reshape(-1, windows.shape[2]).T
        return make_uncalibrated_stream(signal, self.protocol.rate_hz, self.protocol.channels or (), channels, path)

    def _parse_windows(self, content: bytes, source_name: object) -> np.ndarray:
        windows = _parse_array(content, source_name)
        sample_count, channel_count = self.protocol.window_samples, len(self.protocol.channels or ())
        if windows.shape[1:] != (sample_count, channel_count):
            raise DataError(
                f"{source_name}: expected the shape [windows, {sample_count}, {channel_count}] of {self.dataset}, "
                f"got {list(windows.shape)}. Check the key `dataset`."
            )
        return windows

    def _count_windows(self, content: bytes) -> int:
        """Return the number of windows in `content`, or 0 if it is invalid; `open` reports the error later."""
        try:
            return len(self._parse_windows(content, None))
        except DataError:
            return 0

    def _read_labels(self) -> dict[int, str]:
        if self.labels.suffix == ".npy" and self.labels.is_file():
            content = self.labels.read_bytes()
        else:
            content = open_archive(self.labels).select_subtree(LABELS_FILE).read_member(LABELS_FILE)
        rows = _parse_array(content, self.labels)
        classes = self.about.classes
        if rows.shape[1:] != (2,) or not np.isin(rows[:, 0], range(len(classes))).all() or (rows[:, 1] % 1).any():
            raise DataError(
                f"{self.labels}: expected rows of a class from 0 to {len(classes) - 1} and an integer ID, "
                f"got other values in an array of shape {list(rows.shape)}. Check the key `dataset`."
            )
        labels: dict[int, str] = {}
        for class_index, subject in rows.astype(int).tolist():
            if labels.setdefault(subject, classes[class_index]) != classes[class_index]:
                raise DataError(f"{self.labels}: expected one class for ID {subject}, found two.")
        return labels


def _parse_array(content: bytes, source_name: object) -> np.ndarray:
    """Parse the NPY `content` as float64. A shape larger than the data fails before any memory is written."""
    try:
        return np.lib.format.read_array(io.BytesIO(content)).astype(np.float64, casting="same_kind", copy=False)
    except (ValueError, TypeError, OverflowError, SyntaxError, MemoryError, TokenError) as error:
        raise DataError(f"{source_name}: expected a NumPy array of numbers ({error}).") from None
