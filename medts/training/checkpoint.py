"""Save the training state between epochs, so that an interrupted run can resume."""

import logging
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

log = logging.getLogger(__name__)


def save_checkpoint(state: dict[str, Any], path: Path) -> None:
    """Write `state` to `path` atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".partial")
    with temporary_path.open("wb") as file:
        torch.save(state, file)
    temporary_path.replace(path)


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    """Return the state saved at `path`, on the CPU, or None if the file is missing or corrupt."""
    if not path.exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if corrupt_member := archive.testzip():  # torch.load does not verify the CRCs.
                raise zipfile.BadZipFile(f"CRC mismatch in {corrupt_member}")
        return torch.load(path, map_location="cpu", weights_only=True)
    except (zipfile.BadZipFile, RuntimeError, pickle.UnpicklingError) as error:
        log.warning("%s: the checkpoint is corrupt (%s); training restarts at epoch 1", path, error)
        return None
