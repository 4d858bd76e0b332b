"""The worker's side of remote training."""

from pathlib import Path

from prefect import flow

from medts.layout import Workspace
from tasks.errors import FlowError
from tasks.graph import Stage
from tasks.job import Job
from tasks.run import acquire_workspace_lock
from tasks.stage import run_stage


@flow
def train(job: Job) -> None:
    """Run one stage for a coordinator, in this worker's clone, and push its outputs to the DVC remote."""
    if job.get_marker_path(Workspace(Path())).exists():
        raise FlowError(f"{Path.cwd()}: this is the coordinator's workspace. Start the worker in a clone of its own.")
    with acquire_workspace_lock(wait=True) as context, job.install_files():
        if not Path("medts").exists():
            context.processes.run_command("medts", "init", ".", quiet=True)
        if job.stored:
            context.processes.run_dvc("pull", "--force", *job.stored)
        job.require_same_inputs()
        run_stage(context, Stage(job.stage, uses_device=True))
        context.processes.run_dvc("push", "--run-cache", job.stage)
