import json
import shutil
import subprocess
from dataclasses import dataclass

import pytest

from medts.cli import app
from medts.console import handle_command_errors
from medts.schemas import SPLITS
from tests.registry.study import create_study, run_pipeline
from tests.workspaces import ENVIRONMENT, Project, make_tiny_params

NO_IDENTITY = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "user.useConfigOnly",
    "GIT_CONFIG_VALUE_0": "true",
}


@dataclass
class ReleaseHistory:
    project: Project
    outputs: dict  # The output of `medts release`, by version.
    splits: dict  # The split of each subject, by version; read before the next version replaces the data.


@pytest.fixture(scope="session")
def history(finished, tmp_path_factory):
    """Three releases, made with no git identity: the first, one with the same weights, and one on another cohort."""
    project = finished.copy(tmp_path_factory.mktemp("history") / "a workspace")
    release_history, params = ReleaseHistory(project, {}, {}), make_tiny_params()
    environment = {key: value for key, value in ENVIRONMENT.items() if not key.startswith("GIT_")} | NO_IDENTITY
    for name in ("notes.py", "staged.py"):
        (project.root / name).write_text("the user's own")
    project.run("git", "add", "staged.py")

    def create_release(version):
        project.write_params(params)
        project.repro()
        result = subprocess.run(["medts", "release"], cwd=project.root, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        release_history.outputs[version] = result.stdout
        release_history.splits[version] = dict(
            SPLITS.read(project.paths.dataset("eeg").splits)["subject", "split"].rows()
        )

    create_release("v1.0.0")
    params["experiments"]["small"]["training"]["patience"] = 99
    create_release("v1.0.1")
    params["datasets"]["eeg"]["source"]["subjects"] = 18
    params["datasets"]["eeg"]["split"] = {"seed": 1, "exclude": ["sim009"]}
    create_release("v1.1.0")
    return release_history


@pytest.fixture
def project(history, tmp_path, monkeypatch):
    """A copy of the released workspace that a test may change, as the working directory."""
    root = shutil.copytree(history.project.root, tmp_path / "a copy", symlinks=True)
    monkeypatch.chdir(root)
    return Project(root)


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def medts(capsys):
    """Run a command in this process."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info, handle_command_errors():
            app([str(argument) for argument in arguments])
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def trained_study(tmp_path_factory):
    project = create_study(tmp_path_factory.mktemp("study") / "workspace")
    run_pipeline(project)
    return project


@pytest.fixture
def study(trained_study, tmp_path, monkeypatch):
    """A copy of an up-to-date own-data workspace without a release, as the working directory."""
    project = trained_study.copy(tmp_path / "study")
    monkeypatch.chdir(project.root)
    return project
