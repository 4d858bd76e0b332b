"""Protect releases from `dvc gc`, and push the files that identify no subject to the DVC remote."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from configobj import ConfigObj
from dvc.fs import localfs

from medts.errors import DownloadError
from medts.hashing import compute_fingerprint
from medts.registry.catalogue import Catalogue, Release, ReleaseRecord
from medts.registry.history_store import push_history
from medts.registry.storage import ARCHIVE_PARTS, DVC_STORE_PARTS, Copy

DVC_CONFIG = ".dvc/config"


def archive_new_files(catalogue: Catalogue, record: ReleaseRecord, source_paths: dict[str, Path]) -> None:
    """Copy each file of `record` from its path in `source_paths` to the local archive."""
    storage = catalogue.storage
    for path, source_path in source_paths.items():
        if not storage.is_archived(record.get_hashes(path), storage.cache):
            storage.archive_copy(Copy(localfs, str(source_path)), record.get_hashes(path), storage.cache)


def archive_releases(catalogue: Catalogue, *, include_remote: bool = False) -> None:
    """Add the releases of medts 0.2.0 and earlier to the local archive, and replace corrupt copies in it.

    A file without any valid copy is skipped, and an audit reports it. `include_remote` also reads from the remote.
    """
    storage = catalogue.storage
    for release in catalogue.releases:
        if release.record.subject_key and not catalogue.has_private_files(release):
            continue  # Another workspace made this release, and has archived it.
        for path in release.record.sha256:
            hashes = release.record.get_hashes(path)
            if storage.is_archived(hashes, storage.cache):
                continue
            if source := storage.find_valid_copy(hashes, include_remote=include_remote):
                storage.archive_copy(source, hashes, storage.cache)


def push_releases(catalogue: Catalogue, current_releases: Sequence[Release]) -> int:
    """Send the shareable files of all releases to the remote's archive, and return the number of files sent.

    The remote's copies of `current_releases` are read and replaced if corrupt; for other releases, existence suffices.
    Bundles also go to DVC's store, from which `dvc artifacts get` reads them. The split history is sent too.
    """
    storage, sent_count = catalogue.storage, 0
    assert storage.remote
    for release in catalogue.releases:
        for path in release.shareable_paths:
            hashes = release.record.get_hashes(path)
            if release in current_releases:
                is_present = storage.is_archived(hashes, storage.remote)
            else:
                is_present = storage.remote.find_archived_copy(hashes) is not None
            if not is_present and (source := storage.find_valid_copy(hashes)):
                storage.archive_copy(source, hashes, storage.remote)
                sent_count += 1
    storage.push_dvc_objects(
        {
            md5
            for release in catalogue.releases
            for path in (*release.shareable_paths, release.bundle.as_posix())
            if (md5 := release.record.md5.get(path))
        }
    )
    push_history(catalogue.workspace, storage)
    return sent_count


def prepare_remote(catalogue: Catalogue) -> None:
    """Create a directory remote on its first use. Raise `DownloadError` if it was used before and is now absent."""
    require_mounted_remote(catalogue)
    if remote_directory := catalogue.storage.remote_directory:
        remote_directory.joinpath(*ARCHIVE_PARTS).mkdir(parents=True, exist_ok=True)
        marker_path = _get_marker_path(catalogue, remote_directory)
        marker_path.parent.mkdir(parents=True, exist_ok=True)
        marker_path.touch()


def require_mounted_remote(catalogue: Catalogue) -> None:
    """Raise `DownloadError` if a directory remote that has received a release contains no store.

    Such a directory is missing or empty because its file system is not mounted.
    """
    storage = catalogue.storage
    remote_directory = storage.remote_directory
    if not remote_directory:
        return
    if any(remote_directory.joinpath(*parts).is_dir() for parts in (ARCHIVE_PARTS, DVC_STORE_PARTS)):
        return
    if _get_marker_path(catalogue, remote_directory).exists() or _is_remote_in_release_commit(catalogue):
        raise DownloadError(
            f"the DVC remote {storage.remote_name}: cannot be reached ({remote_directory} has received releases, and "
            "is now missing or empty). Mount it, and try again. To start an empty remote there instead, create the "
            f"directory {remote_directory.joinpath(*ARCHIVE_PARTS)}."
        )


def _get_marker_path(catalogue: Catalogue, remote_directory: Path) -> Path:
    """Return the path of the file whose existence records that this workspace has used `remote_directory`."""
    return Path(catalogue.storage.cache.root, ARCHIVE_PARTS[0], "remotes", compute_fingerprint(str(remote_directory)))


def _is_remote_in_release_commit(catalogue: Catalogue) -> bool:
    """Return whether a release was made with the current default remote. A clone has no marker file to tell that."""

    def read_default_url(fs: Any, path: str) -> str | None:
        with suppress(FileNotFoundError, KeyError), fs.open(path, "rb") as file:
            config = ConfigObj(file)
            return config[f'remote "{config["core"]["remote"]}"']["url"]
        return None

    current_url = read_default_url(localfs, str(catalogue.workspace.root / DVC_CONFIG))
    commits = {release.commit for release in catalogue.releases}
    return current_url is not None and any(
        read_default_url(catalogue.repo.scm.get_fs(commit), DVC_CONFIG) == current_url for commit in commits
    )
