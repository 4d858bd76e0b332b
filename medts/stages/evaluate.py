"""Score an experiment's saved predictions."""

import polars as pl

from medts.datasets.summaries import WindowShape
from medts.evaluation.bootstrap import RESAMPLE_COUNT, Bootstrap, BootstrapReplicates, compute_nanmean
from medts.evaluation.classification import ClassificationEvaluator
from medts.evaluation.delineation import DelineationEvaluator
from medts.evaluation.details import Details
from medts.evaluation.predictions import partition_by_seed, read_predictions
from medts.evaluation.scores import PRIMARY_METRICS, EvaluationFiles, Scores, compute_estimates
from medts.evaluation.timeline import Timeline
from medts.evaluation.trained import TrainingSummary
from medts.layout import DatasetPaths, Workspace
from medts.schemas import WAVES

Evaluator = ClassificationEvaluator | DelineationEvaluator


def run(workspace: Workspace, experiment_name: str) -> None:
    """Write `scores.json` and `details.json` for the experiment `experiment_name` in `workspace`."""
    experiment_paths = workspace.experiment(experiment_name)
    dataset_paths = workspace.dataset(TrainingSummary.load(experiment_paths.summary).dataset)
    window_shape = WindowShape.load(dataset_paths.shape)
    prediction_table = read_predictions(experiment_paths.predictions, window_shape)
    evaluator = _build_evaluator(prediction_table, window_shape, dataset_paths)

    test_tables = partition_by_seed(prediction_table, "test")
    test_scores_by_seed = _score_seeds(evaluator, test_tables, RESAMPLE_COUNT)
    test_estimates = compute_estimates(test_scores_by_seed)
    validation_estimates = compute_estimates(
        _score_seeds(evaluator, partition_by_seed(prediction_table, "validation"), resample_count=0)
    )

    output_files = EvaluationFiles(experiment_paths.evaluation)
    Scores(
        task=window_shape.task,
        seeds=tuple(table["seed"][0] for table in test_tables),
        test_subjects=test_tables[0]["subject"].n_unique(),
        test_windows=len(test_tables[0]),
        test={metric: estimate.mean for metric, estimate in test_estimates.items()},
        validation={metric: estimate.mean for metric, estimate in validation_estimates.items()},
        estimates=test_estimates,
        temperatures=evaluator.temperatures,
    ).save(output_files.scores)

    primary_metric = PRIMARY_METRICS[window_shape.task]
    primary_replicates = compute_nanmean([scores[primary_metric] for scores in test_scores_by_seed]).round(12)
    Details(
        figures=evaluator.compute_details(test_tables),
        draws=pl.Series(primary_replicates, nan_to_null=True).to_list(),
    ).save(output_files.details)


def _build_evaluator(
    prediction_table: pl.DataFrame, window_shape: WindowShape, dataset_paths: DatasetPaths
) -> Evaluator:
    if window_shape.task == "classification":
        return ClassificationEvaluator(prediction_table, window_shape.classes)
    timeline = Timeline(window_shape.preprocessing.window_samples, window_shape.preprocessing.rate_hz)
    return DelineationEvaluator(WAVES.read(dataset_paths.waves), timeline)


def _score_seeds(
    evaluator: Evaluator, seed_tables: list[pl.DataFrame], resample_count: int
) -> list[dict[str, BootstrapReplicates]]:
    """Score each of `seed_tables` on the same `resample_count` resamples."""
    bootstrap = Bootstrap(seed_tables[0]["subject"], resample_count)
    return [evaluator.compute_scores(table, bootstrap) for table in seed_tables]
