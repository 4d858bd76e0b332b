"""APAVA: five-second EEG trials in Alzheimer's disease and healthy controls, from OSF."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

from medts.datasets.public import protocols
from medts.datasets.public.packed import (
    PackedSource,
    describe_partial_dataset,
    make_uncalibrated_stream,
    open_raw_archive,
)
from medts.datasets.source import Catalogue, DatasetMetadata, Entry, ValidationIssue
from medts.errors import DataError
from medts.signals.preprocessing import Preprocessing
from medts.signals.readers.matlab import check_structure
from medts.signals.recording import Stream
from medts.transfer.archives import Archive, open_archive
from medts.transfer.checksums import verify_sha256
from medts.transfer.download import RemoteFile, download_file

URL = "https://osf.io/download/xy8qa/"
ARCHIVE_NAME = "AD_Data.tar.gz"
SHA256 = "125b85ae83c5258a25cb46935069fe6c7aa3aea9482c54c3710a9c3ed17d0812"

TRIAL_COUNT = 663
CHANNELS = ("C3", "C4", "F3", "F4", "F7", "F8", "Fp1", "Fp2", "O1", "O2", "P3", "P4", "T3", "T4", "T5", "T6")
CLASSES = ("healthy", "Alzheimer's")
ALZHEIMER_SUBJECTS = (1, 3, 6, 8, 9, 11, 12, 13, 15, 17, 19, 21)
"""The files store no diagnosis; this is the benchmark's list."""
VALIDATION_SUBJECTS = (15, 16, 19, 20)
TEST_SUBJECTS = (1, 2, 17, 18)

_SUBJECT_FILENAME = re.compile(r"preproctrials(\d\d)\.mat")


class _Trial(NamedTuple):
    signal: np.ndarray  # [channels, time]
    rate_hz: float
    channel_names: list[str]


def get_published_split(subject_number: int) -> str:
    """Return the benchmark's split for `subject_number`."""
    if subject_number in TEST_SUBJECTS:
        return "test"
    return "validation" if subject_number in VALIDATION_SUBJECTS else "train"


class Apava(PackedSource):
    """Each subject has one FieldTrip file. Each trial is a record, with the path `<file>#<1-based trial number>`."""

    name: str = "apava"

    @property
    def about(self) -> DatasetMetadata:
        return DatasetMetadata(
            title="APAVA",
            task="classification",
            url="https://osf.io/jbysn/",
            licence="None stated",
            citation="Escudero et al., Analysis of electroencephalograms in Alzheimer's disease patients with "
            "multiscale entropy. Physiological Measurement 27(11), 2006. doi:10.1088/0967-3334/27/11/004",
            classes=CLASSES,
            benchmark="APAVA",
            oddities=("The test set is 4 people.", "Windows overlap by half, in the test set too."),
        )

    @property
    def protocol(self) -> Preprocessing:
        return protocols.make_medformer_protocol(CHANNELS, 256, 256, step_samples=128)

    def download_dataset(self, scratch_directory: Path) -> Path:
        return download_file(RemoteFile([URL], scratch_directory / ARCHIVE_NAME, SHA256))

    def select_members(self, archive: Archive) -> Iterator[tuple[str, bytes]]:
        if archive.path.is_dir() and ARCHIVE_NAME in archive.member_names:
            verify_sha256(archive.read_member(ARCHIVE_NAME), SHA256, archive.path / ARCHIVE_NAME)
            archive = open_archive(archive.path / ARCHIVE_NAME)
        member_by_filename = {
            Path(name).name: name for name in archive.member_names if _SUBJECT_FILENAME.fullmatch(Path(name).name)
        }
        if not member_by_filename:
            raise DataError(
                f"{archive.path}: expected preproctrials01.mat and the other files of {ARCHIVE_NAME}, found none."
            )
        return (
            (filename, archive.read_member(member_by_filename[filename])) for filename in sorted(member_by_filename)
        )

    def catalogue(self, raw: Path) -> Catalogue:
        archive = open_raw_archive(raw)
        entries, issues = [], []
        for filename in archive.member_names:
            subject = int(_SUBJECT_FILENAME.sub(r"\1", filename))
            try:
                trial_count = len(_read_trials(archive, filename))
            except DataError as error:
                trial_count = 1  # One excluded record represents the file.
                issues.append(ValidationIssue("unreadable", str(error), f"{subject:02}-01", subject=str(subject)))
            label = "Alzheimer's" if subject in ALZHEIMER_SUBJECTS else "healthy"
            split = get_published_split(subject)
            entries += [
                Entry(f"{subject:02}-{trial_number:02}", str(subject), f"{filename}#{trial_number}", label, split)
                for trial_number in range(1, trial_count + 1)
            ]
        return Catalogue(entries, issues, describe_partial_dataset(len(entries), TRIAL_COUNT, "trials"))

    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        filename, trial_number = path.split("#")
        trial = _read_trials(open_raw_archive(raw), filename)[int(trial_number) - 1]
        return make_uncalibrated_stream(trial.signal, trial.rate_hz, trial.channel_names, channels, path)


@lru_cache(maxsize=1)
def _read_trials(archive: Archive, filename: str) -> list[_Trial]:
    try:
        content = archive.read_member(filename)
        check_structure(content)
        struct = loadmat(io.BytesIO(content))["data"][0, 0]  # `squeeze_me` would unwrap a single trial's cell array.
        channel_names = [str(np.squeeze(label)).strip() for label in struct["label"].ravel()]
        return [
            _Trial(np.asarray(signal), float(struct["fsample"].item()), channel_names)
            for signal in struct["trial"].ravel()
        ]
    except Exception as error:  # SciPy raises many exception types for a corrupt file.
        raise DataError(
            f"{filename}: expected a FieldTrip struct `data` with trial, label and fsample ({error})."
        ) from None
