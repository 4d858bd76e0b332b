"""Locate and corrupt the stored files of a release."""

from pathlib import Path

from medts.registry.refs import open_catalogue

WEIGHTS, MANIFEST, CARD = (f"models/small/{name}" for name in ("weights.safetensors", "manifest.json", "README.md"))
SUBJECTS = "runs/small/subjects.parquet"


def get_dvc_object_path(ref, item, storage=".dvc/cache"):
    md5 = open_catalogue().find_release(ref).record.md5[item]
    return Path(storage, "files", "md5", md5[:2], md5[2:])


def get_archived_path(ref, item, storage=".dvc/cache"):
    digest = open_catalogue().find_release(ref).record.sha256[item]
    return Path(storage, "medts", "releases", digest[:2], digest[2:])


def change_one_byte(path):
    """Flip one bit of the file at `path`. In text a digit is changed, so that the file remains parsable."""
    content = bytearray(Path(path).read_bytes())
    middle = len(content) // 2
    content[max(content.find(b"2", middle), middle)] ^= 1
    Path(path).unlink()
    Path(path).write_bytes(content)
