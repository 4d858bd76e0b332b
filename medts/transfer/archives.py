"""Read a zip, a tar file or a directory through one interface, and write reproducible zips."""

import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from multiprocessing.util import Finalize
from pathlib import Path
from tempfile import mkdtemp
from threading import get_ident

from medts.errors import DataError
from medts.expansion import check_compression_ratio, check_gzip_compression_ratio, open_zip, read_zip_member

MAX_MEMBERS = 1_000_000
MAX_MEMBER_BYTES = 1 << 30

_GZIP_MAGIC = b"\x1f\x8b"
_READ_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


@dataclass(frozen=True, eq=False)
class Archive:
    """A read-only tree of files, called members."""

    path: Path
    member_names: dict[str, None]
    """Relative paths with forward slashes, sorted. The dict serves as an ordered set."""
    _read_bytes: Callable[[str], bytes]

    def read_member(self, name: str) -> bytes:
        """Return the content of the member `name`. Raise `DataError` if it is missing or corrupt."""
        if name not in self.member_names:
            raise DataError(f"{self.path}: the file {name} is missing.")
        try:
            return self._read_bytes(name)
        except _READ_ERRORS as error:
            raise DataError(f"{self.path}: {name} cannot be read ({error}). Replace it with an intact copy.") from None

    def select_subtree(self, marker_name: str) -> Archive:
        """Return a view rooted at the shallowest directory that contains the file `marker_name`."""
        marker_paths = [name for name in self.member_names if f"/{name}".endswith(f"/{marker_name}")]
        if not marker_paths:
            raise DataError(f"{self.path}: the publisher's {marker_name} is missing. Use a complete copy.")
        prefix = min(marker_paths, key=lambda name: name.count("/")).removesuffix(marker_name)
        member_names = dict.fromkeys(name.removeprefix(prefix) for name in self.member_names if name.startswith(prefix))
        return Archive(self.path, member_names, lambda name: self._read_bytes(prefix + name))

    @contextmanager
    def extract_members(self, names: Iterable[str]) -> Iterator[Path]:
        """Yield a temporary directory that contains the members `names` under their base names."""
        directory = _get_temporary_directory(os.getpid(), get_ident())
        name_by_path = {directory / Path(name).name: name for name in names}
        try:
            for path, name in name_by_path.items():
                path.write_bytes(self.read_member(name))
            yield directory
        finally:
            for path in name_by_path:
                path.unlink(missing_ok=True)


@cache
def _get_temporary_directory(_process_id: int, _thread_id: int) -> Path:
    """Return one directory per process and thread, as removing a directory is slower than reading a recording."""
    directory = mkdtemp(prefix="medts-")
    # Unlike atexit, Finalize also runs in a worker process.
    Finalize(None, shutil.rmtree, (directory,), {"ignore_errors": True}, exitpriority=0)
    return Path(directory)


def open_archive(path: Path) -> Archive:
    """Open the zip, tar file or directory at `path` without extracting it.

    Raise `DataError` if a zip or tar file is corrupt, exceeds a size limit or has a member outside its root.
    """
    try:
        if path.is_dir():
            return _open_directory(path)
        archive = _open_zip(path) if zipfile.is_zipfile(path) else _open_tar(path)
    except DataError as error:
        raise DataError(f"{path}: {error}. If you trust it, extract it and specify the directory.") from None
    except _READ_ERRORS as error:
        raise DataError(f"{path}: expected an intact zip, tar or tar.gz file, or a directory ({error}).") from None
    for name in archive.member_names:
        check_member_name(name, path)
    return archive


def open_cached_archive(path: Path) -> Archive:
    """Open the archive at `path` once per process, and again if it changes.

    The cache key includes the process ID, as a forked child must not share its parent's file offset.
    """
    try:
        stat = path.stat()
    except OSError as error:
        raise DataError(f"{path}: cannot be opened ({error.strerror}).") from None
    return _open_archive_version(path, os.getpid(), stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_size)


@lru_cache(maxsize=4)
def _open_archive_version(path: Path, *_cache_key: int) -> Archive:
    return open_archive(path)


def write_reproducible_zip(output_path: Path, members: Iterable[tuple[str, bytes]]) -> None:
    """Write the (name, content) pairs `members` to a zip at `output_path`, atomically.

    The bytes depend only on `members`: timestamps are fixed, and there is no compression, which varies with zlib.
    """
    output_path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = output_path.with_name(output_path.name + ".part")
    try:
        with zipfile.ZipFile(partial_path, "w") as zip_file:
            for name, content in members:
                member = zipfile.ZipInfo(name)
                member.create_system = 3  # Unix, on every platform
                member.external_attr = 0o644 << 16
                zip_file.writestr(member, content)
        partial_path.replace(output_path)
    finally:
        partial_path.unlink(missing_ok=True)


def check_member_name(name: str, source_name: object) -> None:
    """Raise `DataError`, prefixed with `source_name`, if the path `name` is absolute or contains `..`."""
    components = name.replace("\\", "/").split("/")
    if ".." in components or not components[0] or ":" in components[0]:
        raise DataError(f"{source_name}: expected a relative path without '..', got {name!r}. Do not trust this file.")


def _open_directory(path: Path) -> Archive:
    member_names = []
    for directory, _, filenames in os.walk(path, followlinks=True):
        member_names += [Path(directory, filename).relative_to(path).as_posix() for filename in filenames]
    return Archive(path, dict.fromkeys(sorted(member_names)), lambda name: (path / name).read_bytes())


def _open_zip(path: Path) -> Archive:
    zip_file = open_zip(path)
    member_sizes = ((member.filename, member.file_size) for member in zip_file.infolist() if not member.is_dir())
    return Archive(path, _collect_member_names(member_sizes), partial(read_zip_member, zip_file))


def _open_tar(path: Path) -> Archive:
    with path.open("rb") as file:
        is_gzipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    if is_gzipped:
        check_gzip_compression_ratio(path)
    tar_file = tarfile.open(path, "r:gz" if is_gzipped else "r:")  # noqa: SIM115 - open while the archive is in use
    # Only regular files are listed, as a link can point outside the archive.
    member_names = _collect_member_names((member.name, member.size) for member in tar_file if member.isfile())
    members = {member.name: member for member in tar_file if member.isfile()}
    check_compression_ratio(
        sum(member.size for member in members.values()), path.stat().st_size
    )  # Members may be sparse.
    return Archive(path, member_names, lambda name: tar_file.extractfile(members[name]).read())  # type: ignore[union-attr]


def _collect_member_names(member_sizes: Iterable[tuple[str, int]]) -> dict[str, None]:
    """Return the sorted names in `member_sizes`. Raise `DataError` as soon as a count or size limit is exceeded."""
    names = []
    for name, size_bytes in member_sizes:
        names.append(name)
        if not 0 <= size_bytes <= MAX_MEMBER_BYTES or len(names) > MAX_MEMBERS:
            raise DataError(f"it exceeds the limit of {MAX_MEMBERS:,} files or {MAX_MEMBER_BYTES:,} bytes per file")
    return dict.fromkeys(sorted(names))
