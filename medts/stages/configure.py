"""Validate `params.yaml`, and write each stage's options to a separate plan file.

Every other stage depends on its plan file and not on `params.yaml`. An invalid option therefore stops the pipeline
before any other stage runs, keys can have defaults, and an edit invalidates only the stages that it affects.
"""

import json
import os
import shutil
from pathlib import Path

from medts import models, params
from medts.errors import ConfigError
from medts.layout import Workspace
from medts.registry.network_source import hash_custom_model
from medts.stages.outputs import is_in_internal_directory, require_owned_outputs
from medts.training.experiment import ExperimentPlan


def run(workspace: Workspace) -> None:
    config = params.load_params(workspace.params)
    for name, dataset in config.datasets.items():
        if dataset.source.local:
            for key in ("recordings", "labels"):
                _validate_input_path(workspace, getattr(dataset.source, key), f"own_datasets.{name}.source.{key}")
    require_owned_outputs(workspace, config.datasets, config.experiments)
    shutil.rmtree(workspace.plan, ignore_errors=True)
    for name, dataset in config.datasets.items():
        paths = workspace.dataset(name)
        dataset.source.save(paths.source_plan)
        dataset.requirements.save(paths.checks_plan)
        dataset.split.model_copy(update={"exclude": ()}).save(paths.split_plan)  # `validate` applies `exclude`.
        dataset.preprocessing.save(paths.preprocessing_plan)
    for name, experiment in config.experiments.items():
        code_sha256 = None if experiment.model in models.MODELS else hash_custom_model(experiment.model, workspace.root)
        ExperimentPlan(**dict(experiment), code_sha256=code_sha256).save(workspace.experiment(name).plan)
    contents = {
        "datasets": list(config.datasets),
        "benchmarks": [name for name, dataset in config.datasets.items() if dataset.is_benchmark],
        "experiments": list(config.experiments),
    }
    for directory_name in ("plan", "data", "runs"):  # The report depends on these, even if they are empty.
        (workspace.root / directory_name).mkdir(exist_ok=True)
    workspace.contents.write_text(json.dumps(contents, indent=2))
    workspace.mirror_plan.write_text(json.dumps(config.mirror))


def _validate_input_path(workspace: Workspace, path: Path, key_path: str) -> None:
    """Raise `ConfigError` if the user's `path` is missing, or if `.dvcignore` would hide its changes from DVC."""
    if not (workspace.root / path).exists():
        raise ConfigError(
            f"params.yaml: {key_path}: found nothing at {path}. "
            f"Put your {key_path.rpartition('.')[2]} there, or change the path."
        )
    if is_in_internal_directory(Path(os.path.relpath(workspace.root / path, workspace.root))):
        raise ConfigError(
            f"params.yaml: {key_path}: {path} is reserved for the outputs of a stage, so DVC would not detect changes "
            "in it. Rename the directory."
        )
