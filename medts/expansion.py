"""The limit on the decompressed size of archives, workbooks and recordings."""

import gzip
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from medts.errors import DataError

MAX_COMPRESSION_RATIO = 200
ALWAYS_ALLOWED_BYTES = 64 << 20
"""`MAX_COMPRESSION_RATIO` applies only above this decompressed size."""
DECOMPRESSION_CHUNK_BYTES = 1 << 20
"""The number of bytes to decompress between two checks of the limit."""


def check_compression_ratio(uncompressed_bytes: int, compressed_bytes: int) -> None:
    """Raise `DataError` if `uncompressed_bytes` exceeds both 64 MiB and 200 times `compressed_bytes`.

    The message contains no path; the caller adds it.
    """
    max_bytes = max(ALWAYS_ALLOWED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes)
    if uncompressed_bytes > max_bytes:
        raise DataError(
            f"it unpacks to at least {uncompressed_bytes:,} bytes, "
            f"and the limit for a file of its size is {max_bytes:,}"
        )


def check_gzip_compression_ratio(path: Path) -> None:
    """Check the compression ratio of the gzip file at `path` by decompressing it, as its size field is unreliable."""
    compressed_bytes = path.stat().st_size
    with gzip.open(path) as gzip_file:
        while gzip_file.read(DECOMPRESSION_CHUNK_BYTES):
            check_compression_ratio(gzip_file.tell(), compressed_bytes)


def open_zip(path: Path) -> ZipFile:
    """Open the zip at `path` and check its compression methods and its declared member sizes.

    Read members with `read_zip_member`, which enforces the declared size.
    """
    zip_file = ZipFile(path)
    check_compression_ratio(sum(member.file_size for member in zip_file.infolist()), path.stat().st_size)
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in zip_file.infolist()):
        raise DataError("it is not compressed with Deflate, the only method whose output size can be limited")
    return zip_file


def read_zip_member(zip_file: ZipFile, member_name: str) -> bytes:
    """Return the content of `member_name` in `zip_file`, without decompressing beyond its declared size."""
    with zip_file.open(member_name) as member:
        return member.read(zip_file.getinfo(member_name).file_size + 1)
