"""A release is verified before it is tagged, survives `dvc gc`, and sends no patient data to git or the remote."""

import os
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from dvc.repo import Repo

from medts.bundle import read_manifest
from medts.hashing import compute_tree_sha256
from medts.registry.refs import resolve_bundle
from tests.registry.damage import CARD, SUBJECTS, WEIGHTS
from tests.registry.study import TRAINING_SUBJECT, clone_workspace, retrain, run_git, set_remote

pytestmark = pytest.mark.slow


def corrupt_in_place(path):
    """Change one byte of `path`, and keep its size, modification time and mode."""
    status, content = path.stat(), bytearray(path.read_bytes())
    content[-2] ^= 1
    path.chmod(0o644)
    path.write_bytes(content)
    path.chmod(status.st_mode)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def find_cache_object(path):
    content = Path(path).read_bytes()
    return next(file for file in Path(".dvc/cache/files").rglob("*") if file.is_file() and file.read_bytes() == content)


def test_release_survives_every_form_of_dvc_gc(study, medts, tmp_path, monkeypatch):
    set_remote(study, tmp_path / "remote")
    assert medts("release").code == 0
    expected_hashes = compute_tree_sha256(Path("models/small"))
    retrain(study, seed=1)
    assert medts("release").code == 0
    retrain(study, seed=2)
    scopes = ("not_in_remote", "all_commits", "all_tags", "all_branches", "all_experiments", "workspace", "cloud")
    for scope in scopes:
        with Repo() as repo:
            repo.gc(force=True, **{"workspace": True, scope: True})

    clone = clone_workspace(study, tmp_path / "clone")
    with monkeypatch.context() as context:
        context.chdir(clone.root)
        assert compute_tree_sha256(resolve_bundle("small@v1.0.0")) == expected_hashes
        assert medts("audit", "--all").code == 0
    shutil.rmtree(tmp_path / "remote")
    shutil.rmtree(".scratch")
    assert compute_tree_sha256(resolve_bundle("small@v1.0.0")) == expected_hashes
    assert medts("audit", "small@v1.0.0", "--subject", TRAINING_SUBJECT, "--json").json["role"] == "labelled training"


@pytest.mark.parametrize("path", [WEIGHTS, SUBJECTS])
def test_release_repairs_corrupt_cache_object(study, medts, path):
    cache_object = find_cache_object(path)
    with Repo() as repo:
        assert not repo.status()  # DVC now has the object's hash on record.
    corrupt_in_place(cache_object)
    assert medts("release").code == 0
    assert cache_object.read_bytes() == Path(path).read_bytes()
    assert read_manifest(resolve_bundle("small@v1.0.0")).name == "small"
    assert medts("audit", "small@v1.0.0").code == 0


@pytest.mark.parametrize("path", [CARD, "reports/index.html"])
def test_release_rejects_corrupt_workspace_file_before_tagging(study, medts, path):
    with Repo() as repo:
        assert not repo.status()
    corrupt_in_place(Path(path))
    result = medts("release")
    assert (result.code, run_git(study, "tag")) == (1, [])
    assert "has changed since its stage wrote it" in result.err


def test_release_pushes_no_subject_id_report_or_table(study, medts, tmp_path, monkeypatch):
    set_remote(study, tmp_path / "remote")
    assert medts("release").code == 0
    remote_files = [file for file in (tmp_path / "remote").rglob("*") if file.is_file()]
    assert any(file.read_bytes() == Path(WEIGHTS).read_bytes() for file in remote_files)
    for file in remote_files:
        assert not re.search(rb"patient\d|visit\d|<html|<svg", file.read_bytes())
        with pytest.raises(ValueError, match="Parquet"):
            pq.read_schema(file)

    monkeypatch.chdir(clone_workspace(study, tmp_path / "clone").root)
    assert medts("audit", "--all").code == 0
    assert medts("audit", "--subject", "PATIENT-5", "--json").json["releases"] == [
        {"ref": "small@v1.0.0", "role": "labelled training"}
    ]
    assert medts("audit", "small#prod", "--subject", "patient99", "--json").json["role"] == "unknown"


def test_release_commits_no_staged_recording_or_sheet(study, medts):
    shutil.copy("labels.csv", "cohort.csv")
    staged_paths = ["cohort.csv", "labels.csv", "recordings/visit0a.edf"]
    run_git(study, "add", "--force", *staged_paths)
    assert medts("release").code == 0
    assert not set(staged_paths) & set(run_git(study, "log", "--all", "--name-only", "--format="))
    assert run_git(study, "diff", "--cached", "--name-only") == staged_paths


def test_release_keeps_foreign_file_at_record_path(study, medts):
    Path("releases").mkdir(exist_ok=True)
    Path("releases/small.json").write_text('{"notes": 1}')
    assert "was not written by medts" in medts("release").err
    assert Path("releases/small.json").read_text() == '{"notes": 1}'


@pytest.mark.parametrize(("remote_path", "config_level"), [("nas/dvc", "repo"), ("nas", "local")])
def test_release_and_audit_reject_unmounted_remote(study, medts, tmp_path, remote_path, config_level):
    set_remote(study, tmp_path / remote_path, config_level)
    assert medts("release").code == 0
    tags = run_git(study, "tag")
    mounted_directory = (tmp_path / "nas").rename(tmp_path / "unmounted")
    (tmp_path / "nas").mkdir()
    retrain(study, seed=1)
    for arguments in (["release"], ["audit", "--all"]):
        result = medts(*arguments)
        assert (result.code, "cannot be reached" in result.err) == (75, True)
    assert (list((tmp_path / "nas").iterdir()), run_git(study, "tag")) == ([], tags)

    mounted_directory.replace(tmp_path / "nas")
    assert "small@v1.1.0  released" in medts("release").out


def test_audit_in_clone_rejects_empty_mount_point(study, medts, tmp_path, monkeypatch):
    set_remote(study, tmp_path / "nas")
    medts("release")
    monkeypatch.chdir(clone_workspace(study, tmp_path / "clone").root)
    shutil.rmtree(tmp_path / "nas")
    (tmp_path / "nas").mkdir()
    assert medts("audit", "--all").code == 75
