"""Prefect flows: what runs, when, and what follows a failure. Run them from the workspace's root.

The settings are made here because Prefect reads them when it is imported.
"""

import os
import sys
from pathlib import Path

from medts import extras
from medts.console import handle_command_errors

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}

with handle_command_errors():
    extras.require_extra("pipeline", "a flow")

os.environ.update(NO_TELEMETRY)
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")  # with no server, a flow starts one for itself
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for `python`, `dvc` and `medts`
