"""LUDB from PhysioNet, with the samples and splits of the SemiSegECG benchmark."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from medts.datasets.public import protocols
from medts.datasets.public.packed import describe_partial_dataset, open_raw_archive
from medts.datasets.public.physionet import PhysioNetSource, list_records
from medts.datasets.source import Annotations, BenchmarkCohortSource, Catalogue, DatasetMetadata, Entry
from medts.schemas import ANNOTATED
from medts.signals.annotations import read_marks, read_waves
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import UNCALIBRATED, Stream
from medts.signals.waves import Wave

RECORD_COUNT = 200

# fmt: off
TEST_RECORDS = (
    7, 16, 24, 29, 31, 36, 43, 44, 46, 56, 67, 69, 77, 82, 86, 97, 102, 103, 105, 107,
    109, 113, 115, 116, 130, 132, 135, 139, 141, 145, 150, 151, 152, 153, 172, 174, 177, 179, 184, 186,
)
VALIDATION_RECORDS = (
    4, 6, 14, 22, 41, 51, 60, 61, 65, 70, 74, 80, 81, 84, 85, 89, 90, 92, 93, 94,
    98, 99, 104, 111, 117, 126, 128, 147, 159, 160, 168, 169, 170, 171, 173, 187, 190, 192, 194, 198,
)
RECORDS_ADDED_BY_LABEL_FRACTION = {
    1 / 16: (37, 72, 101, 119, 161, 182, 197),
    1 / 8: (5, 19, 42, 73, 106, 121, 127, 146),
    1 / 4: (1, 25, 32, 50, 68, 100, 108, 110, 133, 137, 165, 178, 191, 193, 195),
    1 / 2: (
        2, 9, 10, 12, 15, 17, 26, 28, 30, 47, 48, 53, 58, 75, 78,
        79, 88, 95, 131, 136, 138, 143, 148, 149, 156, 158, 164, 166, 167, 199,
    ),
}
# fmt: on


class Ludb(PhysioNetSource, BenchmarkCohortSource):
    """Each of the 12 leads has its own annotation file, whose extension is the lead's name."""

    name: str = "ludb"

    slug = "ludb"
    version = "1.0.1"
    file_patterns = ("data/*",)
    downloads_zip = True

    @property
    def about(self) -> DatasetMetadata:
        return DatasetMetadata(
            title="Lobachevsky University Electrocardiography Database",
            task="delineation",
            version=self.version,
            url=self.url,
            licence="ODC-By 1.0",
            citation="Kalyakulina et al., LUDB: a new open-access validation tool for electrocardiogram delineation "
            "algorithms. IEEE Access 8, 2020. doi:10.1109/ACCESS.2020.3029211",
            benchmark="LUDB",
            oddities=(
                "Before a lead's first mark and after its last, the signal is held flat and counted as background.",
                "The 31 leads whose marks are not clean triplets of onset, peak and offset are left out.",
                "The publisher scaled every lead to a range of 1, so the millivolts are not real.",
            ),
        )

    @property
    def protocol(self) -> Preprocessing:
        return protocols.SEMISEGECG

    def catalogue(self, raw: Path) -> Catalogue:
        record_numbers = sorted(int(Path(record).name) for record in list_records(raw))
        entries = [_make_entry(record_number) for record_number in record_numbers]
        return Catalogue(entries, partial=describe_partial_dataset(len(entries), RECORD_COUNT, "records"))

    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        """Open `channels` of the record `path` in `raw` as uncalibrated: despite the header's mV, each range is 1."""
        stream = super().open(raw, path, channels)
        return replace(stream, units=(UNCALIBRATED,) * len(stream.units))

    def annotations(self, raw: Path, entry: Entry, stream: Stream) -> Annotations:
        member_by_lead = {lead: f"{entry.path}.{lead.lower()}" for lead in stream.channels}
        annotations = Annotations()
        with open_raw_archive(raw).extract_members(member_by_lead.values()) as directory:
            for lead, name in member_by_lead.items():
                annotation_path = directory / Path(name).name
                marks = read_marks(annotation_path, stream.rate_hz)
                if re.fullmatch(r"(\([pNt]\))+", marks.symbols):
                    annotated_interval = Wave(lead, ANNOTATED, marks.times_s[0], None, marks.times_s[-1])
                    annotations.waves.extend([*marks.group_waves(lead), annotated_interval])
                elif self.benchmark_cohort:
                    annotations.rejected[lead] = "its marks are not clean triplets of onset, peak and offset"
                else:
                    annotations.waves.extend(read_waves(annotation_path, stream.rate_hz, lead))
        return annotations


def _make_entry(record_number: int) -> Entry:
    entry = Entry(record=str(record_number), subject=str(record_number), path=f"data/{record_number}")
    if record_number in TEST_RECORDS:
        return replace(entry, published_split="test")
    if record_number in VALIDATION_RECORDS:
        return replace(entry, published_split="validation")
    fractions = [fraction for fraction, records in RECORDS_ADDED_BY_LABEL_FRACTION.items() if record_number in records]
    return replace(entry, published_split="train", published_labelled_from=min(fractions, default=1.0))
