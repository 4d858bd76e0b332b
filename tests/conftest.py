import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.workspaces import Project, make_tiny_params

settings.register_profile("medts", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("medts")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings, which also works as a mirror."""
    if not (folder := os.environ.get("MEDTS_TEST_DATA")):
        pytest.skip("MEDTS_TEST_DATA does not name a folder of real recordings")
    return Path(folder).resolve()


@pytest.fixture
def workspace(tmp_path):
    """Make a workspace with `medts init`, as `workspace(preset)`."""
    return lambda preset="demo", **options: Project.create(tmp_path / "a workspace", preset, **options)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The pipeline on tiny data, as plain `dvc repro` leaves it. It and its copies train on one CPU thread."""
    project = Project.create(tmp_path_factory.mktemp("finished") / "workspace", params=make_tiny_params())
    project.environment |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    project.repro()
    return project
