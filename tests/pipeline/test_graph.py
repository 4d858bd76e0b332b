"""What `dvc repro` runs, and what it leaves alone. The tests share one workspace, and run in order."""

import json
import shutil

import pytest

from medts.scaffold import PACKAGE
from tests.workspaces import EXPERIMENT_STAGES, Project, make_tiny_params

pytestmark = pytest.mark.slow

OWN_NETWORK = """
from torch import nn

class Linear(nn.Sequential):
    def __init__(self, channels, samples, classes, bias: bool = True):
        super().__init__(nn.Flatten(), nn.Linear(channels * samples, classes, bias))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    params = make_tiny_params()
    params["experiments"]["own"] = {
        "dataset": "eeg",
        "model": "nets.mine:Linear",
        "seeds": [1, 2],
        "training": {"epochs": 1},
    }
    project = Project.create(tmp_path_factory.mktemp("graph") / "a workspace", params=params)
    (project.root / "nets" / "mine.py").write_text(OWN_NETWORK)
    (project.root / "medts").unlink()
    shutil.copytree(PACKAGE, project.root / "medts")  # a copy whose code the tests may edit
    project.repro()
    return project


def append(path, text):
    path.write_text(path.read_text() + text)


def test_dvc_repro_writes_models_report_and_metrics(project):
    assert set(project.metrics) == {"small", "own"}
    assert 0 <= project.metrics["own"]["f1_macro"] <= 1
    assert (project.root / "models" / "own" / "weights.safetensors").exists()
    assert "simulated" in (project.root / "reports" / "index.html").read_text().lower()


def test_dvc_repro_runs_no_stage_when_up_to_date(project):
    assert project.repro() == []


def test_dvc_shows_metrics_and_plots(project):
    shown = json.loads(project.run("dvc", "metrics", "show", "--json").stdout)
    assert shown[""]["data"]["reports/metrics.json"]["data"] == project.metrics
    assert "validation_score" in project.run("dvc", "plots", "show", "--json").stdout


def test_editing_one_experiment_reruns_only_it(project):
    params = project.read_params()
    params["experiments"]["small"]["training"]["epochs"] = 3
    project.write_params(params)
    assert set(project.repro()) == {"configure", *(f"{stage}@small" for stage in EXPERIMENT_STAGES), "report"}


def test_editing_report_code_retrains_nothing(project):
    append(project.root / "medts" / "reports" / "page.py", "# edited\n")
    assert project.repro() == ["report"]


def test_editing_a_users_network_retrains_only_its_experiment(project):
    append(project.root / "nets" / "mine.py", "# edited\n")
    assert project.repro("train") == ["configure", "train@own"]


def test_configure_rejects_misspelt_key_before_other_stages(project):
    params = project.read_params()
    params["datasets"]["eeg"]["source"]["seed"] = 1
    params["experiments"]["small"]["training"]["epohcs"] = 1
    project.write_params(params)
    result = project.run("dvc", "repro", check=False)
    assert result.returncode
    assert "experiments.small.training: unknown key 'epohcs'; did you mean 'epochs'?" in result.stdout
    assert result.stdout.count("Running stage") == 1
    assert "Traceback" not in result.stdout
