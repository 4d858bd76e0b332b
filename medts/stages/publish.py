"""Write the bundle of the run with the best validation score: weights, manifest, model card and checksums."""

import shutil
from pathlib import Path

import polars as pl

from medts.bundle import CARD, MANIFEST, WEIGHTS, CustomNetwork, DataLineage, Manifest, TrainingLineage, write_checksums
from medts.datasets.checks import Checks, Requirements
from medts.datasets.split_config import SplitConfig
from medts.datasets.summaries import Provenance, ValidationSummary, WindowShape
from medts.errors import ConfigError
from medts.evaluation.scores import EvaluationFiles, Scores
from medts.evaluation.trained import Run, TrainingSummary
from medts.hashing import compute_file_sha256
from medts.layout import DatasetPaths, ExperimentPaths, Workspace
from medts.models import NetworkConfig
from medts.registry import subjects
from medts.registry.card import render_model_card
from medts.registry.code import get_data_package_versions, hash_installed_code
from medts.registry.history_store import require_current_split
from medts.registry.network_source import NETS_PACKAGE, find_network_source, hash_custom_model
from medts.registry.promotion import compute_subject_statistics
from medts.schemas import PREDICTIONS, SUBJECTS, WINDOWS
from medts.signals.preprocessing import Preprocessing
from medts.stages.selection import select_training_windows
from medts.training.experiment import ExperimentPlan

SPLIT_KEYS = {"stratified": {"validation", "test", "seed"}, "kfold": {"folds", "seed"}}
"""The options that the manifest stores for each split method. The others contain subject IDs or are unused."""


def run(workspace: Workspace, name: str) -> None:
    paths = workspace.experiment(name)
    plan, summary = ExperimentPlan.load(paths.plan), TrainingSummary.load(paths.summary)
    dataset_paths = workspace.dataset(plan.dataset)
    best_run = summary.best_run
    require_current_split(workspace, plan.dataset)
    shape, scores = WindowShape.load(dataset_paths.shape), Scores.load(EvaluationFiles(paths.evaluation).scores)

    validation_predictions = PREDICTIONS.read(paths.predictions).filter(
        seed=best_run.seed, fold=best_run.fold, split="validation"
    )
    statistics = compute_subject_statistics(validation_predictions, shape.task, len(shape.classes))
    subject_table = subjects.build_subject_table(
        dataset_paths, best_run.fold, _group_window_subjects_by_role(dataset_paths, plan, best_run), statistics
    )
    SUBJECTS.write(subject_table, paths.subjects)

    paths.bundle.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(paths.weights(best_run.seed, best_run.fold), paths.bundle / WEIGHTS)
    network_config = NetworkConfig.load(paths.blueprint)
    custom_network = None
    if network_config.is_custom:
        custom_network = _describe_network(workspace, plan, network_config, paths.bundle)
    manifest = Manifest(
        name=name,
        task=shape.task,
        classes=shape.classes,
        network=network_config,
        custom_network=custom_network,
        preprocessing=shape.preprocessing,
        checks=_read_checks(dataset_paths, shape),
        precision=plan.training.precision,
        temperature=scores.get_temperature(best_run.seed, best_run.fold),
        weights_sha256=compute_file_sha256(paths.bundle / WEIGHTS),
        scores={"validation": scores.validation, "test": scores.test},
        data=_build_data_lineage(dataset_paths, paths, subject_table["role"], shape.preprocessing),
        training=_build_training_lineage(plan, summary),
    )
    manifest.save(paths.bundle / MANIFEST)
    manifest.save(paths.manifest)
    (paths.bundle / CARD).write_text(render_model_card(manifest, scores), encoding="utf-8")
    write_checksums(paths.bundle)


