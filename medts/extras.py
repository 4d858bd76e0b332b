"""Detect missing optional dependencies, and format the command that installs them."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from medts.errors import ConfigError

MODULES_BY_EXTRA = {
    "pipeline": "dvc filelock gdown great_expectations gto neurokit2 prefect psutil scmrepo",
    "onnx": "onnx onnxruntime onnxscript",
}


def require_extra(extra: str, purpose: str) -> None:
    """Raise `ConfigError` if a module of `extra` is not installed. `purpose` is the subject of the message."""
    if not all(map(find_spec, MODULES_BY_EXTRA[extra].split())):
        raise ConfigError(f"{purpose} needs the {extra} extra. Run: {_format_install_command(extra)}")


def format_missing_module_error(module: str) -> str:
    """Return the error message for a failed import of `module`: install an extra, or activate the environment."""
    from importlib.metadata import distributions

    is_medts_installed = any(distributions(name="medts"))
    for extra, modules in MODULES_BY_EXTRA.items():
        if is_medts_installed and module.partition(".")[0] in modules.split():
            return f"this needs the {extra} extra. Run: {_format_install_command(extra)}"
    return f"{sys.executable} has no module {module!r}. Activate the environment that medts is installed in."


def _format_install_command(extra: str) -> str:
    """Return the pip command that installs `extra`. It never names `medts`, which on PyPI is not this project."""
    from importlib.metadata import requires

    source_root = Path(__file__).resolve().parents[1]
    if (source_root / "dvc.yaml").exists():  # A source checkout.
        pip_arguments = ["--editable", f"{source_root}[{extra}]"]
    else:
        pip_arguments = [
            line.partition(";")[0] for line in requires("medts") or () if line.endswith(f"extra == '{extra}'")
        ]
    return shlex.join([sys.executable, "-m", "pip", "install", *pip_arguments])
