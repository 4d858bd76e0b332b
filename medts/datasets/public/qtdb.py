"""The QT Database from PhysioNet, with its manual annotations."""

from pathlib import Path

from medts.datasets.public import protocols
from medts.datasets.public.packed import describe_partial_dataset, open_raw_archive
from medts.datasets.public.physionet import PhysioNetSource, list_records
from medts.datasets.source import Annotations, Catalogue, DatasetMetadata, Entry
from medts.signals.annotations import read_waves
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Stream

RECORD_COUNT = 105
ANNOTATOR = "q1c"
SUBJECT_BY_RECORD = {"sele0122": "sele0121", "sele0126": "sele0124", "sele0133": "sele0129"}
"""These excerpts are from the European ST-T Database, which has multiple records of some subjects."""


class Qtdb(PhysioNetSource):
    """Both leads use one annotation file. It covers consecutive beats, about 30 s of each 15-minute record."""

    name: str = "qtdb"

    slug = "qtdb"
    version = "1.0.0"
    file_patterns = ("*.hea", "*.dat", f"*.{ANNOTATOR}")

    @property
    def about(self) -> DatasetMetadata:
        return DatasetMetadata(
            title="QT Database",
            task="delineation",
            version=self.version,
            url=self.url,
            licence="ODC-By 1.0",
            citation="Laguna et al., A database for evaluation of algorithms for measurement of QT and other waveform "
            "intervals in the ECG. Computers in Cardiology 24, 1997. doi:10.1109/CIC.1997.648140",
        )

    @property
    def protocol(self) -> Preprocessing:
        return protocols.DEFAULT_DELINEATION

    def catalogue(self, raw: Path) -> Catalogue:
        entries = [Entry(record, SUBJECT_BY_RECORD.get(record, record), record) for record in list_records(raw)]
        return Catalogue(entries, partial=describe_partial_dataset(len(entries), RECORD_COUNT, "records"))

    def annotations(self, raw: Path, entry: Entry, stream: Stream) -> Annotations:
        filename = f"{entry.path}.{ANNOTATOR}"
        with open_raw_archive(raw).extract_members([filename]) as directory:
            return Annotations(read_waves(directory / filename, stream.rate_hz, None))
