"""The stores that hold a release's files, in the workspace's DVC cache directory and on its DVC remote.

Each location has two stores. DVC's own is addressed by MD5, and `dvc gc` deletes from it. The release archive is
addressed by SHA-256, and is a sibling directory of DVC's store, which no form of `dvc gc` scans.
"""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from dvc.data_cloud import Remote
from dvc.fs import localfs
from dvc.repo import Repo
from dvc_data.hashfile.hash_info import HashInfo
from dvc_objects.db import ObjectDB

from medts.errors import DownloadError
from medts.hashing import compute_file_sha256
from medts.registry.git import run_git

DVC_STORE_PARTS = ("files", "md5")
ARCHIVE_PARTS = ("medts", "releases")


class FileHashes(NamedTuple):
    sha256: str
    md5: str | None
    """None for a file that is not a DVC output."""


@dataclass(frozen=True)
class Copy:
    """One stored copy of a file."""

    fs: Any
    path: str

    @contextmanager
    def open_file(self) -> Iterator[BufferedIOBase]:
        with translate_remote_errors(self.path), self.fs.open(self.path, "rb") as file:
            yield file


class Location:
    """A DVC cache directory or a DVC remote, at `root` in the file system `fs`."""

    def __init__(self, fs: Any, root: str) -> None:
        self.fs, self.root = fs, root
        self.dvc_store = ObjectDB(fs, fs.join(root, *DVC_STORE_PARTS))
        self.archive = ObjectDB(fs, fs.join(root, *ARCHIVE_PARTS))

    def find_dvc_copy(self, md5: str | None) -> Copy | None:
        return self._find_copy(self.dvc_store, md5) if md5 else None

    def find_archived_copy(self, hashes: FileHashes) -> Copy | None:
        return self._find_copy(self.archive, hashes.sha256)

    def find_copies(self, hashes: FileHashes) -> list[Copy]:
        return [copy for copy in (self.find_archived_copy(hashes), self.find_dvc_copy(hashes.md5)) if copy]

    def _find_copy(self, store: ObjectDB, digest: str) -> Copy | None:
        path = store.oid_to_path(digest)
        with translate_remote_errors(self.root):
            return Copy(self.fs, path) if self.fs.exists(path) else None


class Storage:
    """Access to the locations of `repo`. Reading takes no DVC lock, so a release loads while the pipeline runs."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.cache = Location(localfs, repo.cache.local_cache_dir)
        self._sha256_by_path: dict[str, str] = {}

    @property
    def remote_name(self) -> str | None:
        return self.repo.config["core"].get("remote")

    @property
    def remote_directory(self) -> Path | None:
        """The path of the default remote, if it is a directory in the local file system."""
        if self.remote_name and self._dvc_remote.fs.protocol == "local":
            return Path(self._dvc_remote.path)
        return None

    @cached_property
    def remote(self) -> Location | None:
        """The default remote. A missing directory raises `DownloadError`, because it may be an unmounted share."""
        if not self.remote_name:
            return None
        if self.remote_directory and not self.remote_directory.is_dir():
            raise DownloadError(
                f"the DVC remote {self.remote_name}: cannot be reached ({self.remote_directory} does not exist). "
                "Mount it, and try again."
            )
        return Location(self._dvc_remote.fs, self._dvc_remote.path)

    def iterate_locations(self, *, include_remote: bool = True) -> Iterator[Location]:
        """Yield the nearest location first. The remote is contacted only if the caller iterates that far."""
        yield self.cache
        if self._origin_cache:
            yield self._origin_cache
        if include_remote and self.remote:
            yield self.remote

    def find_valid_copy(self, hashes: FileHashes, *, include_remote: bool = True) -> Copy | None:
        """Return the nearest copy whose content matches `hashes`, or None."""
        for location in self.iterate_locations(include_remote=include_remote):
            for copy in location.find_copies(hashes):
                if self.compute_sha256(copy) == hashes.sha256:
                    return copy
        return None

    def compute_sha256(self, copy: Copy) -> str:
        """Hash `copy` once, however many releases share it."""
        if copy.path not in self._sha256_by_path:
            with copy.open_file() as file:
                self._sha256_by_path[copy.path] = hashlib.file_digest(file, "sha256").hexdigest()
        return self._sha256_by_path[copy.path]

    def restore_file(self, hashes: FileHashes, target: Path) -> bool:
        """Write a valid copy to `target`, and return whether there was one."""
        if target.exists() and compute_file_sha256(target) == hashes.sha256:
            return True
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent.parent) as temporary_directory:
            partial_path = Path(temporary_directory, target.name)
            for copy in (copy for location in self.iterate_locations() for copy in location.find_copies(hashes)):
                with copy.open_file() as source, partial_path.open("wb") as file:
                    shutil.copyfileobj(source, file)
                if compute_file_sha256(partial_path) == hashes.sha256:
                    partial_path.replace(target)
                    return True
        return False

    def is_archived(self, hashes: FileHashes, location: Location) -> bool:
        """Return whether the archive at `location` has a copy whose content matches `hashes`."""
        copy = location.find_archived_copy(hashes)
        return copy is not None and self.compute_sha256(copy) == hashes.sha256

    def archive_copy(self, source: Copy, hashes: FileHashes, location: Location) -> None:
        """Write `source` to the archive at `location`, replacing any corrupt copy, and read it back."""
        with source.open_file() as file, translate_remote_errors(location.root):
            location.archive.add_bytes(hashes.sha256, file)  # type: ignore[arg-type]
        archived_path = location.archive.oid_to_path(hashes.sha256)
        self._sha256_by_path.pop(archived_path, None)
        if not self.is_archived(hashes, location):
            raise DownloadError(f"{archived_path}: differs from {source.path}, which was copied there. Try again.")

    def push_dvc_objects(self, md5s: Iterable[str]) -> None:
        """Send those of the cached objects `md5s` that DVC's store on the remote lacks."""
        objects = [HashInfo("md5", md5) for md5 in md5s if self.cache.find_dvc_copy(md5)]
        with translate_remote_errors(f"the DVC remote {self.remote_name}"):
            result = self.repo.cloud.push(objects, odb=self.repo.cloud.get_remote_odb())
        if result.failed:
            raise DownloadError(f"the DVC remote {self.remote_name}: refused {len(result.failed)} files. Try again.")

    @cached_property
    def _dvc_remote(self) -> Remote:
        with translate_remote_errors(f"the DVC remote {self.remote_name}"):
            return self.repo.cloud.get_remote()

    @cached_property
    def _origin_cache(self) -> Location | None:
        """The cache of the workspace that this one was cloned from, so that a local clone needs no remote."""
        root = Path(self.repo.root_dir)
        origin = run_git(root, "config", "--default=", "remote.origin.url").removeprefix("file://")
        return Location(localfs, str(root / origin / ".dvc" / "cache")) if origin else None


@contextmanager
def translate_remote_errors(location_name: str) -> Iterator[None]:
    """Convert any exception to `DownloadError`; the file systems of DVC's remotes share no exception base class."""
    try:
        yield
    except DownloadError:
        raise
    except Exception as error:
        raise DownloadError(f"{location_name}: cannot be reached ({error}). Check it, and try again.") from None
