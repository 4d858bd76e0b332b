import random

import pytest

from medts.errors import DownloadError
from medts.transfer.archives import write_reproducible_zip
from medts.transfer.drive import download_zip
from tests.transfer.mock_server import make_file_response, make_html_response

TRUNCATED = make_file_response(truncate_at=1_200_000)


@pytest.fixture
def zip_content(drive_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("drive") / "set.zip"
    write_reproducible_zip(path, [("set/ecg/1.pkl", random.Random(0).randbytes(2_000_000))])
    drive_server.files["/drive/abc"] = path.read_bytes()
    return path.read_bytes()


@pytest.mark.parametrize(
    "responses",
    [[], [TRUNCATED], [TRUNCATED, make_file_response(), make_file_response(supports_ranges=False)]],
    ids=["valid", "truncated", "no range"],
)
def test_download_zip_passes_virus_scan_page_resumes_and_reuses_file(drive_server, zip_content, tmp_path, responses):
    drive_server.queued_responses["/drive/abc"] = list(responses)
    assert download_zip("abc", tmp_path / "set.zip").read_bytes() == zip_content
    assert [path.name for path in tmp_path.iterdir()] == ["set.zip"]
    assert any(drive_server.get_request_headers("/drive/abc", "Range")) == bool(responses)
    drive_server.requests.clear()
    download_zip("abc", tmp_path / "set.zip")
    assert not drive_server.requests


def test_download_zip_reports_exceeded_quota_without_retry(drive_server, tmp_path):
    drive_server.queued_responses["/uc"] = [
        make_html_response('<p class="uc-error-subcaption">Too many users have viewed this file.</p>')
    ]
    with pytest.raises(DownloadError, match=r"(?s)Too many users.*into a mirror"):
        download_zip("abc", tmp_path / "set.zip")
    assert len(drive_server.requests) == 1


@pytest.mark.parametrize(
    "corrupt_content", [lambda _: b"<html>", lambda content: content[:999] + b"XXXXXX" + content[1005:]]
)
def test_download_zip_deletes_corrupt_zip(drive_server, zip_content, tmp_path, corrupt_content):
    drive_server.files["/drive/abc"] = corrupt_content(zip_content)
    with pytest.raises(DownloadError, match="intact"):
        download_zip("abc", tmp_path / "set.zip")
    assert not list(tmp_path.iterdir())
