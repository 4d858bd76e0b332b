"""The PTB Diagnostic ECG Database from PhysioNet, segmented into heartbeats as in the Medformer benchmark."""

import math
import re
from pathlib import Path

from medts.datasets.public import protocols
from medts.datasets.public.packed import describe_partial_dataset, open_raw_archive
from medts.datasets.public.physionet import PhysioNetSource, list_records
from medts.datasets.source import (
    OUTSIDE_COHORT,
    BenchmarkCohortSource,
    Catalogue,
    DatasetMetadata,
    Entry,
    ValidationIssue,
)
from medts.signals.beats import compute_median_rr_samples
from medts.signals.channels import ECG_LEADS
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Stream
from medts.signals.resampling import resample

RECORD_COUNT = 549
CLASS_BY_ADMISSION_REASON = {"healthy control": "healthy", "myocardial infarction": "infarction"}


class Ptb(PhysioNetSource, BenchmarkCohortSource):
    """A record's class is the reason for admission in its header."""

    name: str = "ptb"

    slug = "ptbdb"
    version = "1.0.0"
    file_patterns = ("patient*.hea", "patient*.dat", "patient*.xyz")
    signal_extensions = ("dat", "xyz")

    @property
    def about(self) -> DatasetMetadata:
        return DatasetMetadata(
            title="PTB Diagnostic ECG Database",
            task="classification",
            version=self.version,
            url=self.url,
            licence="ODC-By 1.0",
            citation="Bousseljot et al., Nutzung der EKG-Signaldatenbank CARDIODAT der PTB über das Internet. "
            "Biomedizinische Technik 40(s1), 1995. doi:10.1515/bmte.1995.40.s1.317",
            classes=tuple(CLASS_BY_ADMISSION_REASON.values()),
            benchmark="PTB",
            benchmark_cuts=(0.55, 0.7),
            oddities=(
                "The splits are 55, 15 and 30% of the subjects, although the benchmark says 60, 20 and 20%.",
                "A beat is padded with zeros to the window's length, so the padding gives away the heart rate.",
                "R peaks are paired across leads by their count, so one missed peak puts a lead out of step.",
                "A record whose median RR interval is over 1.2 s is left out.",
                protocols.UNSHUFFLED,
                protocols.NO_ANTI_ALIASING,
            ),
        )

    @property
    def protocol(self) -> Preprocessing:
        return protocols.make_medformer_protocol((*ECG_LEADS, "VX", "VY", "VZ"), 250, 300, align="beats")

    def catalogue(self, raw: Path) -> Catalogue:
        entries = []
        for path in list_records(raw):
            patient, record = path.split("/")
            header = open_raw_archive(raw).read_member(f"{path}.hea")
            entries.append(Entry(record, patient, path, _parse_label(header)))
        reason = "the reason for admission is neither myocardial infarction nor healthy control"
        unlabelled_entries = [entry for entry in entries if entry.label is None]
        issues = [
            ValidationIssue(OUTSIDE_COHORT, reason, entry.record, subject=entry.subject) for entry in unlabelled_entries
        ]
        return Catalogue(entries, issues, describe_partial_dataset(len(entries), RECORD_COUNT, "records"))

    def screen(self, stream: Stream) -> str | None:
        if not self.benchmark_cohort:
            return None
        rate_hz, window_samples = self.protocol.rate_hz, self.protocol.window_samples
        rr_samples = compute_median_rr_samples(resample(stream, rate_hz, "linear").read().signal, rate_hz)
        if math.isinf(rr_samples):
            return "no lead has two heartbeats"
        if rr_samples > window_samples:
            rr_s, window_s = rr_samples / rate_hz, window_samples / rate_hz
            return f"its median RR interval of {rr_s:.2f} s exceeds the window length of {window_s:g} s"
        return None


def _parse_label(header: bytes) -> str | None:
    match = re.search(r"reason for admission:(.*)", header.decode("latin-1").lower())
    return CLASS_BY_ADMISSION_REASON.get(match[1].strip()) if match else None
