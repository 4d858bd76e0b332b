"""Train an experiment once for each seed and fold."""

import shutil
from importlib.metadata import version
from itertools import product
from pathlib import Path

from safetensors.torch import save_file

from medts import models, training
from medts.datasets.summaries import WindowShape
from medts.errors import TrainingError
from medts.evaluation.trained import Run, TrainingSummary
from medts.hashing import compute_fingerprint, compute_tree_sha256
from medts.layout import DatasetPaths, Workspace
from medts.registry.history_store import require_current_split
from medts.schemas import HISTORY
from medts.stages.selection import select_training_windows
from medts.training.experiment import ExperimentPlan
from medts.training.fit import train_network
from medts.training.job import TrainingJob
from medts.training.machine import DeviceContext, keep_freed_memory
from medts.training.methods import METHODS
from medts.training.windows import Windows


def run(workspace: Workspace, name: str) -> None:
    keep_freed_memory()
    paths = workspace.experiment(name)
    plan = ExperimentPlan.load(paths.plan)
    dataset_paths = workspace.dataset(plan.dataset)
    require_current_split(workspace, plan.dataset)
    shape = WindowShape.load(dataset_paths.shape)
    device_context = DeviceContext.detect(plan.training.precision)
    method = METHODS[plan.method]
    architecture = models.get_architecture(plan.model)
    network_config = _build_network_config(plan, shape)
    checkpoint_directory = _get_checkpoint_directory(workspace.scratch / "checkpoints" / name, plan, dataset_paths)
    shutil.rmtree(paths.trained, ignore_errors=True)
    paths.trained.mkdir(parents=True)
    runs, history = [], []
    for seed, fold in product(plan.seeds, range(shape.folds)):
        labelled_windows, unlabelled_windows = select_training_windows(dataset_paths, fold, plan)
        validation_files = dataset_paths.window_files("validation", fold)
        job = TrainingJob(
            build_network=network_config.build,
            class_count=network_config.classes,
            rate_hz=shape.preprocessing.rate_hz,
            labelled_windows=labelled_windows,
            unlabelled_windows=unlabelled_windows,
            validation_windows=Windows.open_files(validation_files.signals, validation_files.targets),
            config=plan.training,
            seed=seed,
            device_context=device_context,
            checkpoint_path=checkpoint_directory / f"seed{seed}-fold{fold}.pt",
            compile_layers=architecture.compile_layers,
            supports_cuda_graph=architecture.replayable,
            name=f"{name} seed {seed}" + (f" fold {fold}" if shape.folds > 1 else ""),
        )
        if not len(labelled_windows) or (method.uses_unlabelled and not len(unlabelled_windows)):
            raise TrainingError(
                f"{name}: has {len(labelled_windows)} labelled and {len(unlabelled_windows)} unlabelled windows. "
                "Check the experiment's `labelled` and `pool`."
            )
        result = train_network(method, job)
        save_file(result.weights, paths.weights(seed, fold))
        history += [{"seed": seed, "fold": fold, **epoch._asdict()} for epoch in result.history]
        runs.append(
            Run(
                seed=seed,
                fold=fold,
                steps=result.history[-1].step,
                best_epoch=result.best.epoch,
                validation_score=result.best.validation_score,
                labelled_windows=len(labelled_windows),
                unlabelled_windows=len(unlabelled_windows) if method.uses_unlabelled else 0,
            )
        )
    HISTORY.write(HISTORY.frame(history), paths.history)
    network_config.save(paths.blueprint)
    TrainingSummary(
        dataset=plan.dataset,
        model=plan.model,
        model_options=plan.model_options,
        amplitude=network_config.amplitude,
        method=plan.method,
        labelled=plan.labelled,
        parameters=sum(parameter.numel() for parameter in network_config.build().parameters()),
        runs=tuple(runs),
        environment=device_context.describe() | {package: version(package) for package in ("medts", "numpy", "scipy")},
    ).save(paths.summary)
    shutil.rmtree(checkpoint_directory.parent)


def _build_network_config(plan: ExperimentPlan, shape: WindowShape) -> models.NetworkConfig:
    """Return the config of the network that `plan` specifies, for windows of `shape`."""
    if plan.amplitude and not shape.calibrated:
        raise TrainingError(
            f"{plan.dataset} has recordings of unknown scale, so `amplitude: true` cannot be used on it."
        )
    default_amplitude = shape.calibrated and models.get_architecture(plan.model).scale == "amplitude"
    return models.NetworkConfig(
        name=plan.model,
        options=plan.model_options,
        channels=shape.channels,
        samples=shape.preprocessing.window_samples,
        classes=len(shape.classes),
        amplitude=default_amplitude if plan.amplitude is None else plan.amplitude,
    )


def _get_checkpoint_directory(parent_directory: Path, plan: ExperimentPlan, dataset_paths: DatasetPaths) -> Path:
    """Return a subdirectory of `parent_directory` whose name is a hash of `plan`, the windows and the code.

    A checkpoint is therefore resumed only if all three are unchanged.
    """
    input_paths = [dataset_paths.shape, dataset_paths.windows / "train", dataset_paths.windows / "validation"]
    code_hashes = [compute_tree_sha256(Path(package.__path__[0]), "*.py") for package in (models, training)]
    input_hashes = [compute_tree_sha256(path) for path in input_paths]
    return parent_directory / compute_fingerprint(plan, input_hashes, code_hashes)[:16]
