"""A release that medts 0.2.0 made stays intact, and a new version can replace it as prod."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from dvc.repo import Repo
from ruamel.yaml import YAML

from medts import load
from medts.hashing import compute_file_sha256
from tests.registry.study import run_git, run_pipeline
from tests.workspaces import Project

pytestmark = pytest.mark.slow

FORMAT_1_ROOT = Path(__file__).parents[1] / "formats" / "1"
RECORDING = FORMAT_1_ROOT / "recordings" / "sim009.edf"


def create_format_1_release(project):
    """Store, commit and tag the format 1 bundle `classifier` as medts 0.2.0 did: in DVC's cache, without an index."""
    record = {"model": "compact_classifier", "dataset": "eeg", "caveats": ["simulated"], "score": "f1_macro"}
    record |= {"validation": 0.5, "test": 0.5, "sha256": {}, "md5": {"models/classifier": f"{'0' * 32}.dir"}}
    for file in (*(FORMAT_1_ROOT / "models/classifier").iterdir(), FORMAT_1_ROOT / "runs/classifier/subjects.parquet"):
        path, md5 = file.relative_to(FORMAT_1_ROOT).as_posix(), hashlib.md5(file.read_bytes()).hexdigest()
        record["sha256"][path], record["md5"][path] = compute_file_sha256(file), md5
        object_path = project.root / ".dvc/cache/files/md5" / md5[:2] / md5[2:]
        object_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, object_path)
    (project.root / "releases").mkdir(exist_ok=True)
    (project.root / "releases/classifier.json").write_text(json.dumps(record))
    run_git(project, "add", "--force", "releases")
    run_git(project, "commit", "--message", "Release classifier@v1.0.0")
    for tag in ("classifier@v1.0.0", "classifier#prod#1"):
        run_git(project, "tag", "--annotate", "--message", tag, tag)


def test_upgrade_archives_format_1_release(tmp_path, medts, monkeypatch):
    project = Project.create(tmp_path / "workspace")
    monkeypatch.chdir(project.root)
    create_format_1_release(project)
    assert medts("init", ".", "--upgrade").code == 0
    with Repo() as repo:
        repo.gc(workspace=True, force=True)
    assert not [path for path in Path(".dvc/cache/files").rglob("*") if path.is_file()]
    expected_probabilities = load(FORMAT_1_ROOT / "models/classifier").predict(RECORDING)
    np.testing.assert_array_equal(load("classifier#prod").predict(RECORDING), expected_probabilities)


def test_release_archives_compares_and_revokes_format_1_release(tmp_path, medts, monkeypatch):
    params = YAML(typ="safe").load(FORMAT_1_ROOT / "params.yaml")
    params["experiments"]["classifier"] |= {"model_options": {"widths": [8, 16]}}
    params["experiments"]["classifier"]["training"] |= {
        "epochs": 10,
        "batch_size": 8,
        "learning_rate": 0.01,
    }
    params = {
        "datasets": {"eeg": params["datasets"]["eeg"]},
        "experiments": {"classifier": params["experiments"]["classifier"]},
    }
    project = Project.create(tmp_path / "workspace", params=params)
    monkeypatch.chdir(project.root)
    create_format_1_release(project)
    run_pipeline(project)
    output = medts("release").out
    assert "classifier@v1.1.0  released; prod: f1_macro" in output
    assert "for v1.0.0, on the same 3 validation subjects" in output

    with Repo() as repo:
        repo.gc(workspace=True, force=True)
    shutil.rmtree(".scratch")
    expected_probabilities = load(FORMAT_1_ROOT / "models/classifier").predict(RECORDING)
    np.testing.assert_array_equal(load("classifier@v1.0.0").predict(RECORDING), expected_probabilities)
    assert medts("audit", "--all").code == 0

    assert medts("audit", "classifier@v1.0.0", "--subject", "sim002", "--json").json["role"] == "labelled training"
    params["datasets"]["eeg"]["split"] = {"exclude": ["sim002"]}
    project.write_params(params)
    run_pipeline(project)
    assert "classifier@v1.0.0  withdrawn from prod: trained on sim002" in medts("release").out
