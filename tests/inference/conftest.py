from zipfile import ZipFile

import pytest

import medts
from medts.cli import app
from medts.console import handle_command_errors
from tests.workspaces import DATASET_STAGES, EXPERIMENT_STAGES, Project

MINIMAL_TRAINING = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 4}


@pytest.fixture(scope="session")
def trained_project(tmp_path_factory):
    """Return a workspace in which the pipeline has published three minimally trained models."""
    params = {
        "datasets": {
            "eeg": {"source": {"name": "simulated_eeg", "subjects": 15, "seconds": 4}},
            "ecg": {"source": {"name": "simulated_ecg", "subjects": 6, "seconds": 5}},
        },
        "own_datasets": {},
        "experiments": {
            "compact": {"dataset": "eeg", "model": "compact_classifier", "training": {"epochs": 2}},
            "ttt": {
                "dataset": "eeg",
                "model": "medts_ttt",
                "model_options": {"layers": 1},
                "training": MINIMAL_TRAINING,
            },
            "unet": {"dataset": "ecg", "model": "r_u_net", "training": MINIMAL_TRAINING},
        },
    }
    project = Project.create(tmp_path_factory.mktemp("trained") / "workspace", params=params)
    project.run_stages(*DATASET_STAGES, *EXPERIMENT_STAGES)
    return project


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs `medts` in an empty directory, and returns the exit code and stdout plus stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info, handle_command_errors():
            app([str(argument) for argument in arguments])
        return exit_info.value.code, "".join(capsys.readouterr())

    return run_command


@pytest.fixture
def read_ludb_record(real_data, tmp_path):
    """Return a function that reads a LUDB record by its number."""

    def read_record(number):
        with ZipFile(real_data / "ludb.zip") as archive:
            names = [name for name in archive.namelist() if name.endswith((f"/{number}.dat", f"/{number}.hea"))]
            return medts.read(max(archive.extract(name, tmp_path) for name in names))

    return read_record
