"""Read a directory of WFDB wave annotations: `<record>.<annotator>` for all leads, or `<record>.<lead>` for one."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from medts.datasets.own.columns import Table
from medts.datasets.own.files import Files, escape_file_name
from medts.datasets.own.names import FileIndex, strip_suffix
from medts.datasets.own.options import FolderOptions
from medts.datasets.own.rows import pair_rows
from medts.datasets.own.subjects import unify_subject_spellings
from medts.datasets.source import Catalogue, Entry, ValidationIssue
from medts.errors import DataError
from medts.options import format_unknown_name
from medts.signals.annotations import read_marks, read_waves
from medts.signals.channels import ECG_LEADS, canonicalise_channel
from medts.signals.readers.formats import HEADER_SUFFIXES, READER_MODULES, get_suffix
from medts.signals.waves import Wave

PER_LEAD_ANNOTATOR = "leads"
"""The annotator name of the files whose suffix is only a lead name."""

_DOCUMENT_SUFFIXES = ".bak .docx .hea- .html .jpg .json .log .md .pdf .png .py .xls .xlsx .xml .xws .yaml .zip"
_IGNORED_SUFFIXES = {"", *READER_MODULES, *HEADER_SUFFIXES, *_DOCUMENT_SUFFIXES.split()}


class WaveFiles:
    """The annotation files of one annotator, matched to recordings."""

    def __init__(self, directory: Path, files: Files, options: FolderOptions) -> None:
        self.paths = _select_annotation_files(directory, options.annotator)
        self._paths: dict[str, list[Path]] = defaultdict(list)
        empty_table = Table(directory.name, headers={}, lines=[], findings=[])  # so subjects come from the paths alone
        pairing = pair_rows(empty_table, files, options.subject_pattern)
        index, issues = FileIndex(files.recordings), pairing.findings
        for path in self.paths:
            name = escape_file_name(path.relative_to(directory).as_posix())
            records = index.find(strip_suffix(name))
            if len(records) == 1:
                self._paths[records[0]].append(path)
            elif records:
                detail = f"{name} could annotate {' or '.join(records[:5])}; move it to a directory of the same name"
                issues += [ValidationIssue("wave", detail, record) for record in records]
            else:
                issues.append(
                    ValidationIssue("no file", f"{name}: found no recording for these annotations", action="noted")
                )
        entries = [Entry(record, subject, record) for record, subject in pairing.subjects.items()]
        self.catalogue = unify_subject_spellings(Catalogue(entries, issues))

    def read_record_waves(self, record: str, rate_hz: float) -> list[Wave]:
        """Read the waves of `record`, converting samples to seconds at `rate_hz`."""
        return [wave for path in self._paths[record] for wave in read_waves(path, rate_hz, _parse_suffix(path)[1])]


def _parse_suffix(path: Path) -> tuple[str, str | None]:
    """Return the annotator and lead in the suffix of `path`, such as `.q1c`, `.ii` or `.atr_ii`."""
    name = get_suffix(path).removeprefix(".")
    annotator, _, lead = name.rpartition("_")
    return (
        (annotator or PER_LEAD_ANNOTATOR, canonicalise_channel(lead))
        if canonicalise_channel(lead) in ECG_LEADS
        else (name, None)
    )


def _select_annotation_files(directory: Path, annotator: str | None) -> list[Path]:
    """Return the files of `annotator` in `directory`; if None, of the only annotator that marks wave boundaries."""
    paths_by_annotator = defaultdict(list)
    for path in sorted(directory.rglob("[!.]*")):
        if path.is_file() and get_suffix(path) not in _IGNORED_SUFFIXES:
            paths_by_annotator[_parse_suffix(path)[0]].append(path)
    if annotator is not None:
        if (name := annotator.lower().removeprefix(".")) not in paths_by_annotator:
            raise DataError(f"{directory}: {format_unknown_name('annotator', annotator, paths_by_annotator)}")
        return paths_by_annotator[name]
    candidates = [name for name, paths in paths_by_annotator.items() if any(map(_has_wave_boundaries, paths))]
    if not candidates:
        raise DataError(f"{directory}: found no WFDB annotations that mark the onsets and offsets of waves.")
    if len(candidates) > 1:
        raise DataError(
            f"{directory}: has waves by several annotators. Set annotator to one of: {', '.join(candidates)}."
        )
    return paths_by_annotator[candidates[0]]


def _has_wave_boundaries(path: Path) -> bool:
    with suppress(DataError):
        return "(N)" in read_marks(path, rate_hz=1).symbols
    return False
