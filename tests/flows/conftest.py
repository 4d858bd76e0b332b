import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.flows.services import Command, Server, find_free_port, is_responding
from tests.flows.toy import Toy
from tests.workspaces import ENVIRONMENT

REPOSITORY = Path(__file__).parents[2]
MEMORY = "/dev/shm"


@pytest.fixture(scope="session")
def prefect_homes():
    """In memory where that can be had: setting up a database waits for the disk hundreds of times."""
    with TemporaryDirectory(dir=MEMORY if os.access(MEMORY, os.W_OK) else None) as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def environment(prefect_homes):
    """Two cores and one thread a training, on any machine, and none of the user's Prefect settings."""
    return {name: value for name, value in ENVIRONMENT.items() if not name.startswith(("PREFECT_", "AWS_"))} | {
        "PREFECT_HOME": str(prefect_homes / "shared"),
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_LOGGING_TO_API_BATCH_INTERVAL": "0.3",
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "LOKY_MAX_CPU_COUNT": "2",
        "OMP_NUM_THREADS": "1",
    }


@pytest.fixture(scope="session")
def shared_server(environment, tmp_path_factory):
    port = find_free_port()
    command = ["python", "-m", "flows.start", "server", "--port", str(port)]
    running = Command(command, REPOSITORY, environment, tmp_path_factory.mktemp("server"))
    try:
        running.wait_for(lambda: is_responding(f"http://127.0.0.1:{port}/api/ready"))
        yield Server(f"http://127.0.0.1:{port}/api")
    finally:
        running.stop()


@pytest.fixture
def server(shared_server):
    shared_server.delete_all()
    return shared_server


@pytest.fixture
def start(environment, tmp_path):
    """Start a command in a workspace, as `start(project, *words, **variables)`. It ends with the test."""
    commands = []

    def start(project, *words, **variables):
        commands.append(Command(words, project.root, environment | variables, tmp_path))
        return commands[-1]

    yield start
    for command in commands:
        command.stop()


@pytest.fixture
def flows(start, server):
    """Start `python -m flows.<module>` against the server, as `flows(project, module, *arguments)`."""
    return lambda project, module, *arguments, **variables: start(
        project, "python", "-m", f"flows.{module}", *arguments, PREFECT_API_URL=server.url, **variables
    )


@pytest.fixture
def toy(tmp_path):
    return Toy.create(tmp_path / "a toy")


@pytest.fixture
def built(finished, tmp_path):
    """A copy of the finished pipeline to change."""
    return finished.copy(tmp_path / "a study")
