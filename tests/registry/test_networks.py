"""A custom network gives the predictions that it gave when it was published, or does not load."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from medts import load
from medts.bundle import MANIFEST, write_checksums
from medts.errors import ConfigError
from medts.hashing import compute_fingerprint, compute_tree_sha256
from tests.registry.study import clone_workspace, create_study, run_git, run_pipeline, set_remote

pytestmark = pytest.mark.slow

NETWORK_FILES = {
    "nets/mine.py": """
from torch import nn

import helpers
import nets.gains


class Net(nn.Module):
    def __init__(self, channels: int, samples: int, classes: int):
        super().__init__()
        self.head = nn.Linear(channels * samples, classes)

    def forward(self, x):
        from .layers.scale import GAIN

        return 1.0 * GAIN * nets.gains.GAIN * helpers.GAIN * self.head(x.flatten(1))
""",
    "nets/gains.py": "GAIN = 1.0\n",
    "nets/layers/scale.py": "from nets.gains import GAIN as BASE\n\nGAIN = 1.0 * BASE\n",
    "helpers.py": "import os\n\nGAIN = 1.0 * float(os.environ.get('NETWORK_GAIN', 1))\n",
}
WINDOWS = np.random.default_rng(0).normal(0, 0.05, (3, 2, 500))


def write_files(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def change_gain(path):
    """Edit `path` without changing its size."""
    Path(path).write_text(Path(path).read_text().replace("1.0", "9.0"))


def predict(ref):
    return load(ref).predict_windows(WINDOWS)


@pytest.fixture(scope="module")
def trained_custom_study(tmp_path_factory):
    project = create_study(tmp_path_factory.mktemp("custom") / "workspace", model="nets.mine:Net")
    write_files(project.root, NETWORK_FILES)
    run_pipeline(project)
    return project


@pytest.fixture
def study(trained_custom_study, tmp_path, monkeypatch):
    project = trained_custom_study.copy(tmp_path / "study")
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])
    return project


def test_classify_console_script_imports_network_from_workspace(study, medts):
    assert medts("release").code == 0
    study.run("medts", "classify", "recordings/visit0a.edf", "--model", "small#prod", "--out", "classes.csv")
    expected_probabilities = load("models/small").predict("recordings/visit0a.edf")
    actual_probabilities = pl.read_csv("classes.csv").select("p_high", "p_low").row(0)
    np.testing.assert_allclose(actual_probabilities, expected_probabilities, atol=1e-3)


@pytest.mark.parametrize("path", NETWORK_FILES)
def test_load_rejects_unreleased_bundle_after_source_edit(study, path):
    predict("models/small")
    change_gain(path)
    with pytest.raises(ConfigError, match=rf"'nets\.mine:Net': {path} in .* changed after training"):
        load("models/small")


def test_load_ignores_unrelated_module_and_works_in_subdirectory(study, monkeypatch):
    expected_probabilities = predict("models/small")
    write_files(study.root, {"nets/other.py": "raise RuntimeError"})
    monkeypatch.chdir("recordings")
    np.testing.assert_array_equal(predict("../models/small"), expected_probabilities)


def test_load_rejects_change_outside_source_files(study, monkeypatch):
    monkeypatch.setenv("NETWORK_GAIN", "1.1")
    with pytest.raises(ConfigError, match=r"'nets\.mine:Net' gives other logits"):
        load("models/small")


def test_load_builds_each_release_from_its_own_commit(study, medts, tmp_path, monkeypatch):
    set_remote(study, tmp_path / "remote")
    expected_probabilities = {"small@v1.0.0": predict("models/small")}
    assert medts("release").code == 0
    for path in NETWORK_FILES:
        change_gain(path)
    np.testing.assert_array_equal(predict("models/small"), expected_probabilities["small@v1.0.0"])
    run_pipeline(study)
    expected_probabilities["small@v1.1.0"] = predict("models/small")
    assert medts("release").code == 0
    assert not np.allclose(*expected_probabilities.values(), atol=0.01)

    monkeypatch.chdir(clone_workspace(study, tmp_path / "clone").root)
    shutil.rmtree("nets")
    models = {ref: load(ref) for ref in expected_probabilities}
    for ref, model in models.items():
        np.testing.assert_array_equal(model.predict_windows(WINDOWS), expected_probabilities[ref])


def test_load_verifies_format_1_bundle_by_its_code_hash(study):
    expected_probabilities = predict("models/small")
    bundle_directory = Path("models/small")
    manifest = json.loads((bundle_directory / MANIFEST).read_bytes())
    del manifest["custom_network"]
    code_sha256 = compute_fingerprint(
        compute_tree_sha256(Path("nets/mine.py")), compute_tree_sha256(Path("nets"), "*.py")
    )
    manifest["training"]["code_sha256"]["nets.mine:Net"] = code_sha256
    (bundle_directory / MANIFEST).write_text(json.dumps(manifest | {"format": 1}))
    write_checksums(bundle_directory)
    np.testing.assert_array_equal(predict(bundle_directory), expected_probabilities)
    change_gain("nets/gains.py")
    with pytest.raises(ConfigError, match=r"'nets\.mine:Net'.* changed after training"):
        load(bundle_directory)


@pytest.mark.parametrize("is_workspace", [False, True])
def test_load_never_imports_code_from_bundle(study, tmp_path, monkeypatch, is_workspace):
    bundle_directory = shutil.copytree("models/small", tmp_path / "bundle")
    write_files(bundle_directory, NETWORK_FILES)
    if is_workspace:
        write_files(bundle_directory, {"params.yaml": "", ".dvc/config": ""})
    monkeypatch.chdir(bundle_directory)
    monkeypatch.syspath_prepend(bundle_directory)
    imported_modules = set(sys.modules)
    with pytest.raises(ConfigError, match="inside the bundle's directory"):
        load(".")
    assert not [name for name in set(sys.modules) - imported_modules if "nets" in name.split(".")]


def test_release_rejects_network_that_needs_uncommitted_file(study, medts):
    gain_from_file = "from pathlib import Path\n\nGAIN = float(Path(__file__).with_name('gain.txt').read_text())\n"
    write_files(study.root, {"nets/gains.py": gain_from_file, "nets/gain.txt": "2"})
    run_pipeline(study)
    predict("models/small")
    assert "gain.txt" in medts("release").err
    assert run_git(study, "tag") == []


def test_load_verifies_installed_network(tmp_path, monkeypatch):
    package_files = {
        "lab_networks/__init__.py": "",
        "lab_networks/gains.py": "GAIN = 1.0\n",
        "lab_networks/linear.py": """
from torch import nn

from lab_networks.gains import GAIN


class Net(nn.Sequential):
    def __init__(self, channels, samples, classes):
        super().__init__(nn.Flatten(), nn.Linear(channels * samples, classes), nn.LeakyReLU(GAIN))
""",
    }
    write_files(tmp_path / "site-packages", package_files)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    project = create_study(tmp_path / "study", model="lab_networks.linear:Net")
    run_pipeline(project)
    assert predict(project.root / "models" / "small").shape == (3, 2)
    change_gain(tmp_path / "site-packages" / "lab_networks" / "gains.py")
    with pytest.raises(ConfigError, match=r"lab_networks/gains\.py in .* changed"):
        load(project.root / "models" / "small")
