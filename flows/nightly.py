"""The scheduled rebuild."""

from prefect import flow

from flows.rebuild import run_stale_stages
from tasks.registry import release_experiments
from tasks.run import acquire_workspace_lock


@flow
def nightly(remote: bool = False) -> None:
    """Run the stale stages, and release every experiment that finishes."""
    with acquire_workspace_lock(wait=True) as context:
        result = run_stale_stages(context, remote)
        if finished := result.list_finished_experiments():
            release_experiments(context, finished)
        result.require_success()
