"""Parse SemiSegECG's index files, which list the leads of each split and label fraction."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from medts.datasets.public.tables import read_table_rows
from medts.signals.channels import canonicalise_channel

MERGED = "merged"

_LEAD_SUFFIX = re.compile(r"(.+?)_(?:lead_?)?(I{1,3}|aV[RLF]|V[1-6])", re.IGNORECASE)
_QTDB_RECORD = re.compile(r"sele?\d+")


class IndexFile(NamedTuple):
    """One index file. Its leads are labelled training data at `label_fraction` and above, or never if it is None."""

    filename: str
    split: str
    label_fraction: float | None = None


class IndexedLead(NamedTuple):
    """One row of an index. Paths are `<dataset>/ecg/<file>` and `<dataset>/label/<file>`."""

    waveform_path: str
    label_path: str | None
    subject: str | None
    index_file: IndexFile


def list_index_files(subset: str) -> list[IndexFile]:
    """List the index files of `subset`: test, validation, then training by increasing label fraction."""
    held_out_files = [IndexFile(f"{subset}_test.csv", "test"), IndexFile(f"{subset}_valid.csv", "validation")]
    if subset == MERGED:
        return [
            *held_out_files,
            IndexFile("merged_train_labeled.csv", "train", 1.0),
            IndexFile("merged_unlabeled.csv", "train"),
        ]
    labelled_files = [
        IndexFile(f"{subset}_train_labeled_1over{divisor}.csv", "train", 1 / divisor) for divisor in (16, 8, 4, 2)
    ]
    return [*held_out_files, *labelled_files, IndexFile(f"{subset}_train_unlabeled.csv", "train", 1.0)]


def read_index(subset: str, read_file: Callable[[str], bytes]) -> list[IndexedLead]:
    """Return the leads of `subset`, each as listed by the first index file that contains it.

    `read_file` returns the content of an index file, given its name.
    """
    leads: dict[str, IndexedLead] = {}
    for index_file in list_index_files(subset):
        for lead in _parse_index_file(subset, index_file, read_file(index_file.filename)):
            leads.setdefault(lead.waveform_path, lead)
    return list(leads.values())


def parse_lead_name(waveform_path: str) -> str:
    """Return the lead name at the end of the stem of `waveform_path`, or "ECG" if there is none."""
    match = _LEAD_SUFFIX.fullmatch(PurePosixPath(waveform_path).stem)
    return canonicalise_channel(match[2]) if match else "ECG"


def _parse_index_file(subset: str, index_file: IndexFile, content: bytes) -> Iterator[IndexedLead]:
    is_labelled = index_file.split != "train" or index_file.label_fraction is not None
    for row in read_table_rows(content, index_file.filename, ["waveform"]):
        if row["waveform"]:
            path = _normalise_path(subset, "ecg", row["waveform"])
            label_path = _normalise_path(subset, "label", row["label"]) if row.get("label") and is_labelled else None
            yield IndexedLead(path, label_path, _infer_subject(path, row.get("ID")), index_file)


def _normalise_path(subset: str, kind: str, path: str) -> str:
    """Return `path` as `<dataset>/<kind>/<file>`. The merged index has full paths; the others have filenames."""
    components = path.split("/")
    dataset = components[-3].lower() if subset == MERGED and len(components) > 2 else subset
    return f"{dataset}/{kind}/{components[-1]}"


def _infer_subject(waveform_path: str, subject_id: str | None) -> str | None:
    """Return `subject_id`, or else the QTDB record name, or else the filename's prefix before the lead name."""
    dataset, _, filename = waveform_path.split("/")
    if subject_id:
        return f"{dataset}/{subject_id}"
    if record := _QTDB_RECORD.match(filename):
        return f"{dataset}/{record[0]}"
    match = _LEAD_SUFFIX.fullmatch(filename.removesuffix(".pkl"))
    return f"{dataset}/{match[1]}" if match else None
