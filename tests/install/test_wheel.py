"""medts as `pip install` leaves it, in paths with spaces and with no git identity."""

import json
import os
import shlex
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

import grimp
import polars as pl
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from polars.testing import assert_frame_equal

import medts
from medts import scaffold
from tests.workspaces import Project

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
DVC = Path(sys.executable).with_name("dvc")


def test_wheel_contains_exactly_the_package_files(installation):
    names = set(ZipFile(installation.wheel).namelist())
    files = (file for file in scaffold.PACKAGE.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    assert {file.relative_to(scaffold.PACKAGE.parent).as_posix() for file in files} <= names
    assert {name.split("/")[0] for name in names} == {"medts", f"medts-{PROJECT['version']}.dist-info"}


def test_pyproject_declares_every_imported_package():
    extras = PROJECT["optional-dependencies"]
    lines = (*PROJECT["dependencies"], *extras["pipeline"], *extras["onnx"])
    declared, owners = {canonicalize_name(Requirement(line).name) for line in lines}, packages_distributions()
    graph = grimp.build_graph("medts", "flows", "tasks", include_external_packages=True, cache_dir=None)
    imported = {module.split(".")[0] for module in graph.modules} - {
        "medts",
        "flows",
        "tasks",
        *sys.stdlib_module_names,
    }
    imported -= {
        "dvc_data",
        "dvc_objects",
        "pydantic_core",
        "requests",
        "scmrepo",
    }  # DVC, pydantic and gdown choose their versions
    assert [name for name in imported if declared.isdisjoint(map(canonicalize_name, owners[name]))] == []


def test_installed_delineate_equals_checkout_result(installation, tmp_path):
    recording = ROOT / "tests" / "formats" / "1" / "recordings" / "sim000.hea"
    Project(tmp_path, installation.activated).run("medts", "delineate", recording, "--out", "the beats")
    expected_beats = medts.delineate(recording)
    assert expected_beats["r_peak_s"].count() > 4
    actual_beats = pl.read_csv(tmp_path / "the beats" / "sim000.beats.csv", schema=expected_beats.schema)
    assert_frame_equal(actual_beats, expected_beats, abs_tol=1e-3)


@pytest.mark.parametrize(
    ("words", "extra"), [("init new", "pipeline"), ("release", "pipeline"), ("export delineator", "onnx")]
)
def test_missing_extra_error_lists_its_packages(installation, tmp_path, words, extra):
    code = "import sys; sys.modules.update(dvc=None, onnxscript=None); from medts.cli import main; main()"
    result = Project(tmp_path, installation.activated).run("python", "-c", code, *words.split(), check=False)
    python, *arguments = shlex.split(result.stdout.split("Run: ")[1])
    assert (result.returncode, python, arguments[:3]) == (1, str(installation.python), ["-m", "pip", "install"])
    assert list(map(Requirement, arguments[3:])) == list(map(Requirement, PROJECT["optional-dependencies"][extra]))


def test_workspace_links_to_installed_package(demo, installation):
    assert (demo.root / "medts").resolve() == installation.packages / "medts"
    assert set(demo.metrics) == {"eeg_medts_ttt", "ecg_r_u_net"}


def test_rebuild_runs_stale_stages_of_installed_package(study, tmp_path):
    given = study.read_params()
    del given["experiments"]["ecg_r_u_net"]
    study.write_params(given)
    study.run("python", "-m", "flows.rebuild", PREFECT_HOME=str(tmp_path))
    assert set(study.metrics) == {"eeg_medts_ttt"}


def test_stage_requests_activation_when_python_has_no_medts(study, tmp_path):
    (tmp_path / "python").symlink_to(Path(sys.executable).resolve())
    search_path = f"{tmp_path}{os.pathsep}{os.defpath}"
    result = study.run(DVC, "repro", "--force", "--single-item", "split@eeg", check=False, PATH=search_path)
    assert result.returncode
    assert "Activate the environment that medts is installed in" in result.stdout


@pytest.mark.parametrize("python_version", ["3.13", "3.15"])
def test_pip_rejects_wheel_on_unsupported_python(installation, tmp_path, python_version):
    options = ["--no-index", "--no-deps", "--python-version", python_version, "--dest", tmp_path]
    result = Project(tmp_path).run(sys.executable, "-m", "pip", "download", *options, installation.wheel, check=False)
    assert result.returncode
    assert f"requires a different Python: {python_version}.0 not in '=={PYTHON_VERSION}.*'" in result.stdout


def test_upgrade_makes_only_stages_with_changed_code_stale(study, installation):
    (study.root / "dvc.yaml").write_text("stages: {}")
    changed = installation.packages / "medts" / "reports" / "page.py"
    changed.write_text(changed.read_text() + "# changed\n")
    try:
        study.run("medts", "init", ".", "--upgrade")
        assert list(json.loads(study.run("dvc", "status", "--json").stdout)) == ["report"]
    finally:
        installation.install()
    assert json.loads(study.run("dvc", "status", "--json").stdout) == {}
