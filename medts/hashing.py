"""File hashes for provenance."""

import hashlib
from collections.abc import Container
from pathlib import Path


def compute_file_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 17):  # `file_digest` would zero a larger buffer for each small file.
            digest.update(block)
    return digest.hexdigest()


def compute_tree_sha256(path: Path, pattern: str = "*", excluded_paths: Container[Path] = ()) -> dict[str, str]:
    """Return the digest of the file `path`, or of each file under the directory `path`, by relative POSIX path.

    In a directory, only files that match the glob `pattern` and are not in `excluded_paths` are hashed.
    """
    if path.is_file():
        return {path.name: compute_file_sha256(path)}
    files = (file for file in sorted(path.rglob(pattern)) if file not in excluded_paths and file.is_file())
    return {file.relative_to(path).as_posix(): compute_file_sha256(file) for file in files}


def compute_fingerprint(*values: object) -> str:
    """Return the SHA-256 digest of the `repr` of `values`, which must be identical across processes."""
    return hashlib.sha256(repr(values).encode()).hexdigest()
