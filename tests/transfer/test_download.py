import hashlib
import logging
import random

import pytest

from medts.errors import DownloadError
from medts.transfer import progress
from medts.transfer.download import MAX_ATTEMPTS, MAX_BACKOFF_S, RemoteFile, download_file, download_files
from tests.transfer.mock_server import make_file_response, make_html_response, make_response

BODY = random.Random(0).randbytes(100_000)
SHA256 = hashlib.sha256(BODY).hexdigest()


@pytest.fixture
def remote_file(server, tmp_path):
    server.files["/file"] = BODY
    return RemoteFile([f"{server.url}/file"], tmp_path / "file.zip", SHA256)


@pytest.fixture
def sleep_durations(monkeypatch):
    durations = []
    monkeypatch.setattr("tenacity.nap.time.sleep", durations.append)
    return durations


@pytest.mark.parametrize(
    "responses",
    [
        [],
        [make_response(429), make_response(503), make_response(522)],
        [make_html_response("<html>Busy</html>")],
        [make_response(202, headers={"x-amzn-waf-action": "challenge"})],
        [make_file_response(truncate_at=30_000), make_file_response(supports_ranges=False)],
        [make_file_response(truncate_at=30_000), make_html_response("Forbidden", 403)],
        [make_file_response(truncate_at=30_000), make_response(206, BODY[:10], {"Content-Range": "bytes 0-9/100000"})],
        [
            make_file_response(truncate_at=30_000),
            make_response(206, BODY[30_000:40_000], {"Content-Range": "bytes 30000-39999/100000"}),
        ],
        [make_file_response(truncate_at=5_000)] * 19,
    ],
    ids=[
        "valid",
        "busy",
        "HTML",
        "202",
        "range ignored",
        "range rejected",
        "wrong range",
        "short range",
        "many truncations",
    ],
)
@pytest.mark.parametrize("sha256", [SHA256, None], ids=["hash", "no hash"])
def test_download_file_recovers_and_leaves_no_partial_files(server, remote_file, responses, sha256):
    server.queued_responses["/file"] = list(responses)
    assert download_file(RemoteFile(remote_file.urls, remote_file.output_path, sha256)).read_bytes() == BODY
    assert list(remote_file.output_path.parent.iterdir()) == [remote_file.output_path]
    assert not server.queued_responses["/file"]


def test_download_file_resumes_through_redirect_with_user_agent(server, remote_file):
    server.queued_responses["/old"] = [make_response(302, headers={"Location": "/file"})] * 2
    server.queued_responses["/file"] = [make_file_response(truncate_at=30_000)]
    assert download_file(RemoteFile([f"{server.url}/old"], remote_file.output_path, SHA256)).read_bytes() == BODY
    assert server.get_request_headers("/file", "Range") == [None, "bytes=30000-"]
    assert server.get_request_headers("/file", "User-Agent") == ["medts"] * 2


def test_download_file_resumes_after_failed_call(server, remote_file):
    server.queued_responses["/file"] = [make_file_response(truncate_at=30_000), *[make_response(503)] * MAX_ATTEMPTS]
    with pytest.raises(DownloadError, match="503"):
        download_file(remote_file)
    assert not remote_file.output_path.exists()
    assert download_file(remote_file).read_bytes() == BODY
    assert server.get_request_headers("/file", "Range")[-1] == "bytes=30000-"


@pytest.mark.parametrize("sends_etag", [True, False])
def test_download_file_restarts_when_remote_file_changes(server, remote_file, sends_etag):
    def truncate_and_replace_file(handler):
        make_file_response(truncate_at=30_000, sends_etag=sends_etag)(handler)
        server.files["/file"] = BODY[::-1]

    server.queued_responses["/file"] = [truncate_and_replace_file]
    assert download_file(RemoteFile(remote_file.urls, remote_file.output_path)).read_bytes() == BODY[::-1]


@pytest.mark.parametrize("partial_content", [BODY, b"corrupt"], ids=["complete", "corrupt"])
def test_download_file_verifies_existing_partial_file(remote_file, partial_content):
    remote_file.output_path.with_name("file.zip.part").write_bytes(partial_content)
    assert download_file(remote_file).read_bytes() == BODY


def test_download_file_reuses_existing_file_only_if_checksum_matches(server, remote_file):
    download_file(remote_file)
    download_file(remote_file)
    assert len(server.requests) == 1
    remote_file.output_path.write_bytes(b"corrupt")
    assert download_file(remote_file).read_bytes() == BODY


def test_download_file_deletes_file_on_checksum_mismatch(server, remote_file):
    server.files["/file"] = b"another file"
    with pytest.raises(DownloadError, match=f"expected SHA-256 {SHA256}"):
        download_file(remote_file)
    assert not list(remote_file.output_path.parent.iterdir())


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (make_html_response("<html>"), "an HTML page"),
        (make_response(202), "202"),
        (make_file_response(truncate_at=10, supports_ranges=False), "complete message"),
    ],
)
def test_download_file_reports_last_error_after_max_attempts(server, remote_file, response, expected_message):
    server.queued_responses["/file"] = [response] * 50
    with pytest.raises(DownloadError, match=expected_message):
        download_file(remote_file)
    assert MAX_ATTEMPTS <= len(server.requests) <= MAX_ATTEMPTS + 1
    assert not remote_file.output_path.exists()


def test_download_file_tries_next_url_on_404_without_retry(server, remote_file):
    assert (
        download_file(RemoteFile([f"{server.url}/missing", *remote_file.urls], remote_file.output_path)).read_bytes()
        == BODY
    )
    assert [path for path, _ in server.requests] == ["/missing", "/file"]


def test_download_file_backs_off_exponentially_and_honours_retry_after(
    server, remote_file, sleep_durations, monkeypatch
):
    monkeypatch.setattr("medts.transfer.download.INITIAL_BACKOFF_S", 1)
    retry_after_responses = [make_response(429, headers={"Retry-After": seconds}) for seconds in (30, 86_400)]
    server.queued_responses["/file"] = [*[make_response(503)] * 3, *retry_after_responses]
    download_file(remote_file)
    assert sleep_durations == [1, 2, 4, 30, MAX_BACKOFF_S]


def test_download_file_logs_progress_without_terminal(remote_file, caplog, monkeypatch):
    monkeypatch.setattr(progress, "LOG_INTERVAL_S", 0)
    with caplog.at_level(logging.INFO, "medts"):
        download_file(remote_file)
    assert caplog.messages[-1] == "file.zip: 100,000 of 100,000 bytes"


def test_download_files_saves_available_files_and_reports_missing_url(server, tmp_path):
    server.files = {f"/{index}": bytes([index]) for index in range(20)}
    remote_files = [RemoteFile([f"{server.url}/{index}"], tmp_path / "deep" / str(index)) for index in range(21)]
    with pytest.raises(DownloadError, match=r"/20: .*got 404"):
        download_files(remote_files, "numbers")
    assert [remote_file.output_path.read_bytes() for remote_file in remote_files[:20]] == list(server.files.values())
