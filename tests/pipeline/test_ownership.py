"""No stage and no upgrade deletes or overwrites a file that medts did not write."""

import shutil
from pathlib import Path

import pytest
from dvc.repo import Repo
from ruamel.yaml import YAML

from medts import scaffold
from medts.errors import ConfigError
from medts.stages.outputs import INTERNAL_DIRECTORIES, OUTPUTS
from tests.workspaces import Project, make_tiny_params, parse_executed_stages

USER_CONTENT = "the only copy"


def write_user_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(USER_CONTENT)
    return path


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "workspace")
    scaffold.create_workspace(project.root, "demo")
    project.write_params(make_tiny_params())
    return project


@pytest.fixture
def study(finished, tmp_path):
    return finished.copy(tmp_path / "study")


def test_output_table_equals_outs_of_dvc_yaml():
    for name, stage in YAML(typ="safe").load(scaffold.TEMPLATE / "dvc.yaml")["stages"].items():
        definition = stage.get("do", stage)
        entries = [entry for key in ("outs", "metrics", "plots") for entry in definition.get(key, ())]
        paths = [next(iter(entry)) if isinstance(entry, dict) else entry for entry in entries]
        expected_outputs = [path.replace("${key}", "{}") for path in paths]
        assert list(OUTPUTS[definition["cmd"].split()[-1]]) == expected_outputs, name


def test_dvcignore_hides_only_user_files_in_internal_directories(project):
    with Repo(str(project.root)) as repo:
        for directory_pattern, file_patterns in INTERNAL_DIRECTORIES.items():
            directory = project.root / directory_pattern.replace("*", "name")
            for file_pattern in file_patterns:
                stage_file = directory / file_pattern.replace("[0-9]", "0").replace("*", "0")
                assert not repo.dvcignore.is_ignored_file(str(stage_file))
                assert repo.dvcignore.is_ignored_file(str(stage_file.with_stem("mine")))


@pytest.mark.parametrize(
    "relative_path",
    [
        "plan/budget.xlsx",
        "plan/contents.json",
        "data/eeg/raw/patient1.edf",
        "data/eeg/raw/files.zip",
        "data/eeg/signals/site/patient1.edf",
        "data/eeg/splits.parquet",
        "runs/small/trained/summary.json",
        "models/small/README.md",
        "models/small",
        "reports/index.html",
        "reports/metrics.json",
        "reports/curves/roc.csv",
    ],
)
def test_configure_rejects_existing_user_file_at_output_path(project, relative_path):
    path = write_user_file(project.root / relative_path)
    with pytest.raises(ConfigError, match=f"{relative_path}: was not written by medts"):
        project.run_stages()
    assert path.read_text() == USER_CONTENT


def test_configure_accepts_user_files_beside_output_paths(project):
    names = ("data/other/raw/a.edf", "data/eeg/notes.txt", "models/old/weights.pt", "reports/paper.pdf")
    paths = [write_user_file(project.root / name) for name in names]
    project.run_stages("download")
    assert [path.read_text() for path in paths] == [USER_CONTENT] * len(paths)


def test_configure_rejects_recordings_that_dvcignore_hides(project):
    write_user_file(project.root / "data" / "clinic" / "signals" / "a.edf")
    source = {"name": "folder", "task": "classification", "recordings": "data/clinic/signals", "labels": "params.yaml"}
    project.write_params({"own_datasets": {"mine": {"source": source}}})
    with pytest.raises(ConfigError, match="data/clinic/signals is reserved"):
        project.run_stages()


@pytest.mark.slow
def test_dvc_repro_keeps_files_of_existing_project(tmp_path):
    project, archive = Project(tmp_path / "project"), tmp_path / "archive"
    paths = [write_user_file(archive / "raw" / "patient1.edf"), write_user_file(project.root / "plan" / "budget.txt")]
    (project.root / "data").mkdir()
    (project.root / "data" / "ecg").symlink_to(archive)
    project.run("medts", "init", ".")
    assert "plan/budget.txt: was not written by medts" in project.run("dvc", "repro", check=False).stdout
    paths[1] = paths[1].rename(project.root / "budget.txt")
    assert "data/ecg/raw/patient1.edf: was not written" in project.run("dvc", "repro", check=False).stdout
    assert [path.read_text() for path in paths] == [USER_CONTENT] * 2


@pytest.mark.slow
@pytest.mark.parametrize("relative_path", ["data/eeg/raw/a.edf", "models/small/notes.txt", "reports/curves/roc.csv"])
def test_dvc_repro_keeps_file_added_to_persistent_output(study, relative_path):
    path = write_user_file(study.root / relative_path)
    assert f"{relative_path}: was not written by medts" in study.run("dvc", "repro", check=False).stdout
    assert path.read_text() == USER_CONTENT


@pytest.mark.slow
def test_dvc_repro_keeps_file_added_to_internal_output(study):
    path = write_user_file(study.root / "runs" / "small" / "trained" / "notes.txt")
    assert study.repro() == []
    params = study.read_params()
    params["experiments"]["small"]["training"]["epochs"] = 1
    study.write_params(params)
    output = study.run("dvc", "repro", check=False).stdout
    assert parse_executed_stages(output) == ["configure"]
    assert "runs/small/trained/notes.txt: was not written by medts" in output
    assert path.read_text() == USER_CONTENT


@pytest.mark.slow
def test_stages_accept_outputs_that_only_dvc_lock_lists(study):
    shutil.rmtree(study.paths.scratch)
    write_user_file(study.root / "models" / "small" / ".DS_Store")
    assert study.repro("--force", "--single-item", "publish@small") == ["publish@small"]


def test_upgrade_workspace_keeps_user_files_and_patterns(project):
    added_paths = [write_user_file(project.root / name) for name in ("flows/backup.py", "tasks/notify.py")]
    edited_path = write_user_file(project.root / "flows" / "nightly.py")
    (project.root / ".gitignore").write_text("/recordings\n/private\n")
    backup_directories = [scaffold.upgrade_workspace(project.root) for _ in range(2)]
    assert [path.read_text() for path in added_paths] == [USER_CONTENT] * 2
    assert edited_path.read_text() == (scaffold.TEMPLATE / "flows" / "nightly.py").read_text()
    assert (backup_directories[0] / "flows" / "nightly.py").read_text() == USER_CONTENT
    assert not backup_directories[0].is_relative_to(project.paths.scratch)
    gitignore = (project.root / ".gitignore").read_text()
    assert gitignore.count(scaffold.BLOCK_START) == 1
    assert gitignore.endswith(f"{scaffold.BLOCK_END}\n/recordings\n/private\n")


def test_create_workspace_keeps_file_at_mirror_link(tmp_path):
    path = write_user_file(tmp_path / scaffold.MIRROR_LINK)
    with pytest.raises(ConfigError, match="was not written by medts"):
        scaffold.create_workspace(tmp_path, "ludb", mirror=Path(tmp_path.anchor))
    assert path.read_text() == USER_CONTENT
