"""Fetch each source from mirrors, and from a loopback server with its publisher's URL paths."""

import hashlib
import json
import pickle
import shutil
from pathlib import Path

import pytest

from medts.datasets.public import apava, openneuro, physionet
from medts.datasets.public.adftd import Adftd
from medts.datasets.public.apava import Apava
from medts.datasets.public.ludb import Ludb
from medts.datasets.public.qtdb import Qtdb
from medts.datasets.public.semisegecg import SUBSETS, SemiSegEcg
from medts.errors import DataError, DownloadError
from tests.public.layouts import write_adftd, write_apava, write_physionet, write_semisegecg
from tests.transfer.mock_server import make_response

RECORD_FILES = {"data/1.hea": b"header", "data/1.dat": b"signal", "LICENSE.txt": b"not in use"}


@pytest.fixture
def server(server, monkeypatch):
    monkeypatch.setattr(physionet, "S3_URL", f"{server.url}/s3")
    monkeypatch.setattr(physionet, "SITE_URL", server.url)
    monkeypatch.setattr(openneuro, "SITE_URL", server.url)
    monkeypatch.setattr(apava, "URL", f"{server.url}/download/xy8qa/")
    return server


@pytest.fixture
def mirror(tmp_path):
    return tmp_path / "mirror"


@pytest.fixture
def fetch_files(server, tmp_path):
    """A function that fetches a source after pickling it, as a worker does, and returns the raw files by name."""

    def fetch_source(source, mirror=None):
        shutil.rmtree(tmp_path / "raw", ignore_errors=True)
        pickle.loads(pickle.dumps(source)).fetch(tmp_path / "raw", mirror, tmp_path / "scratch")
        return {path.name: path.read_bytes() for path in (tmp_path / "raw").iterdir()}

    return fetch_source


def create_archive(directory, archive_format="zip"):
    """Create an archive next to `directory`, with `directory` as its top-level entry."""
    return Path(shutil.make_archive(directory, archive_format, directory.parent, directory.name))


def read_directory_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("url_path", ["/s3/ludb/ludb-1.0.1.zip", "/content/ludb/get-zip/1.0.1/"])
def test_fetch_downloads_physionet_zip_once_and_matches_mirrors(server, fetch_files, mirror, url_path):
    expected_files = fetch_files(Ludb(), write_physionet(mirror / "ludb", RECORD_FILES).parent)
    server.files[url_path] = create_archive(mirror / "ludb").read_bytes()
    assert fetch_files(Ludb(), mirror) == expected_files
    assert not server.requests
    assert fetch_files(Ludb()) == expected_files
    server.files.clear()
    assert fetch_files(Ludb()) == expected_files


def test_fetch_reports_checksum_mismatch_and_deletes_download(server, fetch_files, mirror):
    directory = write_physionet(mirror / "ludb", RECORD_FILES)
    (directory / "data/1.dat").write_bytes(b"corrupt")
    with pytest.raises(DataError, match=r"data/1\.dat: expected SHA-256"):
        fetch_files(Ludb(), mirror)
    server.files["/s3/ludb/ludb-1.0.1.zip"] = create_archive(directory).read_bytes()
    with pytest.raises(DownloadError, match=r"data/1\.dat: expected SHA-256"):
        fetch_files(Ludb())
    server.files["/s3/ludb/ludb-1.0.1.zip"] = create_archive(write_physionet(directory, RECORD_FILES)).read_bytes()
    assert fetch_files(Ludb()) == fetch_files(Ludb(), mirror)


def test_fetch_rejects_incomplete_mirror(server, fetch_files, mirror):
    with pytest.raises(DataError, match=r"expected ludb\.zip or ludb/"):
        fetch_files(Ludb(), mirror)
    (write_physionet(mirror / "ludb", RECORD_FILES) / "data/1.dat").unlink()
    with pytest.raises(DataError, match=r"data/1\.dat is missing"):
        fetch_files(Ludb(), mirror)
    assert not server.requests


def test_fetch_falls_back_from_s3_to_physionet_site(server, fetch_files, mirror):
    files = read_directory_files(
        write_physionet(mirror / "qtdb", {"a.hea": b"1", "a.dat": b"2", "a.q1c": b"3", "a.pu0": b"4"})
    )
    server.files = {f"/s3/qtdb/1.0.0/{name}": content for name, content in files.items()}
    server.files |= {"/s3/qtdb/1.0.0/a.dat": b"corrupt", "/files/qtdb/1.0.0/a.dat": b"2"}
    assert fetch_files(Qtdb()) == fetch_files(Qtdb(), mirror)
    assert {path for path, _ in server.requests} == server.files.keys() - {"/s3/qtdb/1.0.0/a.pu0"}


