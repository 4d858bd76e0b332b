"""No recording, label sheet or machine-specific path enters git."""

import json

import pytest

from medts import scaffold
from medts.errors import ConfigError
from tests.own.files import write_edf
from tests.workspaces import Project

GIT_IDENTITY = {f"GIT_{role}_{key}": "test@localhost" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A workspace whose recordings and label sheet are not at the preset's paths."""
    project = Project(tmp_path / "workspace")
    project.environment |= GIT_IDENTITY
    scaffold.create_workspace(project.root, "own-data")
    write_edf(project.root / "exports" / "ecg" / "visit1.edf")
    (project.root / "cohort.csv").write_text("file,subject,label\nvisit1.edf,P1,AF\n")
    source = {"name": "folder", "task": "classification", "recordings": "exports/ecg", "labels": "cohort.csv"}
    project.write_params({"own_datasets": {"mine": {"source": source}}})
    monkeypatch.chdir(project.root)
    return project


def add_and_list_files(project):
    project.run("git", "add", "--all")
    return set(project.run("git", "ls-files").stdout.splitlines())


def test_git_add_stages_only_code_and_settings(project):
    expected_names = {"nets/mine.py", "scripts/plot.R", "README.md", "releases/classifier.json", "reports/metrics.json"}
    private_names = {
        *("labels.xlsx", "holter.txt", "muse/1.xml", "dicom/IM0001", "exports/ecg/README.md", "nets/sample.npy"),
        *("beats/visit1.summary.json", "beats/visit1.svg", "analysis.ipynb", "runs/a/subjects.parquet"),
    }
    for name in expected_names | private_names:
        (project.root / name).parent.mkdir(exist_ok=True, parents=True)
        (project.root / name).write_text("content")
    actual_names = add_and_list_files(project)
    assert actual_names.isdisjoint({*private_names, "cohort.csv", "exports/ecg/visit1.edf", "medts"})
    workspace_names = {*scaffold.SETTINGS, *scaffold.IGNORE_FILES, "dvc.yaml", "params.yaml", "flows/rebuild.py"}
    assert actual_names >= expected_names | workspace_names


@pytest.mark.slow
def test_dvc_exp_run_commits_no_recording_or_label_sheet(project):
    add_and_list_files(project)
    project.run("git", "commit", "--message", "Create the workspace")
    project.run("dvc", "exp", "run", "scan@mine")
    committed_names = set(project.run("git", "log", "--all", "--name-only", "--format=").stdout.split())
    assert "dvc.lock" in committed_names
    assert committed_names.isdisjoint({"cohort.csv", "exports/ecg/visit1.edf"})


@pytest.mark.parametrize("relative_path", ["cohort.csv", "exports/ecg/visit1.edf"])
def test_scan_rejects_input_that_git_tracks(project, relative_path):
    project.run_stages("download")
    project.run("git", "add", "--force", relative_path)
    with pytest.raises(ConfigError, match=f"{relative_path}: is tracked by git"):
        project.run_stages("download")


def test_scan_rejects_input_that_git_does_not_ignore_until_upgrade(project):
    (project.root / ".gitignore").write_text("/recordings\n/labels.*\n")
    with pytest.raises(ConfigError, match=r"cohort\.csv: is not ignored by git"):
        project.run_stages("download")
    scaffold.upgrade_workspace(project.root)
    project.run_stages("download")
    assert project.paths.dataset("mine").provenance.exists()


@pytest.mark.parametrize("is_upgrade", [False, True])
def test_mirror_path_stays_out_of_git(tmp_path, is_upgrade):
    project, mirror = Project(tmp_path / "workspace"), tmp_path / "site mirror"
    mirror.mkdir()
    scaffold.create_workspace(project.root, "ludb", None if is_upgrade else mirror)
    if is_upgrade:
        params_text = project.paths.params.read_text()
        project.paths.params.write_text(params_text.replace("mirror: null", f"mirror: {json.dumps(str(mirror))}"))
        scaffold.upgrade_workspace(project.root)
    assert (project.root / project.read_params()["mirror"]).resolve() == mirror
    assert scaffold.MIRROR_LINK not in add_and_list_files(project)
    assert project.run("git", "grep", "--cached", "site mirror", check=False).stdout == ""


def test_download_names_missing_mirror_link(tmp_path):
    project = Project(tmp_path / "workspace")
    scaffold.create_workspace(project.root, "ludb", tmp_path)
    (project.root / scaffold.MIRROR_LINK).unlink()
    with pytest.raises(ConfigError, match=r"medts init \. --mirror DIRECTORY"):
        project.run_stages("download")
    scaffold.create_workspace(project.root, "ludb", tmp_path)
    assert (project.root / scaffold.MIRROR_LINK).resolve() == tmp_path
