"""Classify the files of a directory as recordings or other files. Names are relative to that directory."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from medts.datasets.parallel import map_in_processes
from medts.hashing import compute_file_sha256
from medts.signals.readers.discovery import classify_files

BIDS_SHEET = "participants.tsv"
BIDS_DERIVED_DIRECTORIES = {"derivatives", "sourcedata"}


@dataclass(frozen=True)
class Files:
    recordings: dict[str, list[str]]  # each recording's main file -> all of its files
    others: dict[str, str]  # every other file -> its description


def find_files(root: Path, paths: Sequence[Path], labels: Path | None) -> Files:
    """Classify every file in `paths`, which are within `root`, except the label sheet `labels`."""
    get_name = partial(get_relative_name, root=root)
    recording_paths, descriptions = classify_files(paths)
    is_bids = (root / "dataset_description.json").exists() or (labels is not None and labels.name == BIDS_SHEET)
    others = {get_name(path): description for path, description in descriptions.items()}
    recordings = {}
    for file_names in ([get_name(part) for part in parts] for parts in recording_paths.values()):
        if reason := _get_exclusion_reason(file_names[0], is_bids):
            others[file_names[0]] = reason
        else:
            recordings[file_names[0]] = file_names
    if labels is not None:
        recordings.pop(get_name(labels), None)
        others.pop(get_name(labels), None)
    parts = {part for file_names in recordings.values() for part in file_names}
    return Files(
        recordings,
        {escape_file_name(file): description for file, description in sorted(others.items()) if file not in parts},
    )


def _get_exclusion_reason(name: str, is_bids: bool) -> str | None:
    """Return why the readable file `name` is not used as a recording, or None if it is."""
    if name != escape_file_name(name):
        return "its name is not valid Unicode; rename it"
    if is_bids and (derived_directories := BIDS_DERIVED_DIRECTORIES.intersection(name.split("/"))):
        return f"excluded as part of the BIDS directory {min(derived_directories)}/"
    return "a BIDS table, not a recording" if is_bids and name.endswith(".tsv") else None


def get_relative_name(path: Path, root: Path) -> str:
    """Return `path` relative to `root`, with forward slashes."""
    parts, depth = path.parts, len(root.parts)
    if parts[:depth] == root.parts and len(parts) > depth > 0 and ".." not in parts[depth:]:
        return "/".join(parts[depth:])  # Ten times faster than `relpath`.
    return Path(os.path.relpath(path, root)).as_posix()


def escape_file_name(name: str) -> str:
    """Escape the bytes of the file name `name` that are not valid Unicode."""
    return name.encode(errors="backslashreplace").decode()


def build_file_listing(root: Path, files: Files) -> list[dict[str, object]]:
    """Return the path, size and SHA-256 of every recording file of `files` in `root`, sorted by path."""
    names = sorted({part for parts in files.recordings.values() for part in parts})
    return map_in_processes(partial(_describe_file, root), names)


def _describe_file(root: Path, name: str) -> dict[str, object]:
    file, digest = root / name, None
    with suppress(OSError):  # Validation excludes the recording and reports the error.
        digest = compute_file_sha256(file)
    return {"path": name, "bytes": file.stat().st_size, "sha256": digest}
