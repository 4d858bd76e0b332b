"""The state of a flow run: its workspace lock, its subprocesses and its share of the machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from prefect import get_run_logger

from medts.layout import Workspace
from tasks.errors import FlowError
from tasks.processes import ProcessRunner
from tasks.slots import ResourcePool


@dataclass(frozen=True)
class RunContext:
    workspace: Workspace
    processes: ProcessRunner
    resources: ResourcePool


@contextmanager
def acquire_workspace_lock(wait: bool) -> Iterator[RunContext]:
    """Lock the workspace in the working directory. If another run has the lock, block if `wait`, or else fail.

    The operating system releases the lock of a killed process.
    """
    workspace = Workspace(Path.cwd())
    if not (workspace.root / "dvc.yaml").exists():
        raise FlowError(f"{workspace.root}: expected a workspace, found no dvc.yaml. Make one with `medts init`.")
    lock = FileLock(workspace.scratch / "locks" / "flow")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise FlowError(f"{workspace.root}: another run is at work here. Let it finish, or cancel it.") from None
        get_run_logger().info("Waiting for another run in this workspace to finish")
        lock.acquire(poll_interval=1)
    processes = ProcessRunner()
    try:
        yield RunContext(workspace, processes, ResourcePool.detect())
    finally:
        processes.terminate()
        lock.release()
