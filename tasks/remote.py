"""Have a worker run one DVC stage, and receive its outputs through the DVC remote."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from prefect import State, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import FlowRun, StateType
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import WorkPoolStatus
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelling

from tasks.errors import CommandError, FlowError
from tasks.graph import Stage, open_locked_repository
from tasks.job import Job
from tasks.run import RunContext

DEPLOYMENT = "train/gpu"
POLL_INTERVAL_S = 1
ACTIVE_STATES = (StateType.SCHEDULED, StateType.PENDING, StateType.RUNNING)


def require_remote_training() -> None:
    with open_locked_repository() as repo:
        if not repo.config["core"].get("remote"):
            raise FlowError("remote training needs a DVC remote. Add one with `dvc remote add --default NAME URL`.")
    with get_client(sync_client=True) as client:
        try:
            client.read_deployment_by_name(DEPLOYMENT)
        except ObjectNotFound:
            raise FlowError(f"the server has no deployment {DEPLOYMENT}. Run `python -m flows.deploy`.") from None


@task(name="remote stage", task_run_name="{stage.name}", cache_policy=NO_CACHE)
def run_stage_remotely(context: RunContext, stage: Stage) -> None:
    with context.resources.acquire_cores():
        if _restore_from_run_cache(context, stage):
            return
        job = Job.from_stage(stage)
        if stage.upstream:
            context.processes.run_dvc("push", *stage.upstream)
    with get_client(sync_client=True) as client, _submit_job(client, context, job) as flow_run:
        state = _wait_for_final_state(client, context, flow_run)
    if not state.is_completed():
        raise FlowError(
            f"{stage.name}: the worker's run {flow_run.name!r} ended as {state.name}. {state.message or ''}"
        )
    with context.resources.acquire_cores():
        if not _restore_from_run_cache(context, stage):
            raise FlowError(
                f"{stage.name}: the worker has finished, but the DVC remote has no result for the present inputs. "
                "Check that both use the same remote, and that no input was edited meanwhile."
            )


def _restore_from_run_cache(context: RunContext, stage: Stage) -> bool:
    """Restore `stage` from the local or remote run cache, and return whether the cache contained its outputs.

    On a cache miss DVC would run the stage locally through $SHELL. Setting that to `false` prevents it.
    """
    no_shell = {"SHELL": shutil.which("false") or "/bin/false"}
    try:
        context.processes.run_dvc("repro", "--single-item", "--pull", stage.name, environment=no_shell, quiet=True)
    except CommandError as error:
        if f"Running stage '{stage.name}'" in error.output:
            return False
        raise
    get_run_logger().info("%s is up to date, and did not run on this machine", stage.name)
    return True


@contextmanager
def _submit_job(client: SyncPrefectClient, context: RunContext, job: Job) -> Iterator[FlowRun]:
    """Yield a flow run of `job`: a new one, or the active one of a killed coordinator. Cancel it on an exception."""
    tag, marker_path = f"job:{job.key}", job.get_marker_path(context.workspace)
    marker_path.parent.mkdir(exist_ok=True)
    marker_path.touch()
    run_filter = FlowRunFilter.model_validate({"tags": {"all_": [tag]}, "state": {"type": {"any_": ACTIVE_STATES}}})
    if active_runs := client.read_flow_runs(flow_run_filter=run_filter):
        flow_run = active_runs[0]
    else:
        parameters = {"job": job.model_dump()}
        flow_run = cast(
            FlowRun, run_deployment(DEPLOYMENT, parameters=parameters, flow_run_name=job.stage, tags=[tag], timeout=0)
        )
    get_run_logger().info("Waiting for the pool %s; the log is in flow run %s", flow_run.work_pool_name, flow_run.id)
    try:
        yield flow_run
    except BaseException:
        client.set_flow_run_state(flow_run.id, Cancelling())
        raise
    finally:
        marker_path.unlink()


def _wait_for_final_state(client: SyncPrefectClient, context: RunContext, flow_run: FlowRun) -> State[Any]:
    pool = str(flow_run.work_pool_name)
    while not context.processes.is_terminated.wait(POLL_INTERVAL_S):
        state = client.read_flow_run(flow_run.id).state
        if state and state.is_final():
            return state
        if state and state.is_scheduled() and client.read_work_pool(pool).status == WorkPoolStatus.NOT_READY:
            raise FlowError(f"the pool {pool} has no worker. In a clone, run `python -m flows.start {pool}`.")
    raise FlowError("the run has ended")
