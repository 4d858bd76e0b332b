"""EEG and ECG from raw files to trained, evaluated and versioned models."""

from importlib import import_module
from typing import Any

# The module of each public name. It is imported on first access, to shorten the start-up of commands and stages.
_LAZY_IMPORTS = {
    "read": "medts.signals.readers",
    "Recording": "medts.signals.recording",
    "delineate": "medts.inference.delineation",
    "load": "medts.inference.model",
    "MedtsError": "medts.errors",
}
__all__ = [*_LAZY_IMPORTS, "models"]


def __getattr__(name: str) -> Any:
    if name == "models":
        return import_module("medts.models")
    if name in _LAZY_IMPORTS:
        return getattr(import_module(_LAZY_IMPORTS[name]), name)
    raise AttributeError(f"module 'medts' has no attribute {name!r}")
