"""Time each command of a demo workspace's life cycle from a cold start.

python -m benchmarks.workspace
"""

import os
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import measure_time_s

COMMANDS_BY_WORKSPACE = {  # Each command, with a note for the table.
    "demo": (
        ("medts init .", ""),
        ("dvc repro", "with everything to do"),
        ("dvc repro", "with nothing to do"),
        ("python -m flows.rebuild", "with nothing to do"),
        ("medts release", "of both models"),
        ("medts models", ""),
        ("medts audit eeg_medts_ttt@latest", ""),
        ("medts export models/eeg_medts_ttt", ""),
        ("medts export models/ecg_r_u_net", ""),
        ("medts --help", ""),
    ),
    "flow": (("python -m flows.rebuild", "with everything to do, and no server"),),
}


def main() -> None:
    """Print a Markdown table of the times in seconds."""
    print("| Command | Time, s |\n|---|--:|")
    with TemporaryDirectory() as root:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PREFECT_HOME": str(Path(root, "prefect")),
        }

        def run_command(command: str, workspace_name: str) -> None:
            directory = Path(root, workspace_name)
            directory.mkdir(exist_ok=True)
            subprocess.run(shlex.split(command), cwd=directory, env=environment, check=True, capture_output=True)

        run_command("medts init .", "flow")
        for workspace_name, commands in COMMANDS_BY_WORKSPACE.items():
            for command, note in commands:
                title = f"`{command}` {note}".strip()
                print(f"| {title} | {measure_time_s(partial(run_command, command, workspace_name)):.1f} |", flush=True)


if __name__ == "__main__":
    main()
