"""Find the file that a header names."""

from pathlib import Path, PureWindowsPath


def find_sibling_file(header_path: Path, name: str, default_suffix: str) -> Path:
    """Return the file `name` in the directory of `header_path`; no other directory is searched.

    The header of a renamed recording contains stale names, so the fallback is the stem of `header_path` with the suffix
    of `name`, or else `default_suffix`.
    """
    declared_path = PureWindowsPath(name)
    file = header_path.parent / declared_path.name
    return file if file.is_file() else header_path.with_suffix(declared_path.suffix or default_suffix)
