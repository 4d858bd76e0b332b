"""Release models, and check the releases."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from tasks.run import RunContext


@task(name="release", task_run_name="release", cache_policy=NO_CACHE)
def release_experiments(context: RunContext, experiments: list[str]) -> None:
    context.processes.run_command("medts", "release", *experiments)


@task(name="audit releases", task_run_name="audit releases", cache_policy=NO_CACHE)
def audit_releases(context: RunContext) -> None:
    context.processes.run_command("medts", "audit", "--all")
