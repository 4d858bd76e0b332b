import io
import shutil
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from medts import expansion
from medts.errors import DataError
from medts.transfer import archives
from medts.transfer.archives import open_archive, open_cached_archive, write_reproducible_zip
from medts.transfer.checksums import parse_checksums
from tests.signals.corruption import CORRUPTIONS, corrupt_bytes

FILES = {"top/SUMS": b"sums", "top/data/1.dat": b"one", "top/data/SUMS": b"deeper"}


def write_zip(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return path


def write_tar(path, files):
    with tarfile.open(path, "w:gz", compresslevel=6) as file:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            file.addfile(member, io.BytesIO(content))
    return path


def write_directory(path, files):
    shutil.unpack_archive(write_zip(path.with_suffix(".zip"), files), path)
    return path


@pytest.mark.parametrize("write_archive", [write_zip, write_tar, write_directory])
def test_open_archive_reads_zip_tar_and_directory_identically(tmp_path, write_archive):
    archive = open_archive(write_archive(tmp_path / "set", FILES)).select_subtree("SUMS")
    assert list(archive.member_names) == ["SUMS", "data/1.dat", "data/SUMS"]
    with archive.extract_members(["data/1.dat"]) as directory:
        assert (directory / "1.dat").read_bytes() == b"one"
    assert not list(directory.iterdir())
    with pytest.raises(DataError, match=r"data/2\.dat"):
        archive.read_member("data/2.dat")


@pytest.mark.parametrize("write_archive", [write_zip, write_tar])
@pytest.mark.parametrize("name", ["../out", "a/../../out", "/out", "..\\out", "C:\\out"])
def test_open_archive_rejects_path_traversal(tmp_path, write_archive, name):
    with pytest.raises(DataError, match="expected a relative path"):
        open_archive(write_archive(tmp_path / "set", {name: b"x"}))


def test_open_archive_ignores_tar_links(tmp_path):
    (tmp_path / "elsewhere").write_text("outside")
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    with tarfile.open(tmp_path / "set.tar", "w") as file:
        file.add(tmp_path / "link", "link")
        file.add(tmp_path / "elsewhere", "regular")
    archive = open_archive(tmp_path / "set.tar")
    assert list(archive.member_names) == ["regular"]
    assert archive.read_member("regular") == b"outside"


@pytest.mark.parametrize("write_archive", [write_zip, write_tar])
@pytest.mark.slow
def test_open_archive_rejects_excessive_compression_ratio(tmp_path, write_archive):
    with pytest.raises(DataError, match="limit for a file of its size is 67,108,864"):
        open_archive(write_archive(tmp_path / "set", {"zeros": bytes(expansion.ALWAYS_ALLOWED_BYTES + 1)}))


@pytest.mark.parametrize("limit_name", ["MAX_MEMBERS", "MAX_MEMBER_BYTES"])
def test_open_archive_enforces_member_count_and_size_limits(tmp_path, monkeypatch, limit_name):
    monkeypatch.setattr(archives, limit_name, 2)
    with pytest.raises(DataError, match="exceeds the limit"):
        open_archive(write_zip(tmp_path / "set", FILES))


@pytest.mark.parametrize("write_archive", [write_zip, write_tar])
def test_open_archive_rejects_truncated_file(tmp_path, write_archive):
    path = write_archive(tmp_path / "set", FILES)
    path.write_bytes(path.read_bytes()[:80])
    with pytest.raises(DataError, match="expected an intact zip"):
        open_archive(path)


def test_write_reproducible_zip_leaves_no_file_on_error(tmp_path):
    archive = open_archive(write_zip(tmp_path / "set", FILES))
    with pytest.raises(DataError):
        write_reproducible_zip(
            tmp_path / "raw" / "files.zip", ((name, archive.read_member(name)) for name in ("top/SUMS", "absent"))
        )
    assert not list((tmp_path / "raw").iterdir())


def test_open_cached_archive_reopens_only_after_change(tmp_path):
    path = write_zip(tmp_path / "set", FILES)
    assert open_cached_archive(path) is open_cached_archive(path)
    write_zip(path, {"new": b"file"})
    assert open_cached_archive(path).read_member("new") == b"file"


def test_parse_checksums_accepts_physionet_and_sha256sum_formats():
    listing = f"{'a' * 64} data/1 a.dat\n{'b' * 64}  two\r\n{'c' * 64} *three\n".encode()
    assert parse_checksums(listing, "sums") == {"data/1 a.dat": "a" * 64, "two": "b" * 64, "three": "c" * 64}
    with pytest.raises(DataError, match="line 4"):
        parse_checksums(listing + b"<html>", "sums")


def test_read_member_stops_at_declared_size(tmp_path):
    path, size = tmp_path / "set", 1 << 25
    content = write_zip(path, {"zeros": bytes(size)}).read_bytes()
    path.write_bytes(content.replace(size.to_bytes(4, "little"), (9).to_bytes(4, "little")))
    tracemalloc.start()
    with pytest.raises(DataError, match="zeros cannot be read"):
        open_archive(path).read_member("zeros")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < size / 10


def test_open_archive_rejects_bzip2_compression(tmp_path):
    with pytest.raises(DataError, match=r"not compressed with Deflate.*extract it"):
        open_archive(write_zip(tmp_path / "set", FILES, zipfile.ZIP_BZIP2))


def test_open_archive_counts_tar_headers_towards_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "ALWAYS_ALLOWED_BYTES", 0)
    with pytest.raises(DataError, match="limit for a file of its size"):
        open_archive(write_tar(tmp_path / "set", {"a" * (1 << 22): b""}))


