"""`python -m flows.deploy`: create the work pools and the deployments of `prefect.yaml`. It is safe to run again."""

import os
import re
import subprocess
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import cyclopts
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import StateType
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

from medts.console import handle_command_errors
from tasks.errors import FlowError
from tasks.server import require_server

POOLS = {"cpu": "Rebuilds, releases and checks, beside the workspace", "gpu": "Training, each worker in its own clone"}
HEARTBEAT_TIMEOUT = timedelta(seconds=150)
"""Five times the heartbeat interval in `prefect.yaml`."""


def deploy() -> None:
    """Create the work pools and the deployments of prefect.yaml on the server at PREFECT_API_URL."""
    require_server()
    with get_client(sync_client=True) as client:
        _create_pools(client)
        _create_heartbeat_automation(client)
    variables = {"MEDTS_WORKSPACE": str(Path.cwd()), "MEDTS_WORKSPACE_NAME": re.sub(r"[^\w-]+", "-", Path.cwd().name)}
    if subprocess.run(["prefect", "--no-prompt", "deploy", "--all"], env=os.environ | variables).returncode:
        raise FlowError("prefect.yaml: Prefect refused it, for the reason above")


def _create_pools(client: SyncPrefectClient) -> None:
    """Create the missing `POOLS` through `client`. `prefect work-pool create` makes the server call GitHub."""
    template = ProcessWorker.get_default_base_job_template()
    for name, description in POOLS.items():
        with suppress(ObjectAlreadyExists):
            client.create_work_pool(
                WorkPoolCreate(name=name, type="process", description=description, base_job_template=template)
            )


def _create_heartbeat_automation(client: SyncPrefectClient) -> None:
    """Mark a run as crashed after `HEARTBEAT_TIMEOUT`. Otherwise it, and its coordinator, would never end."""
    automation = AutomationCore(
        name="medts: crash a run that has fallen silent",
        trigger=EventTrigger.model_validate(
            {
                "posture": Posture.Proactive,
                "after": {"prefect.flow-run.heartbeat"},
                "expect": {"prefect.flow-run.*"},
                "match_related": {"prefect.resource.id": "prefect.tag.medts"},
                "for_each": {"prefect.resource.id"},
                "within": HEARTBEAT_TIMEOUT,
            }
        ),
        actions=[ChangeFlowRunState(state=StateType.CRASHED, message="Its worker sends no heartbeat.")],
    )
    if not client.read_automations_by_name(automation.name):
        client.create_automation(automation)


if __name__ == "__main__":
    with handle_command_errors():
        cyclopts.run(deploy)
