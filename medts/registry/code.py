"""Identify the medts code and the package versions that affect a model."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from medts.hashing import compute_fingerprint, compute_tree_sha256

HASHED_PATHS = (
    "datasets",
    "signals",
    "stages/windows.py",
    "models",
    "training",
    "stages/selection.py",
    "stages/train.py",
    "evaluation",
)
"""Relative to `medts/`. The publish stage in `dvc.yaml` must depend on each."""
DATA_PACKAGES = ("mne", "polars", "pyarrow", "wfdb")


@cache
def hash_installed_code() -> dict[str, str]:
    """Return a digest of the Python files at each of `HASHED_PATHS`."""
    package_directory = Path(__file__).resolve().parents[1]
    return {
        f"medts/{path}": compute_fingerprint(compute_tree_sha256(package_directory / path, "*.py"))
        for path in HASHED_PATHS
    }


def get_data_package_versions() -> dict[str, str]:
    return {package: version(package) for package in DATA_PACKAGES}