def _describe_network(
    workspace: Workspace, plan: ExperimentPlan, network_config: NetworkConfig, bundle_directory: Path
) -> CustomNetwork:
    """Identify a custom network's code, after checking that it is the code that `plan` was trained with."""
    from medts.registry.networks import describe_custom_network  # It imports torch.

    if hash_custom_model(plan.model, workspace.root) != plan.code_sha256:
        raise ConfigError(
            f"the code of {plan.model!r} changed after training, in a file outside {NETS_PACKAGE}/, which DVC does "
            "not watch. Run `dvc repro --force configure`, then `dvc repro`."
        )
    return describe_custom_network(network_config, find_network_source(plan.model, workspace.root), bundle_directory)


def _read_checks(dataset_paths: DatasetPaths, shape: WindowShape) -> Checks:
    """Return the dataset's validation thresholds, with `min_rate_hz` and `keep_uncalibrated` as they applied."""
    requirements = Requirements.load(dataset_paths.checks_plan)
    overrides = {"min_rate_hz": requirements.min_rate_hz}
    if not shape.calibrated:
        overrides["keep_uncalibrated"] = True
    return requirements.checks.model_copy(update=overrides)


def _group_window_subjects_by_role(
    dataset_paths: DatasetPaths, plan: ExperimentPlan, best_run: Run
) -> dict[str, pl.Series]:
    """Return, for each role, the subject ID of every window that `best_run` used in that role."""

    def read_window_subjects(split: str) -> pl.Series:
        return WINDOWS.read(dataset_paths.window_files(split, best_run.fold).index)["subject"]

    labelled_windows, unlabelled_windows = select_training_windows(dataset_paths, best_run.fold, plan)
    training_subjects = read_window_subjects("train")
    return {
        subjects.LABELLED: training_subjects.gather(labelled_windows.rows),
        subjects.UNLABELLED: training_subjects.gather(unlabelled_windows.rows if best_run.unlabelled_windows else []),
        subjects.VALIDATION: read_window_subjects("validation"),
        subjects.TEST: read_window_subjects("test"),
    }


def _build_data_lineage(
    dataset_paths: DatasetPaths, paths: ExperimentPaths, roles: pl.Series, preprocessing: Preprocessing
) -> DataLineage:
    """Return the manifest's `data` section. `roles` is the `role` column of the subject table."""
    provenance, split = Provenance.load(dataset_paths.provenance), SplitConfig.load(dataset_paths.split_plan)
    has_benchmark_preprocessing = preprocessing.resampling != "polyphase" or preprocessing.unannotated == "flatten"
    benchmark = provenance.about.benchmark if split.method == "benchmark" or has_benchmark_preprocessing else None
    return DataLineage(
        **provenance.about.model_dump(include={"title", "version", "url", "licence", "citation", "simulated"}),
        **ValidationSummary.load(dataset_paths.validation).model_dump(include={"found", "used", "excluded", "partial"}),
        mirrored=provenance.mirrored,
        benchmark=benchmark,
        benchmark_notes=provenance.about.oddities if benchmark else (),
        split=split.model_dump(include={"method", *SPLIT_KEYS.get(split.method, ())}),
        subjects={role: count for role in subjects.ROLES if (count := int((roles == role).sum()))},
        raw_sha256={name: digest for name, digest in provenance.sha256.items() if name != "labels"},
        labels_sha256=provenance.sha256.get("labels"),
        validation_sha256=compute_file_sha256(dataset_paths.validation),
        splits_sha256=compute_file_sha256(dataset_paths.splits),
        subjects_sha256=compute_file_sha256(paths.subjects),
    )


def _build_training_lineage(plan: ExperimentPlan, summary: TrainingSummary) -> TrainingLineage:
    return TrainingLineage(
        dataset=plan.dataset,
        method=plan.method,
        parameters=plan.model_dump(mode="json", exclude={"dataset", "model", "method", "code_sha256"}),
        run=summary.best_run,
        runs=len(summary.runs),
        environment=summary.environment,
        data_packages=get_data_package_versions(),
        code_sha256=hash_installed_code() | ({plan.model: plan.code_sha256} if plan.code_sha256 else {}),
    )
