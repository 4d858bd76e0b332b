"""`python -m flows.rebuild`: what `dvc repro` does, with independent stages in parallel."""

import logging
import os

import cyclopts
from prefect import flow, get_run_logger
from prefect.futures import PrefectFuture

from medts.console import handle_command_errors
from tasks.artifacts import show_results
from tasks.graph import find_due_stages
from tasks.outcome import RebuildResult
from tasks.remote import require_remote_training, run_stage_remotely
from tasks.run import RunContext, acquire_workspace_lock
from tasks.server import has_server, require_server
from tasks.stage import run_stage


@flow
def rebuild(remote: bool = False) -> None:
    """Run the stale stages of dvc.yaml."""
    with acquire_workspace_lock(wait=False) as context:
        run_stale_stages(context, remote).require_success()


def run_stale_stages(context: RunContext, remote: bool) -> RebuildResult:
    """Run the due stages, on workers if `remote`. A failure skips only the stages downstream of it."""
    if remote:
        require_remote_training()
    due = find_due_stages()
    if "configure" in due:  # every stage depends on the plan, so only the new plan shows which are stale
        run_stage(context, due["configure"])
        due = find_due_stages()
    get_run_logger().info("Due: %s", ", ".join(due) or "nothing")
    futures: dict[str, PrefectFuture[None]] = {}
    for name, stage in due.items():
        runner = run_stage_remotely if remote and stage.portable else run_stage
        upstream = [futures[parent] for parent in stage.upstream if parent in due]
        futures[name] = runner.submit(context, stage, wait_for=upstream)  # type: ignore[call-overload]
    for future in futures.values():
        future.wait()
    states = {name: future.state for name, future in futures.items()}
    result = RebuildResult(
        context.workspace,
        failed=[due[name] for name, state in states.items() if state.is_final() and not state.is_completed()],
        skipped=[due[name] for name, state in states.items() if not state.is_final()],
    )
    show_results(result)
    return result


def main(*, remote: bool = False) -> None:
    """Run the stale stages of dvc.yaml, independent ones in parallel.

    Args:
        remote: Train on the workers of the gpu pool, and never on this machine.
    """
    with handle_command_errors():
        if remote or has_server():
            require_server()
        elif _is_up_to_date():
            logging.getLogger("medts").info("Nothing is stale.")
            return
        else:  # a temporary server that is stopped while it writes prints tracebacks
            os.environ.setdefault("PREFECT_SERVER_LOGGING_LEVEL", "CRITICAL")
        rebuild(remote)


def _is_up_to_date() -> bool:
    with acquire_workspace_lock(wait=False):
        return not find_due_stages()


if __name__ == "__main__":
    cyclopts.run(main)
