"""The SemiSegECG benchmark's published archives: ten-second leads and their labels, as pickled arrays."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from medts.datasets.public import protocols
from medts.datasets.public.packed import (
    PackedSource,
    describe_partial_dataset,
    make_uncalibrated_stream,
    open_raw_archive,
)
from medts.datasets.public.pickled_arrays import unpickle_vector
from medts.datasets.public.semisegecg_index import MERGED, IndexedLead, list_index_files, parse_lead_name, read_index
from medts.datasets.source import Annotations, BenchmarkCohortSource, Catalogue, DatasetMetadata, Entry, ValidationIssue
from medts.errors import DataError
from medts.schemas import ANNOTATED, WAVE_CLASSES
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Stream
from medts.signals.waves import Wave, find_runs
from medts.transfer.archives import Archive, open_archive
from medts.transfer.drive import download_zip

DURATION_S = 10


class Subset(NamedTuple):
    benchmark: str
    lead_count: int
    licence: str
    data_id: str  # Google Drive file ID
    index_id: str  # Google Drive file ID


SUBSETS = {
    "ludb": Subset(
        "LUDB", 2_369, "ODC-By 1.0", "1qPAEmilpbSfCArhfDDKl1Vrqn4j89ZWK", "1vWSola1ySAt5XI8jMoG6ZPAwcFn8OAjP"
    ),
    "qtdb": Subset("QTDB", 718, "ODC-By 1.0", "1PjoRMw7ZpzmwPWAZq8e7KXpAOVBwucrZ", "1VCpOrIC0B5V57Jc7b-kR26-T22Bq__nQ"),
    "isp": Subset(
        "ISP",
        5_988,
        "Reported as CC BY-ND 4.0",
        "1NUPQ5rhGvkFPIYNvXz5nWBk8_wF0EIFE",
        "1V2_YoolEnK8I8jRd0W8rixv1xHDBdvyd",
    ),
    "zhejiang": Subset(
        "Zhejiang",
        4_008,
        "Signals reported as CC BY 4.0; for the labels, see figshare 14035196",
        "1EYTOrK5GhskO8ulwJyea6UKCFG4-UZ21",
        "1Q8zTQcZDZToaN6L-BLOBoNEJol89xgNW",
    ),
    MERGED: Subset(
        "Cross-domain",
        283_168,
        "Each dataset's own",
        "1zs8g5ivGImTctPYyfBx14b1JZhe0u53w",
        "1B_uCeuVS-eyUjWZ85AswGLn6wwFnfFvd",
    ),
}


class SemiSegEcg(PackedSource, BenchmarkCohortSource):
    """Each lead is a record. `fetch` stores one label file per lead, even if the published leads use a common one."""

    name: str = "semisegecg"
    subset: Literal["ludb", "qtdb", "isp", "zhejiang", "merged"] = "ludb"
    """One dataset, or `merged`: all four, with PTB-XL as the unlabelled pool."""

    @property
    def about(self) -> DatasetMetadata:
        subset = SUBSETS[self.subset]
        return DatasetMetadata(
            title=f"SemiSegECG, {subset.benchmark}",
            task="delineation",
            url="https://github.com/vuno/semi-seg-ecg",
            licence=subset.licence,
            citation="Park et al., SemiSegECG: a multi-dataset benchmark for semi-supervised semantic segmentation in "
            "ECG delineation. CIKM, 2025. doi:10.1145/3746252.3760790. Cite the datasets that it draws on as well.",
            benchmark=subset.benchmark,
            oddities=(
                "The samples are the benchmark's own, and medts does not rebuild them from the publishers' files.",
                "Every point that is not in a labelled wave counts as background.",
            ),
        )

    @property
    def protocol(self) -> Preprocessing:
        return protocols.SEMISEGECG

    def download_dataset(self, scratch_directory: Path) -> Path:
        directory = scratch_directory / f"semisegecg-{self.subset}"
        download_zip(SUBSETS[self.subset].index_id, directory / "index.zip")
        subsets = list(SUBSETS) if self.subset == MERGED else [self.subset]
        for subset in subsets:
            dataset = "ptbxl" if subset == MERGED else subset  # The merged subset's data is the unlabelled pool.
            download_zip(SUBSETS[subset].data_id, directory / f"{dataset}.zip")
        return directory

    def select_members(self, archive: Archive) -> Iterator[tuple[str, bytes]]:
        file_readers = _build_file_readers(archive)
        index_contents = {}
        for index_file in list_index_files(self.subset):
            if index_file.filename not in file_readers:
                raise DataError(
                    f"{archive.path}: expected the index file {index_file.filename} (in any case), found none."
                )
            index_contents[index_file.filename] = file_readers[index_file.filename]()
        yield from index_contents.items()
        for lead in read_index(self.subset, index_contents.__getitem__):
            if read_waveform := file_readers.get(lead.waveform_path.lower()):
                yield lead.waveform_path, read_waveform()
            if lead.label_path and (read_labels := file_readers.get(lead.label_path.lower())):
                yield _get_label_path(lead.waveform_path), read_labels()

    def catalogue(self, raw: Path) -> Catalogue:
        archive = open_raw_archive(raw)
        leads = read_index(self.subset, archive.read_member)
        entries = [_make_entry(lead) for lead in leads]
        issues = list(_find_missing_files(leads, entries, archive))
        if self.benchmark_cohort:
            issues += [
                *_find_split_leakage(entries),
                *_find_partially_labelled_subjects(entries),
                *_report_leads_without_subject(leads),
            ]
        else:
            reason = (
                "the index names no subject, so one person could be in two splits; `benchmark: true` keeps the lead"
            )
            issues += [
                ValidationIssue("subject", reason, _make_entry(lead).record) for lead in leads if lead.subject is None
            ]
        return Catalogue(
            entries, issues, describe_partial_dataset(len(entries), SUBSETS[self.subset].lead_count, "leads")
        )

    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        signal = unpickle_vector(open_raw_archive(raw).read_member(path), path)
        return make_uncalibrated_stream(signal[None], len(signal) / DURATION_S, [parse_lead_name(path)], channels, path)

    def annotations(self, raw: Path, entry: Entry, stream: Stream) -> Annotations:
        name = _get_label_path(entry.path)
        if name not in open_raw_archive(raw).member_names:
            return Annotations()
        classes = unpickle_vector(open_raw_archive(raw).read_member(name), name)
        if len(classes) != stream.samples or not np.isin(classes, range(len(WAVE_CLASSES))).all():
            raise DataError(
                f"{name}: expected {stream.samples:,} classes from 0 to {len(WAVE_CLASSES) - 1}, "
                f"got {len(classes):,} values from {classes.min():g} to {classes.max():g}."
            )
        lead, rate_hz = stream.channels[0], stream.rate_hz
        waves = [
            Wave(lead, WAVE_CLASSES[int(classes[start])], int(start) / rate_hz, None, int(stop) / rate_hz)
            for start, stop in zip(*find_runs(classes), strict=True)
            if classes[start]
        ]
        return Annotations([*waves, Wave(lead, ANNOTATED, 0.0, None, stream.duration_s)])


def _get_label_path(waveform_path: str) -> str:
    return waveform_path.replace("/ecg/", "/label/")


def _build_file_readers(archive: Archive) -> dict[str, Callable[[], bytes]]:
    """Return a function that reads each file of `archive`, including those inside a directory's zips.

    The keys are lower case: the filename for an index file, and `<dataset>/<kind>/<file>` for the rest.
    """
    nested_archives = []
    if archive.path.is_dir():
        nested_archives = [open_archive(archive.path / name) for name in archive.member_names if name.endswith(".zip")]
    file_readers: dict[str, Callable[[], bytes]] = {}
    for container in (*nested_archives, archive):
        for name in container.member_names:
            components = f"{container.path.stem}/{name}".lower().split("/")
            key = components[-1] if name.endswith(".csv") else "/".join(components[-3:])
            file_readers[key] = partial(container.read_member, name)
    return file_readers


def _make_entry(lead: IndexedLead) -> Entry:
    record = lead.waveform_path.replace("/ecg/", "/").removesuffix(".pkl")
    label_fraction = lead.index_file.label_fraction if lead.label_path else None
    return Entry(record, lead.subject or record, lead.waveform_path, None, lead.index_file.split, label_fraction)


def _find_missing_files(leads: list[IndexedLead], entries: list[Entry], archive: Archive) -> Iterator[ValidationIssue]:
    for lead, entry in zip(leads, entries, strict=True):
        if lead.waveform_path not in archive.member_names:
            missing_path = lead.waveform_path
        elif lead.label_path and _get_label_path(lead.waveform_path) not in archive.member_names:
            missing_path = lead.label_path
        else:
            continue
        reason = f"{lead.index_file.filename} lists {missing_path}, which is not in the archives"
        yield ValidationIssue("unreadable", reason, entry.record, subject=entry.subject)


def _report_leads_without_subject(leads: list[IndexedLead]) -> Iterator[ValidationIssue]:
    lead_counts = Counter(lead.waveform_path.split("/")[0] for lead in leads if lead.subject is None)
    for dataset, lead_count in lead_counts.items():
        detail = (
            f"The index names no subject for {lead_count:,} leads of {dataset}. Each counts as its own subject, so one "
            "person may be in two splits, and intervals over subjects are too narrow."
        )
        yield ValidationIssue("subject", detail, action="noted")


def _find_split_leakage(entries: list[Entry]) -> Iterator[ValidationIssue]:
    """Exclude leads outside their subject's first split in `entries`, which list the held-out splits first."""
    split_by_subject: dict[str, str | None] = {}
    for entry in entries:
        first_split = split_by_subject.setdefault(entry.subject, entry.published_split)
        if first_split != entry.published_split:
            reason = f"the index puts this lead in {entry.published_split}, and others of its subject in {first_split}"
            yield ValidationIssue("subject", reason, entry.record, subject=entry.subject)


def _find_partially_labelled_subjects(entries: list[Entry]) -> Iterator[ValidationIssue]:
    fractions_by_subject = defaultdict(set)
    for entry in entries:
        if entry.published_labelled_from:
            fractions_by_subject[entry.subject].add(entry.published_labelled_from)
    subject_count = sum(len(fractions) > 1 for fractions in fractions_by_subject.values())
    if subject_count:
        reason = (
            f"At some label fractions, the index labels only some leads of {subject_count:,} subjects. "
            "medts labels either all or none of a subject's leads."
        )
        yield ValidationIssue("subject", reason, action="noted")
