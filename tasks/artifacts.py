"""Show scores and validation results in Prefect. They contain counts, and no subject ID."""

from collections.abc import Iterator
from typing import Any

from prefect import task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from medts.layout import DatasetPaths, ExperimentPaths
from tasks.outcome import RebuildResult

Row = dict[str, Any]


@task(name="show results", task_run_name="show results", cache_policy=NO_CACHE)
def show_results(result: RebuildResult) -> None:
    workspace = result.workspace
    checks = [
        {"dataset": name} | row
        for name in result.list_validated_datasets()
        for row in _list_check_rows(workspace.dataset(name))
    ]
    if checks:
        create_table_artifact(checks, key="validation", description="How many recordings failed each check")
    scores = [
        {"experiment": name} | row
        for name in result.list_finished_experiments()
        for row in _list_score_rows(workspace.experiment(name))
    ]
    if scores:
        create_table_artifact(scores, key="scores", description="Test scores, with 95% intervals over subjects")


def _list_check_rows(dataset: DatasetPaths) -> Iterator[Row]:
    from medts.datasets.summaries import ValidationSummary
    from medts.schemas import FINDINGS

    if dataset.validation.exists():
        validation = ValidationSummary.load(dataset.validation)
        yield {"check": "used at all", "checked": validation.found, "failed": validation.excluded}
        for expectation in validation.expectations:
            yield {"check": expectation.description, "checked": expectation.checked, "failed": expectation.failed}
    else:  # A rejected dataset has only findings.parquet.
        counts = FINDINGS.read(dataset.findings).unique(["check", "record"]).group_by("check").len().sort("check")
        for check, count in counts.iter_rows():
            yield {"check": f"{check} (the dataset was refused)", "checked": None, "failed": count}


def _list_score_rows(experiment: ExperimentPaths) -> Iterator[Row]:
    from medts.evaluation.scores import EvaluationFiles, Scores
    from medts.reports.formatting import SUMMARY_METRICS

    scores = Scores.load(EvaluationFiles(experiment.evaluation).scores)
    for name in SUMMARY_METRICS[scores.task]:
        if estimate := scores.estimates.get(name):
            interval = "{:.4f} to {:.4f}".format(*estimate.interval) if estimate.interval else ""
            yield {"score": name, "test": round(estimate.mean, 4), "interval": interval}
