"""Download zips from Google Drive with gdown. Drive publishes no hash, so each zip is verified by its CRCs."""

import shutil
from pathlib import Path

from medts.errors import DataError, DownloadError
from medts.transfer.archives import open_archive
from medts.transfer.download import TIMEOUT_S, RetryableError, create_retrier
from medts.transfer.progress import ProgressCallback, track_progress


def download_zip(file_id: str, output_path: Path) -> Path:
    """Download the public file `file_id` unless `output_path` exists, and return `output_path`.

    The file gets its final name only after every member has been verified.
    """
    if output_path.exists():
        return output_path
    # gdown chooses the names of its partial files, so they get a directory.
    partial_directory = output_path.with_name(output_path.name + ".part")
    download_path = partial_directory / "download"
    retrier = create_retrier()
    try:
        with track_progress(output_path.name, "bytes") as report_progress:
            retrier(_try_download, file_id, download_path, report_progress)
    except DownloadError as error:
        raise DownloadError(
            f"{output_path.name}: the download from Google Drive failed. {error}\n"
            f"Run again later, or save https://drive.google.com/uc?id={file_id} from a browser into a mirror."
        ) from None
    download_path.replace(output_path)
    shutil.rmtree(partial_directory)
    return output_path


def _try_download(file_id: str, download_path: Path, report_progress: ProgressCallback) -> None:
    import gdown  # Installed only with the `pipeline` extra.
    import requests

    download_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        gdown.download(
            id=file_id,
            output=str(download_path),
            resume=True,
            use_cookies=False,
            quiet=True,
            progress=report_progress,
            timeout=TIMEOUT_S,
        )
    except gdown.exceptions.FileURLRetrievalError as error:  # An exceeded quota or a private file is not transient.
        raise DownloadError(" ".join(str(error).split())) from None
    except (gdown.exceptions.DownloadError, requests.RequestException) as error:
        if "byte range" in str(error):
            shutil.rmtree(download_path.parent)
        raise RetryableError(str(error)) from None
    try:
        archive = open_archive(download_path)
        for name in archive.member_names:
            archive.read_member(name)  # Reading verifies the CRC.
    except DataError as error:
        shutil.rmtree(download_path.parent)
        raise DownloadError(str(error)) from None