def test_read_member_error_preserves_relative_archive_path(tmp_path, monkeypatch):
    """The message is stored as a validation issue, so it must not depend on the workspace's location."""
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DataError, match=r"^set: the file absent is missing"):
        open_cached_archive(write_zip(Path("set"), FILES)).read_member("absent")


@pytest.mark.parametrize("write_archive", [write_zip, write_tar])
def test_open_archive_returns_original_content_or_data_error_when_corrupt(tmp_path, write_archive):
    path = write_archive(tmp_path / "set", FILES)
    content = path.read_bytes()
    accepted_count = 0

    @given(CORRUPTIONS)
    @example([])
    @example([(4, b"-")])  # in a header field that is not read
    def check_corruption(corruption):
        nonlocal accepted_count
        path.write_bytes(corrupt_bytes(content, corruption))
        try:
            archive = open_archive(path)
            actual_files = {name: archive.read_member(name) for name in archive.member_names}
        except DataError:
            assert corruption, "the intact archive was rejected"
            return
        if corruption:
            assert set(actual_files.values()) <= set(FILES.values())
            accepted_count += 1
        else:
            assert actual_files == FILES

    check_corruption()
    assert accepted_count > 0


@given(st.dictionaries(st.text("aé/. *", min_size=1).map("x{}".format), st.binary(min_size=32, max_size=32)))
def test_parse_checksums_round_trips_any_paths(checksums):
    listing = "".join(f"{digest.hex()} {name}\n" for name, digest in checksums.items()).encode()
    assert parse_checksums(listing, "sums") == {name: digest.hex() for name, digest in checksums.items()}


def test_parse_checksums_returns_digests_or_data_error_when_corrupt():
    content = b"a" * 64 + b" b\n"
    assert parse_checksums(content, "sums") == {"b": "a" * 64}
    accepted_count = 0

    @given(CORRUPTIONS)
    @example([(0, b"f")])
    def check_corruption(corruption):
        nonlocal accepted_count
        try:
            checksums = parse_checksums(corrupt_bytes(content, corruption), "sums")
        except DataError:
            return
        assert all(len(digest) == 64 for digest in checksums.values())
        accepted_count += 1

    check_corruption()
    assert accepted_count > 0
