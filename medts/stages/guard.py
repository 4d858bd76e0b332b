"""Protect a stage from three things that DVC allows.

A stage outlives a DVC that is killed, so the next run would start a second copy. DVC hashes a stage's inputs after it
has run, so one that was edited meanwhile would be recorded against outputs that it did not make. And DVC discards a
finished stage if another DVC command then holds the repository for three seconds.
"""

import json
import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from medts.errors import DataError, MedtsError
from medts.layout import Workspace

log = logging.getLogger(__name__)

SUPERVISOR_PIDS_VARIABLE = "MEDTS_SUPERVISORS"
"""An environment variable: the PIDs of the processes, besides DVC, that a stage must not outlive."""

POLL_INTERVAL_S = 0.1


@contextmanager
def guard_stage(workspace: Workspace) -> Iterator[None]:
    """Guard the stage that DVC_STAGE names. A stage that is run manually needs no guard: nothing records it."""
    stage = os.environ["DVC_STAGE"].rpartition(":")[2]  # In a subdirectory, the path of dvc.yaml comes first.
    dvc_pid, inputs = _find_dvc_pid_and_inputs(workspace)
    supervisor_pids = [dvc_pid, *map(int, os.environ.get(SUPERVISOR_PIDS_VARIABLE, "").split())]
    threading.Thread(target=_exit_on_supervisor_death, args=(supervisor_pids,), daemon=True).start()
    with FileLock(workspace.scratch / "locks" / "stages" / stage):  # An exiting process may still hold it.
        initial_signatures = _read_file_signatures(inputs)
        yield
        _wait_for_repository_lock(workspace.root / ".dvc")
        if changed := initial_signatures.items() ^ _read_file_signatures(inputs).items():
            path = os.path.relpath(min(changed)[0])
            raise DataError(f"{path}: changed while {stage} ran, so its outputs are not recorded. Run it again.")


def _find_dvc_pid_and_inputs(workspace: Workspace) -> tuple[int, list[str]]:
    """Return the PID of the DVC process that runs this stage, and the paths that it locked for reading only.

    Its table of locks has them with every `${...}` resolved. Importing DVC to ask would add a second to each stage.
    """
    locks = _read_locks(workspace.root / ".dvc" / "tmp" / "rwlock")
    for parent in psutil.Process().parents():
        read = [path for path, holders in locks.get("read", {}).items() if parent.pid in (h["pid"] for h in holders)]
        if read:
            return parent.pid, [path for path in read if path not in locks.get("write", {})]
    raise MedtsError("DVC_STAGE is set, but no DVC process is waiting for this stage. Run `dvc repro`.")


def _read_locks(path: Path) -> dict[str, Any]:
    for _ in range(100):
        with suppress(json.JSONDecodeError):  # the DVC of another stage is rewriting it
            return json.loads(path.read_bytes())
        time.sleep(POLL_INTERVAL_S)
    raise MedtsError(f"{path}: is damaged. Delete it while no DVC command runs.")


def _wait_for_repository_lock(dvc_directory: Path) -> None:
    """Acquire and release DVC's repository lock, of the type that `core.hardlink_lock` selects."""
    # Importing DVC wraps the standard streams and configures logging, so it is deferred until the stage has run.
    from dvc.config import Config
    from dvc.lock import LockError, make_lock

    is_hardlink_lock = Config(str(dvc_directory))["core"]["hardlink_lock"]
    lock_directory = dvc_directory.absolute() / "tmp"
    for attempt in count():
        # An attempt times out after three seconds.
        with (
            suppress(LockError),
            make_lock(str(lock_directory / "lock"), lock_directory, hardlink_lock=is_hardlink_lock),
        ):
            return
        if attempt == 0:
            log.info("The stage has finished, and waits for another DVC command to end.")


def _exit_on_supervisor_death(supervisor_pids: list[int]) -> None:
    """Wait until one of the processes `supervisor_pids` has exited, then kill this process and its children."""
    with suppress(psutil.NoSuchProcess):
        supervisors = [psutil.Process(pid) for pid in supervisor_pids]
        while all(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in supervisors):
            time.sleep(POLL_INTERVAL_S)
    log.error("error: the run that started this stage was killed. The next run takes it up again.")
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(1)


def _read_file_signatures(inputs: Iterable[str]) -> dict[str, tuple[int, int]]:
    """Return the size and mtime of each file in `inputs`, by which DVC also decides whether to hash it again."""
    signatures = {}
    for file in (file for path in inputs for file in _list_files(Path(path))):
        with suppress(FileNotFoundError):
            status = file.stat()
            signatures[str(file)] = status.st_size, status.st_mtime_ns
    return signatures


def _list_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for directory, subdirectories, names in os.walk(path):
        subdirectories[:] = [name for name in subdirectories if name != "__pycache__"]
        yield from (Path(directory, name) for name in names)
