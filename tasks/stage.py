"""Run one DVC stage on this machine."""

from typing import Any

from prefect import State, Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import TaskRun

from medts.console import RETRYABLE_EXIT_CODE
from tasks.errors import CommandError
from tasks.graph import Stage
from tasks.run import RunContext

RETRY_DELAYS_S: list[float] = [2, 10, 30]


def _is_network_failure(_task: Task[..., Any], _run: TaskRun, state: State[Any]) -> bool:
    error = state.result(raise_on_failure=False)
    return isinstance(error, CommandError) and f", exited with {RETRYABLE_EXIT_CODE}" in error.output


@task(
    name="stage",
    task_run_name="{stage.name}",
    cache_policy=NO_CACHE,
    retries=len(RETRY_DELAYS_S),
    retry_delay_seconds=RETRY_DELAYS_S,
    retry_condition_fn=_is_network_failure,
)
def run_stage(context: RunContext, stage: Stage) -> None:
    """Run `stage`. DVC skips it if the upstream stages reproduced their previous outputs."""
    with context.resources.acquire_device() if stage.uses_device else context.resources.acquire_cores() as environment:
        context.processes.run_dvc("repro", "--single-item", stage.name, environment=environment)
