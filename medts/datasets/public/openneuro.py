"""Download files of an OpenNeuro snapshot and verify them against the hashes in its listing."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from medts.errors import DataError
from medts.transfer.archives import check_member_name
from medts.transfer.download import (
    RemoteFile,
    RetryableError,
    create_retrier,
    delete_on_data_error,
    download_files,
    post_json,
)

SITE_URL = "https://openneuro.org"


def download_snapshot(dataset_id: str, tag: str, is_requested: Callable[[str], bool], output_directory: Path) -> None:
    """Download the files of snapshot `tag` of `dataset_id` whose paths satisfy `is_requested` to `output_directory`.

    A large file's listed `id` is its git-annex key, which contains its SHA-256; a small file's is its git hash.
    """
    retrier = create_retrier()
    listing = retrier(_fetch_listing, dataset_id, tag)
    metadata_by_name = {metadata["filename"]: metadata for metadata in listing if is_requested(metadata["filename"])}
    remote_files = {}
    for name, metadata in sorted(metadata_by_name.items()):
        check_member_name(name, f"{SITE_URL}: {dataset_id}")
        fallback_url = f"{SITE_URL}/crn/datasets/{dataset_id}/snapshots/{tag}/files/{name.replace('/', ':')}"
        annex_key = re.match(r"SHA256E?-s\d+--([0-9a-f]{64})", metadata["id"])
        expected_sha256 = annex_key[1] if annex_key else None
        remote_files[name] = RemoteFile([*metadata["urls"][:1], fallback_url], output_directory / name, expected_sha256)
    download_files(list(remote_files.values()), dataset_id)
    for name, remote_file in remote_files.items():
        if remote_file.expected_sha256 is None:
            with delete_on_data_error(remote_file.output_path):
                _check_git_hash(remote_file.output_path, metadata_by_name[name]["id"])


def _fetch_listing(dataset_id: str, tag: str) -> list[dict[str, Any]]:
    url = f"{SITE_URL}/crn/graphql"
    selection = "{ files(recursive: true) { id filename urls } }"
    query = f'{{ snapshot(datasetId: "{dataset_id}", tag: "{tag}") {selection} }}'
    response = post_json(url, {"query": query})
    match response:
        case {"data": {"snapshot": {"files": [_, *_] as files}}} if not response.get("errors"):
            return files
        case _:  # The API also reports its timeouts in the response body.
            raise RetryableError(f"{url}: expected the files of {dataset_id} {tag}, got {str(response)[:200]}")


def _check_git_hash(path: Path, expected_hash: str) -> None:
    content = path.read_bytes()
    actual_hash = hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
    if actual_hash != expected_hash:
        raise DataError(f"{path.name}: expected git hash {expected_hash}, got {actual_hash}.")
