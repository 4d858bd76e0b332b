"""Streaming HTTP downloads with resumption, retries and checksums. A file gets its final name only when complete."""

import logging
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from medts.errors import DataError, DownloadError
from medts.hashing import compute_file_sha256
from medts.transfer.progress import ProgressCallback, track_progress

MAX_ATTEMPTS = 6
"""Consecutive failed attempts per URL. An attempt that extends the partial file beyond its maximum resets the count."""
INITIAL_BACKOFF_S = 1.0
MAX_BACKOFF_S = 120.0
TIMEOUT_S = 60.0
MAX_CONNECTIONS = 8
USER_AGENT = "medts"  # Some servers reject the default user agents of HTTP libraries.

_RETRYABLE_STATUSES = (HTTPStatus.ACCEPTED, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_RANGE_REJECTED_STATUSES = (HTTPStatus.FORBIDDEN, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RemoteFile:
    """A file to download. `urls` are alternatives, in order of preference."""

    urls: Sequence[str]
    output_path: Path
    expected_sha256: str | None = None


class RetryableError(DownloadError):
    """A transient failure: another request to the same URL may succeed."""

    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


def download_file(remote_file: RemoteFile) -> Path:
    """Download `remote_file`, unless a valid copy is at its output path, and return that path."""
    with _create_client() as client, track_progress(remote_file.output_path.name, "bytes") as report_progress:
        _download_from_any_url(client, remote_file, report_progress)
    return remote_file.output_path


def download_files(remote_files: Sequence[RemoteFile], title: str) -> None:
    """Download `remote_files` concurrently, and stop at the first failure. `title` labels the progress bar."""
    with (
        _create_client() as client,
        track_progress(title, "files") as report_progress,
        ThreadPoolExecutor(MAX_CONNECTIONS) as pool,
    ):
        results = pool.map(lambda file: _download_from_any_url(client, file, lambda *_: None), remote_files)
        for completed_count, _ in enumerate(results, 1):
            report_progress(completed_count, len(remote_files))


@contextmanager
def delete_on_data_error(downloaded_path: Path) -> Iterator[None]:
    """Delete `downloaded_path` if the block raises `DataError`, so that later runs do not reuse an invalid file."""
    try:
        yield
    except DataError as error:
        downloaded_path.unlink()
        raise DownloadError(f"{error} The download was deleted; run again to repeat it.") from None


def post_json(url: str, body: object) -> Any:
    """POST `body` as JSON to `url` once, and return the parsed response.

    Wrap this call and the validation of its result in `create_retrier`.
    """
    with _create_client() as client, _translate_http_errors(url):
        response = client.post(url, json=body)
    _check_response(url, response)
    try:
        return response.json()
    except ValueError:
        raise RetryableError(f"{url}: expected JSON, got {response.text[:80]!r}") from None


def create_retrier(partial_path: Path | None = None) -> Retrying:
    """Return a callable that retries a function on `RetryableError`, with exponential backoff or `Retry-After`.

    It stops after `MAX_ATTEMPTS` consecutive attempts in which the file at `partial_path` reaches no new maximum size.
    """
    max_size = _get_file_size(partial_path)
    failure_count = 0

    def should_stop(_: RetryCallState) -> bool:
        nonlocal max_size, failure_count
        size = _get_file_size(partial_path)
        failure_count = 0 if size > max_size else failure_count + 1
        max_size = max(max_size, size)
        return failure_count >= MAX_ATTEMPTS

    def compute_delay(state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        retry_after_s = getattr(error, "retry_after_s", 0)
        backoff_s = wait_exponential(INITIAL_BACKOFF_S)(state)
        return min(max(retry_after_s, backoff_s), MAX_BACKOFF_S)

    def log_retry(state: RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        log.warning("%s; retrying in %.0f s", error, state.upcoming_sleep)

    return Retrying(
        retry=retry_if_exception_type(RetryableError),
        stop=should_stop,
        wait=compute_delay,
        before_sleep=log_retry,
        reraise=True,
    )


def _create_client() -> httpx.Client:
    headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity"}  # Range offsets must refer to unencoded bytes.
    return httpx.Client(headers=headers, timeout=TIMEOUT_S, follow_redirects=True)


@contextmanager
def _translate_http_errors(url: str) -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as error:
        raise RetryableError(f"{url}: {str(error) or type(error).__name__}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise DownloadError(f"{url}: {error}") from None


def _get_file_size(path: Path | None) -> int:
    return path.stat().st_size if path and path.exists() else 0


def _download_from_any_url(client: httpx.Client, remote_file: RemoteFile, report_progress: ProgressCallback) -> None:
    output_path, expected_sha256 = remote_file.output_path, remote_file.expected_sha256
    if output_path.exists() and (expected_sha256 is None or compute_file_sha256(output_path) == expected_sha256):
        return
    output_path.unlink(missing_ok=True)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    partial_file = _PartialFile(output_path)
    error_lines = []
    for url in remote_file.urls:
        retrier = create_retrier(partial_file.path)
        try:
            retrier(_try_download, client, url, partial_file, expected_sha256, report_progress)
        except DownloadError as error:
            error_lines.append(f"\n  {error}")
        else:
            partial_file.path.replace(output_path)
            partial_file.delete_files()
            return
    raise DownloadError(
        f"{output_path.name}: the download failed from every URL.{''.join(error_lines)}\n"
        "Run again to resume, or put the dataset in a mirror."
    )


class _PartialFile:
    """An incomplete download, and a sidecar file with its HTTP validator: a strong ETag or a Last-Modified date."""

    def __init__(self, output_path: Path) -> None:
        self.path = output_path.with_name(output_path.name + ".part")
        self.validator_path = output_path.with_name(output_path.name + ".part-tag")

    def build_resume_headers(self, has_checksum: bool) -> dict[str, str]:
        """Return the headers that request the remaining bytes, or none if the download must restart.

        Without a validator or `has_checksum`, a concatenation of two versions of the file would go undetected.
        """
        validator = self.validator_path.read_text() if self.validator_path.exists() else ""
        size = _get_file_size(self.path)
        if size == 0 or not (validator or has_checksum):
            return {}
        headers = {"Range": f"bytes={size}-"}
        if validator:
            headers["If-Range"] = validator
        return headers

    def restart_download(self, response_headers: httpx.Headers) -> None:
        """Truncate the file and store the validator from `response_headers`."""
        self.path.write_bytes(b"")
        etag = response_headers.get("ETag", "")
        is_strong_etag = etag.startswith('"')
        self.validator_path.write_text(etag if is_strong_etag else response_headers.get("Last-Modified", ""))

    def delete_files(self) -> None:
        self.path.unlink(missing_ok=True)
        self.validator_path.unlink(missing_ok=True)


def _try_download(
    client: httpx.Client,
    url: str,
    partial_file: _PartialFile,
    expected_sha256: str | None,
    report_progress: ProgressCallback,
) -> None:
    resume_headers = partial_file.build_resume_headers(has_checksum=expected_sha256 is not None)
    with _translate_http_errors(url), client.stream("GET", url, headers=resume_headers) as response:
        if resume_headers and response.status_code in _RANGE_REJECTED_STATUSES:
            with client.stream("GET", url) as full_response:
                _check_response(url, full_response)  # If this fails, the partial file remains for the next URL.
                _receive_body(url, full_response, partial_file, report_progress)
        else:
            _check_response(url, response)
            _receive_body(url, response, partial_file, report_progress)
    if not expected_sha256:
        return
    actual_sha256 = compute_file_sha256(partial_file.path)
    if actual_sha256 != expected_sha256:
        partial_file.delete_files()
        message = f"{url}: expected SHA-256 {expected_sha256}, got {actual_sha256}"
        if resume_headers:  # The bytes from the earlier attempt may have been stale.
            raise RetryableError(message)
        raise DownloadError(message)


def _check_response(url: str, response: httpx.Response) -> None:
    """Raise `RetryableError` or `DownloadError` unless `response` has status 200 or 206 and is not HTML."""
    status = response.status_code
    message = f"{url}: expected HTTP 200 or 206, got {status} {response.reason_phrase}"
    if status in _RETRYABLE_STATUSES or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        retry_after = response.headers.get("Retry-After", "")
        raise RetryableError(message, int(retry_after) if retry_after.isdecimal() else 0)
    if status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        raise DownloadError(message)
    if response.headers.get("Content-Type", "").startswith("text/html"):
        raise RetryableError(f"{url}: expected the file, got an HTML page")


def _receive_body(
    url: str, response: httpx.Response, partial_file: _PartialFile, report_progress: ProgressCallback
) -> None:
    """Write the body of `response` to `partial_file`: overwrite it on status 200, append to it on 206."""
    if response.status_code == HTTPStatus.OK:
        partial_file.restart_download(response.headers)
        total_bytes = int(response.headers.get("Content-Length", 0)) or None
    else:
        range_match = re.fullmatch(
            r"bytes (?P<start>\d+)-\d+/(?P<total>\d+)", response.headers.get("Content-Range", "")
        )
        if not range_match or int(range_match["start"]) != _get_file_size(partial_file.path):
            partial_file.delete_files()
            raise RetryableError(f"{url}: Content-Range does not match the requested range")
        total_bytes = int(range_match["total"])
    with partial_file.path.open("ab") as file:
        for chunk in response.iter_bytes():
            file.write(chunk)
            report_progress(file.tell(), total_bytes)
    received_bytes = _get_file_size(partial_file.path)
    if total_bytes and received_bytes < total_bytes:
        raise RetryableError(f"{url}: received {received_bytes:,} of {total_bytes:,} bytes")
