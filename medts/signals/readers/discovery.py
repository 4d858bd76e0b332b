"""File discovery: identify the recordings among files and directories, and the role of every other file."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from medts.errors import DataError
from medts.ownership import OutputFormat
from medts.signals.readers.bids import find_sidecar, is_metadata_table
from medts.signals.readers.formats import (
    DETECTED_BY_CONTENT,
    HEADER_SUFFIXES,
    MULTI_FILE_FORMATS,
    READER_MODULES,
    detect_format,
    find_main_file,
    get_suffix,
    import_reader,
)
from medts.signals.readers.read_errors import translate_read_errors

OUTPUT_FILE = "output of medts"

_UNCLAIMED = "part of a recording, if one claims it"
_NO_RECORDING = "not a recording"
_ANNOTATION_SUFFIX = re.compile(r"\.medts\d*")


def find_recordings(paths: Iterable[str | Path]) -> tuple[list[Path], dict[Path, str]]:
    """Return the main file of each recording under `paths`, sorted, and a description of every other file.

    A corrupt recording is still listed, so that opening it reports the error. A table or an array is a recording if it
    is listed in `paths` or its content resembles a signal.
    """
    recordings, other_files = classify_files(paths)
    return list(recordings), other_files


def classify_files(paths: Iterable[str | Path]) -> tuple[dict[Path, list[Path]], dict[Path, str]]:
    """Return the result of `find_recordings(paths)`, with each main file mapped to its `companions`."""
    roles: dict[Path, str | None] = {}  # None: a recording
    for path in sorted(map(Path, paths)):
        if path.is_dir():
            roles |= {file: _classify_file(file, path) for file in _walk_directory(path) if file not in roles}
        elif (main_path := _try_find_main_file(path)) and main_path.exists():
            if path.exists():
                roles[path] = f"part of {main_path.name}"
            roles[main_path] = None
        else:
            roles[path] = _classify_file(path, path.parent)

    files = sorted(roles, key=lambda file: file.parts)
    main_paths = _deduplicate_paths([file for file in files if roles[file] is None], roles)
    recording_files = {main_path: [main_path, *_list_companion_files(main_path)] for main_path in main_paths}
    # The recording with the most files is processed last, so that it claims the files of its segments.
    for main_path, member_files in sorted(recording_files.items(), key=lambda pair: len(pair[1])):
        roles |= {member_file: f"part of {main_path.name}" for member_file in member_files[1:] if member_file in roles}
    # Content is examined only now, so that no signal file that a header claims is opened.
    for file in files:
        if roles[file] == _UNCLAIMED:
            roles[file] = _classify_unclaimed(file)
            if roles[file] is None:
                recording_files[file] = [file, *_list_companion_files(file)]
        is_main_file = roles[file] is None
        if is_main_file and len(recording_files[file]) > 1:
            continue
        if (is_main_file or _is_other_file(roles[file])) and _is_output(file):
            roles[file] = OUTPUT_FILE
    recordings = {file: recording_files[file] for file in files if roles[file] is None}
    return recordings, {file: role for file in files if (role := roles[file])}


def companions(path: str | Path) -> list[Path]:
    """Return the existing files of the recording at `path`, main file first, excluding WFDB annotations."""
    main_path = _try_find_main_file(Path(path)) or Path(path)
    companion_files = _list_companion_files(main_path)
    return [main_path, *companion_files] if main_path.is_file() else companion_files


def _list_companion_files(main_path: Path) -> list[Path]:
    """Return the existing files of a recording other than `main_path`. Opening the recording reports any error."""
    files = []
    if (file_suffix := get_suffix(main_path)) in MULTI_FILE_FORMATS:
        with suppress(DataError), translate_read_errors(main_path):
            files += import_reader(file_suffix).list_companion_files(main_path)
    with suppress(DataError, OSError):
        files += filter(None, [find_sidecar(main_path)])
    return [file for file in dict.fromkeys(files) if file != main_path and file.is_file()]


def _try_find_main_file(path: Path) -> Path | None:
    with suppress(DataError), translate_read_errors(path):
        return find_main_file(path)
    return None


def _walk_directory(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory`, following symlinks but visiting each directory once.

    A hidden or unreadable directory is yielded instead of its files.
    """
    visited, walk_errors = set(), list[OSError]()
    for parent, subdirectories, files in os.walk(directory, onerror=walk_errors.append, followlinks=True):
        parent_path = Path(parent)
        resolved_path = parent_path.resolve()
        if resolved_path in visited:
            subdirectories.clear()
            continue
        visited.add(resolved_path)
        hidden_names = [name for name in subdirectories if name.startswith(".")]
        subdirectories[:] = sorted(set(subdirectories) - set(hidden_names))
        yield from (parent_path / name for name in (*files, *hidden_names))
    yield from (Path(error.filename) for error in walk_errors)


def _classify_file(file: Path, root: Path) -> str | None:
    """Return a description of `file`, which was discovered under `root`, or None if it is a recording."""
    if file.name.startswith(".") and file != root:
        return "hidden"
    if not file.is_file():
        if file.is_dir():
            return "a folder that cannot be read"
        if file.exists():
            return "a pipe or a device, not a file"
        return "a broken link" if file.is_symlink() else "no such file"
    if (file_suffix := get_suffix(file)) in HEADER_SUFFIXES:
        return _UNCLAIMED
    if file_suffix in DETECTED_BY_CONTENT:
        return None if not is_metadata_table(file) and _contains_signal(file) else _NO_RECORDING
    if file_suffix in READER_MODULES:
        return None
    if (header := file.with_suffix(".hea")).exists():
        return f"{_NO_RECORDING}; it goes with {header.name}"
    return None if _contains_signal(file) else _NO_RECORDING


def _contains_signal(file: Path) -> bool:
    with suppress(DataError), translate_read_errors(file):
        if format_key := detect_format(file):
            return import_reader(format_key).contains_signal(file)
    return False


def _classify_unclaimed(file: Path) -> str | None:
    """Describe a potential signal file that no header lists. Return None if it is a recording by itself."""
    main_path = _try_find_main_file(file)
    if main_path is None:
        return f"a {get_suffix(file)} with no header"
    if main_path != file:
        return f"part of {main_path.name}"
    return None if _contains_signal(file) else _NO_RECORDING


def _is_other_file(role: str | None) -> bool:
    """Return whether `role` describes a regular file that belongs to no recording."""
    return role is not None and (role == _NO_RECORDING or role.endswith("with no header"))


def _is_output(file: Path) -> bool:
    """Return whether a medts command wrote `file`, judged by content because `--out` accepts any name."""
    if _ANNOTATION_SUFFIX.fullmatch(file.suffix):
        return True
    with suppress(OSError):
        return file.is_file() and any(output_format.matches(file) for output_format in OutputFormat)
    return False


def _deduplicate_paths(recordings: list[Path], roles: dict[Path, str | None]) -> list[Path]:
    """Return `recordings` without equivalent paths, such as `a/x.edf` and `b/../a/x.edf`; record those in `roles`."""
    first_path_by_absolute: dict[str, Path] = {}
    for file in recordings:
        absolute_path = os.path.abspath(file)  # noqa: PTH100 - symlinks remain distinct
        first_path = first_path_by_absolute.setdefault(absolute_path, file)
        if first_path != file:
            roles[file] = f"the same file as {first_path}"
    return list(first_path_by_absolute.values())
