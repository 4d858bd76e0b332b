"""Run commands whose output streams to Prefect, and which end when their run does."""

import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

import psutil
from prefect import get_run_logger

from medts.console import escape_unprintable
from medts.stages.guard import SUPERVISOR_PIDS_VARIABLE
from tasks.errors import CommandError, FlowError

OUTPUT_TAIL_LINE_COUNT = 50
INTERRUPT_TIMEOUT_S = 5
DVC_HINT_PREFIXES = (
    "To track the changes",
    "    git add ",
    "To enable auto staging",
    "    dvc config ",
    "Use `dvc push`",
)


class ProcessRunner:
    def __init__(self) -> None:
        self.is_terminated = threading.Event()
        self._running: set[subprocess.Popen[str]] = set()
        self._start_lock = threading.Lock()
        self._environment = os.environ | {
            "PYTHONUNBUFFERED": "1",
            SUPERVISOR_PIDS_VARIABLE: " ".join(map(str, _list_supervisor_pids())),
        }

    def run_command(self, *command: str, environment: Mapping[str, str] | None = None, quiet: bool = False) -> str:
        """Run `command` and return the tail of its output, which is logged unless `quiet`. Raise `CommandError`."""
        process, log = self._start_process(command, environment or {}), get_run_logger()
        lines: deque[str] = deque(maxlen=OUTPUT_TAIL_LINE_COUNT)
        for line in filter(None, (escape_unprintable(text.rstrip().expandtabs(4)) for text in process.stdout or ())):
            lines.append(line)
            if not quiet and not line.startswith(DVC_HINT_PREFIXES):
                log.info("%s", line)
        with process:
            process.wait()
        self._running.remove(process)
        output = "\n".join(lines)
        if process.returncode:
            errors = [line[len("error: ") :] for line in lines if line.lower().startswith("error: ")]
            raise CommandError(
                errors[0] if errors else f"`{' '.join(command)}` ended with {process.returncode}", output
            )
        return output

    def run_dvc(self, *arguments: str, environment: Mapping[str, str] | None = None, quiet: bool = False) -> str:
        """Run DVC with `--wait-for-lock`, without which concurrent stages lose their entries in `dvc.lock`."""
        return self.run_command("dvc", "--wait-for-lock", *arguments, environment=environment, quiet=quiet)

    def terminate(self) -> None:
        """Send SIGINT to every command, SIGKILL after `INTERRUPT_TIMEOUT_S`, and reject further commands."""
        with self._start_lock:
            self.is_terminated.set()
        running = list(self._running)
        for process in running:
            _signal_group(process, signal.SIGINT)
        for process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(INTERRUPT_TIMEOUT_S)
            _signal_group(process, signal.SIGKILL)
            process.wait()

    def _start_process(self, command: tuple[str, ...], environment: Mapping[str, str]) -> subprocess.Popen[str]:
        with self._start_lock:
            if self.is_terminated.is_set():
                raise FlowError("the run has ended")
            process = subprocess.Popen(
                command,
                env=self._environment | dict(environment),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                start_new_session=True,
            )
            self._running.add(process)
        return process


def _signal_group(leader: subprocess.Popen[str], signal_number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal_number)


def _list_supervisor_pids() -> list[int]:
    """Return the PIDs of this process and its ancestors up to the Prefect worker, which can cancel a stage."""
    ancestors = [psutil.Process()]
    with suppress(psutil.Error):
        while "PREFECT__FLOW_RUN_ID" in ancestors[-1].environ() and (parent := ancestors[-1].parent()):
            ancestors.append(parent)
    return [process.pid for process in ancestors]
