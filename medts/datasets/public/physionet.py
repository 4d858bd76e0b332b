"""PhysioNet's projects: WFDB records, with the hash of every file in `SHA256SUMS.txt`."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar

from medts.datasets.public.packed import PackedSource, open_raw_archive, read_raw_recording
from medts.signals.recording import Stream
from medts.transfer.archives import Archive, check_member_name
from medts.transfer.checksums import parse_checksums, verify_sha256
from medts.transfer.download import RemoteFile, delete_on_data_error, download_file, download_files

S3_URL = "https://physionet-open.s3.amazonaws.com"
SITE_URL = "https://physionet.org"  # far slower than its mirror on S3
CHECKSUMS_FILE = "SHA256SUMS.txt"


class PhysioNetSource(PackedSource):
    """An entry's path is its WFDB record, without an extension."""

    slug: ClassVar[str]
    version: ClassVar[str]
    file_patterns: ClassVar[tuple[str, ...]]
    """Glob patterns of the files to store."""
    signal_extensions: ClassVar[tuple[str, ...]] = ("dat",)
    downloads_zip: ClassVar[bool] = False
    """Download one zip instead of individual files. Only some projects are known to have a complete zip."""

    @property
    def url(self) -> str:
        return f"{SITE_URL}/content/{self.slug}/{self.version}/"

    def download_dataset(self, scratch_directory: Path) -> Path:
        release_name = f"{self.slug}-{self.version}"
        if self.downloads_zip:
            urls = (
                f"{S3_URL}/{self.slug}/{release_name}.zip",
                f"{SITE_URL}/content/{self.slug}/get-zip/{self.version}/",
            )
            return download_file(RemoteFile(urls, scratch_directory / f"{release_name}.zip"))
        directory = scratch_directory / release_name
        checksums_path = download_file(RemoteFile(self._build_file_urls(CHECKSUMS_FILE), directory / CHECKSUMS_FILE))
        with delete_on_data_error(checksums_path):
            checksums = self._select_checksums(checksums_path.read_bytes(), checksums_path)
        remote_files = [
            RemoteFile(self._build_file_urls(name), directory / name, sha256) for name, sha256 in checksums.items()
        ]
        download_files(remote_files, release_name)
        return directory

    def select_members(self, archive: Archive) -> Iterator[tuple[str, bytes]]:
        project = archive.select_subtree(CHECKSUMS_FILE)
        checksums = self._select_checksums(project.read_member(CHECKSUMS_FILE), f"{archive.path}: {CHECKSUMS_FILE}")
        for name, expected_sha256 in checksums.items():
            content = project.read_member(name)
            verify_sha256(content, expected_sha256, f"{archive.path}: {name}")
            yield name, content

    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        member_names = [f"{path}.{extension}" for extension in ("hea", *self.signal_extensions)]
        return read_raw_recording(raw, member_names, channels)

    def _build_file_urls(self, name: str) -> list[str]:
        return [f"{base_url}/{self.slug}/{self.version}/{name}" for base_url in (S3_URL, f"{SITE_URL}/files")]

    def _select_checksums(self, content: bytes, source_name: object) -> dict[str, str]:
        """Return the checksums in `content` whose paths match `file_patterns`, sorted by path."""
        checksums = parse_checksums(content, source_name)
        for name in checksums:
            check_member_name(name, source_name)
        return {
            name: checksums[name]
            for name in sorted(checksums)
            if any(fnmatchcase(name, pattern) for pattern in self.file_patterns)
        }


def list_records(raw_directory: Path) -> list[str]:
    """Return the paths, without extension, of the WFDB records in the zip in `raw_directory`."""
    return [name.removesuffix(".hea") for name in open_raw_archive(raw_directory).member_names if name.endswith(".hea")]
