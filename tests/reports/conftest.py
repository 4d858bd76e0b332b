import shutil

import pytest

from benchmarks.made_up import simulate_predictions, write_dataset, write_experiment
from medts.layout import Workspace
from tests.reports.pages import CLASSES, INJECTION_TEXT, ISSUES, LONG_NAME, MARKUP, render_report


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def full_workspace(tmp_path_factory):
    """A workspace that uses every report section, with markup and long strings in every user-defined field."""
    workspace = Workspace(tmp_path_factory.mktemp("full"))
    write_dataset(
        workspace,
        "eeg",
        CLASSES,
        channels=(INJECTION_TEXT,),
        findings=ISSUES,
        partial="75 of 900 records",
        title=MARKUP,
    )
    leads = INJECTION_TEXT, INJECTION_TEXT + LONG_NAME
    write_dataset(
        workspace, "ecg", subjects=6, windows=2, samples=3000, channels=leads, prefix=INJECTION_TEXT, simulated=True
    )
    write_dataset(workspace, "unused", ("a", "b"), subjects=2)
    write_experiment(workspace, "ttt", "eeg", simulate_predictions(workspace, "eeg", seeds=(0, 1, 2)))
    write_experiment(
        workspace, "patch", "eeg", simulate_predictions(workspace, "eeg", 1.95, seeds=(3, 4)), model="patchtst"
    )
    write_experiment(
        workspace, "ablated", "eeg", simulate_predictions(workspace, "eeg", 0.2, seeds=(0, 1, 2)), mixer="none"
    )
    write_experiment(workspace, "unet", "ecg", simulate_predictions(workspace, "ecg"), model="r_u_net", labelled=1 / 16)
    write_experiment(workspace, LONG_NAME[:64], "ecg", simulate_predictions(workspace, "ecg", 0.2), model="r_u_net")
    shutil.copytree(workspace.root / "runs" / "ttt", workspace.root / "runs" / "removed")
    (workspace.reports / "curves").mkdir(parents=True)
    (workspace.reports / "curves" / "removed.csv").touch()
    return workspace


@pytest.fixture(scope="session")
def page(full_workspace):
    return render_report(full_workspace)
