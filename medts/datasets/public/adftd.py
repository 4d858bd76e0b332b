"""ADFTD: resting EEG in Alzheimer's disease, frontotemporal dementia and healthy controls, from OpenNeuro."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from medts.datasets.public import protocols
from medts.datasets.public.openneuro import download_snapshot
from medts.datasets.public.packed import PackedSource, describe_partial_dataset, open_raw_archive, read_raw_recording
from medts.datasets.public.tables import read_table_rows
from medts.datasets.source import Catalogue, DatasetMetadata, Entry
from medts.errors import DataError
from medts.signals.channels import EEG_10_20
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Stream
from medts.transfer.archives import Archive

DATASET_ID = "ds004504"
SNAPSHOT_TAG = "1.0.8"
SUBJECT_COUNT = 88
PARTICIPANTS_FILE = "participants.tsv"
CLASS_BY_GROUP = {"C": "healthy", "F": "FTD", "A": "Alzheimer's"}

_CLEANED_RECORDING = re.compile(r"derivatives/(sub-\d+)/eeg/\1_task-eyesclosed_eeg\.set")


class Adftd(PackedSource):
    """The benchmark reads the publisher's cleaned recordings under `derivatives/`, not the raw ones."""

    name: str = "adftd"

    @property
    def about(self) -> DatasetMetadata:
        return DatasetMetadata(
            title="ADFTD",
            task="classification",
            version=SNAPSHOT_TAG,
            url=f"https://openneuro.org/datasets/{DATASET_ID}/versions/{SNAPSHOT_TAG}",
            licence="CC0",
            citation="Miltiadous et al., A dataset of scalp EEG recordings of Alzheimer's disease, frontotemporal "
            "dementia and healthy subjects from routine EEG. Data 8(6), 2023. doi:10.3390/data8060095",
            classes=tuple(CLASS_BY_GROUP.values()),
            benchmark="ADFTD",
            benchmark_cuts=(0.6, 0.8),
            oddities=("The test set is 19 people.", protocols.UNSHUFFLED, protocols.NO_ANTI_ALIASING),
        )

    @property
    def protocol(self) -> Preprocessing:
        return protocols.make_medformer_protocol(EEG_10_20, 256, 256, align="middle")

    def download_dataset(self, scratch_directory: Path) -> Path:
        directory = scratch_directory / f"{DATASET_ID}-{SNAPSHOT_TAG}"
        download_snapshot(DATASET_ID, SNAPSHOT_TAG, _is_required_file, directory)
        return directory

    def select_members(self, archive: Archive) -> Iterator[tuple[str, bytes]]:
        dataset = archive.select_subtree(PARTICIPANTS_FILE)
        recording_names = list(filter(_CLEANED_RECORDING.fullmatch, dataset.member_names))
        if not recording_names:
            raise DataError(
                f"{archive.path}: expected files such as derivatives/sub-001/eeg/sub-001_task-eyesclosed_eeg.set, "
                "found none. Copy the dataset with its derivatives."
            )
        return ((name, dataset.read_member(name)) for name in (PARTICIPANTS_FILE, *recording_names))

    def catalogue(self, raw: Path) -> Catalogue:
        archive = open_raw_archive(raw)
        rows = read_table_rows(
            archive.read_member(PARTICIPANTS_FILE), PARTICIPANTS_FILE, ("participant_id", "Group"), "\t"
        )
        group_by_subject = {row["participant_id"]: row["Group"] for row in rows}
        path_by_subject = {
            match[1]: name for name in archive.member_names if (match := _CLEANED_RECORDING.fullmatch(name))
        }
        entries = [
            Entry(subject, subject, path, CLASS_BY_GROUP.get(group_by_subject.get(subject, "")))
            for subject, path in path_by_subject.items()
        ]
        return Catalogue(entries, partial=describe_partial_dataset(len(entries), SUBJECT_COUNT, "subjects"))

    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        return read_raw_recording(raw, [path], channels)


def _is_required_file(path: str) -> bool:
    return path == PARTICIPANTS_FILE or _CLEANED_RECORDING.fullmatch(path) is not None