def test_fetch_rejects_path_traversal_in_checksum_file(server, fetch_files):
    server.files["/s3/qtdb/1.0.0/SHA256SUMS.txt"] = f"{'0' * 64} ../../a.dat\n".encode()
    with pytest.raises(DownloadError, match="expected a relative path"):
        fetch_files(Qtdb())
    assert len(server.requests) == 1


def publish_openneuro_snapshot(server, directory):
    listing = []
    for name, content in (
        read_directory_files(directory) | {"sub-001/eeg/sub-001_task-eyesclosed_eeg.set": b"raw"}
    ).items():
        annex_key = f"SHA256E-s{len(content)}--{hashlib.sha256(content).hexdigest()}.set"
        git_hash = hashlib.sha1(f"blob {len(content)}\0".encode() + content).hexdigest()
        url = f"{server.url}/s3/{name}?versionId=1"
        listing.append({"id": annex_key if name.endswith(".set") else git_hash, "filename": name, "urls": [url]})
        server.files[f"/s3/{name}"] = content
    server.files["/crn/graphql"] = json.dumps({"data": {"snapshot": {"files": listing}}}).encode()


def test_adftd_fetch_downloads_derivatives_of_pinned_snapshot(server, fetch_files, mirror):
    write_adftd(mirror / "adftd", "AC")
    publish_openneuro_snapshot(server, mirror / "adftd")
    server.queued_responses["/crn/graphql"] = [
        make_response(503),
        make_response(200, b'{"errors": [{"message": "timeout"}], "data": null}'),
    ]
    server.files["/crn/datasets/ds004504/snapshots/1.0.8/files/participants.tsv"] = server.files.pop(
        "/s3/participants.tsv"
    )
    assert fetch_files(Adftd()) == fetch_files(Adftd(), mirror)
    assert 'tag: "1.0.8"' in json.loads(server.last_post_body)["query"]
    assert not any(path.startswith("/s3/sub-") for path, _ in server.requests)


@pytest.mark.parametrize("name", ["participants.tsv", "derivatives/sub-001/eeg/sub-001_task-eyesclosed_eeg.set"])
def test_adftd_fetch_rejects_hash_mismatch(server, fetch_files, mirror, name):
    write_adftd(mirror / "adftd", "A")
    publish_openneuro_snapshot(server, mirror / "adftd")
    server.files[f"/s3/{name}"] += b"\n"
    with pytest.raises(DownloadError, match=r"expected (git hash|SHA-256)"):
        fetch_files(Adftd())


def test_apava_fetch_follows_redirect_and_verifies_pinned_hash(server, fetch_files, mirror, monkeypatch):
    write_apava(mirror / "apava/AD_Data", trial_counts=[1, 1])
    expected_files = fetch_files(Apava(), mirror)
    server.files["/storage"] = create_archive(mirror / "apava/AD_Data", "gztar").read_bytes()
    shutil.rmtree(mirror / "apava/AD_Data")
    server.queued_responses["/download/xy8qa/"] = [make_response(302, headers={"Location": "/storage"})] * 2
    with pytest.raises(DownloadError, match=apava.SHA256):
        fetch_files(Apava())
    monkeypatch.setattr(apava, "SHA256", hashlib.sha256(server.files["/storage"]).hexdigest())
    assert fetch_files(Apava()) == fetch_files(Apava(), mirror) == expected_files


@pytest.mark.parametrize("subset", ["qtdb", "merged"])
@pytest.mark.slow
def test_semisegecg_fetch_from_drive_matches_mirror(drive_server, fetch_files, mirror, subset):
    directory = write_semisegecg(mirror / "semisegecg")
    expected_files = fetch_files(SemiSegEcg(subset=subset), mirror)
    for name, subset_metadata in SUBSETS.items():
        drive_server.files[f"/drive/{subset_metadata.data_id}"] = create_archive(
            directory / name.replace("merged", "ptbxl")
        ).read_bytes()
        drive_server.files[f"/drive/{subset_metadata.index_id}"] = create_archive(
            directory / "index" / name
        ).read_bytes()
    assert fetch_files(SemiSegEcg(subset=subset)) == expected_files
