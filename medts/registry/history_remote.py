"""Versions of the split history in DVC's cache and on its remote.

`dvc push` sends a version as an ordinary output. `medts release` sends it to `REMOTE_DIRECTORY`, which `dvc gc --cloud`
does not touch. There it is encrypted with a key derived from its ID, so the remote alone reveals no subject.
"""

import base64
import gzip
import hashlib
import io
from collections.abc import Iterable
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken

from medts.errors import DownloadError
from medts.registry.history_versions import HistoryVersion, verify_version
from medts.registry.storage import Copy, Location, Storage, translate_remote_errors

REMOTE_DIRECTORY = ("medts", "split-history")


class HistoryRemote:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.error: DownloadError | None = None
        """The error after which `fetch_version` stopped querying the remote."""

    def fetch_version(self, version_id: str) -> HistoryVersion | None:
        """Return the version `version_id` from the nearest valid copy, or None if none can be reached."""
        try:
            for location in self.storage.iterate_locations(include_remote=not self.error):
                if copy := location.find_dvc_copy(version_id.partition("/")[2]):
                    with copy.open_file() as file:
                        if version := verify_version(version_id, file.read()):
                            return version
            if not self.error and self.storage.remote:
                return _fetch_encrypted(self.storage.remote, version_id)
        except DownloadError as error:
            self.error = error
        return None

    def push_versions(self, versions: Iterable[HistoryVersion]) -> None:
        """Upload each of `versions` that the remote has no valid copy of. Without a remote, do nothing."""
        if not (remote := self.storage.remote):
            return
        for version in versions:
            if not _fetch_encrypted(remote, version.id):
                token = _create_cipher(version.id).encrypt(gzip.compress(version.content))
                with translate_remote_errors(remote.root):
                    remote.fs.upload_fobj(io.BytesIO(token), _get_remote_path(remote, version.id))


def _fetch_encrypted(remote: Location, version_id: str) -> HistoryVersion | None:
    path = _get_remote_path(remote, version_id)
    with translate_remote_errors(remote.root):
        if not remote.fs.exists(path):
            return None
    with Copy(remote.fs, path).open_file() as file:
        token = file.read()
    with suppress(InvalidToken):
        return verify_version(version_id, gzip.decompress(_create_cipher(version_id).decrypt(token)))
    return None


def _get_remote_path(remote: Location, version_id: str) -> str:
    return remote.fs.join(remote.root, *REMOTE_DIRECTORY, hashlib.sha256(f"name:{version_id}".encode()).hexdigest())


def _create_cipher(version_id: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(f"key:{version_id}".encode()).digest()))
