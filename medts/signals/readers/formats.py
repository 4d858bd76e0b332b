"""The format registry. A reader module and its library are imported when the first file of that format is opened."""

from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from medts.errors import DataError
from medts.ownership import is_output_table
from medts.signals.readers.bids import apply_sidecar, find_sidecar
from medts.signals.readers.stored import Stored

READER_MODULES = {
    ".hea": "wfdb_record",
    ".edf": "edf",
    ".bdf": "edf",
    ".rec": "edf",
    ".vhdr": "brainvision",
    ".set": "eeglab",
    ".fif": "fif",
    ".fif.gz": "fif",
    ".csv": "table",
    ".tsv": "table",
    ".txt": "table",
    ".npy": "array",
    ".mat": "matlab_array",
    ".dcm": "cardiograph.dicom",
    ".dicom": "cardiograph.dicom",
    ".xml": "cardiograph.xml_file",
}
"""The reader module for the suffix of a recording's main file. Each module defines `open_file`."""

MULTI_FILE_FORMATS = {".hea", ".vhdr", ".set", ".fif", ".fif.gz"}
"""Formats whose modules also define `list_companion_files`."""

GENERIC_FORMATS = {".csv", ".tsv", ".txt", ".npy", ".mat"}
"""Formats that may lack a sampling rate. Their `open_file` takes `rate_hz`."""

DETECTED_BY_CONTENT = {*GENERIC_FORMATS, ".dcm", ".dicom", ".xml"}
"""Formats that may contain data other than a recording. Their modules also define `contains_signal`."""

HEADER_SUFFIXES = {
    ".dat": (".hea", ".vhdr"),
    ".mat": (".hea",),
    ".eeg": (".vhdr",),
    ".vmrk": (".vhdr",),
    ".fdt": (".set",),
}
"""The suffixes of the possible main files for each suffix of a companion file."""


def get_suffix(path: Path) -> str:
    """Return the suffix of `path` in lower case. `.fif.gz` counts as one suffix."""
    last_suffix = path.suffix.lower()
    return ".fif.gz" if last_suffix == ".gz" and path.name.lower().endswith(".fif.gz") else last_suffix


def has_dicom_preamble(path: Path) -> bool:
    """Return whether `path` is a regular file with the prefix `DICM` after a preamble of 128 bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def detect_format(path: Path) -> str | None:
    """Return the key of `path` in `READER_MODULES`. A DICOM file often has no suffix, or is named by its UID."""
    if get_suffix(path) in READER_MODULES:
        return get_suffix(path)
    return ".dcm" if has_dicom_preamble(path) else None


@cache
def import_reader(format_key: str) -> ModuleType:
    """Import the reader module for `format_key`, a key of `READER_MODULES`."""
    return import_module(f"{__package__}.{READER_MODULES[format_key]}")


def find_main_file(path: Path) -> Path:
    """Return the main file of a recording. `path` is any of its files, or the stem of a WFDB record."""
    if get_suffix(path) in READER_MODULES and get_suffix(path) not in HEADER_SUFFIXES:
        return path
    header_paths = [path.with_suffix(header) for header in HEADER_SUFFIXES.get(get_suffix(path), ())]
    for header in (*header_paths, Path(f"{path}.hea")):
        if header.is_file():
            return header
    if detect_format(path):
        return path
    if path.is_dir():
        raise DataError("it is a directory; name one of the recordings in it")
    if not path.exists():
        raise DataError("no such file")
    if header_paths:
        raise DataError(f"its header {header_paths[0].name} is missing; keep a recording's files in one directory")
    raise DataError(f"it is not a recording in a known format; expected one of {', '.join(READER_MODULES)}")


def open_stored(path: Path, rate_hz: float | None) -> Stored:
    """Open the main file at `path` and apply its BIDS sidecar, if any. Only `GENERIC_FORMATS` use `rate_hz`."""
    if not path.stat().st_size:
        raise DataError("the file is empty")
    format_key = detect_format(path)
    if format_key in GENERIC_FORMATS and is_output_table(path):
        raise DataError("it is a result table that medts wrote, not a recording")
    stored = (
        import_reader(format_key).open_file(path, rate_hz)
        if format_key in GENERIC_FORMATS
        else import_reader(format_key).open_file(path)
    )
    sidecar_path = find_sidecar(path)
    return apply_sidecar(stored, sidecar_path) if sidecar_path else stored
