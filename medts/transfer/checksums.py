"""Parse and verify publishers' SHA-256 checksums."""

import hashlib
import re

from medts.errors import DataError


def parse_checksums(content: bytes, source_name: object) -> dict[str, str]:
    """Map each path in `content`, a `SHA256SUMS.txt`, to its hex digest. `source_name` prefixes error messages."""
    checksums = {}
    for line_number, line in enumerate(content.decode(errors="replace").splitlines(), 1):
        if match := re.fullmatch(r"(?P<digest>[0-9a-f]{64}) [ *]?(?P<path>.+)", line):
            checksums[match["path"]] = match["digest"]
        elif line.strip():
            raise DataError(f"{source_name}: expected a SHA-256 and a path on line {line_number}, got {line[:80]!r}.")
    return checksums


def verify_sha256(content: bytes, expected_sha256: str, source_name: object) -> None:
    """Raise `DataError`, prefixed with `source_name`, if the hex digest of `content` is not `expected_sha256`."""
    actual_sha256 = hashlib.sha256(content).hexdigest()
    if actual_sha256 != expected_sha256:
        raise DataError(
            f"{source_name}: expected SHA-256 {expected_sha256}, got {actual_sha256}. "
            "Download the file again from its publisher."
        )
