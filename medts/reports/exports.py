"""The machine-readable report files, for `dvc metrics` and `dvc plots`."""

import json
from pathlib import Path

from medts.reports.contents import Dataset, Experiment
from medts.reports.formatting import SUMMARY_METRICS


def write_metrics(datasets: list[Dataset], path: Path) -> None:
    """Write the test metrics of every experiment on `datasets` to the JSON file `path`, sorted by experiment name."""
    metrics = {
        experiment.name: _collect_metrics(dataset, experiment)
        for dataset in datasets
        for experiment in dataset.experiments
    }
    path.write_text(json.dumps(dict(sorted(metrics.items())), indent=2, allow_nan=False) + "\n", encoding="utf-8")


def _collect_metrics(dataset: Dataset, experiment: Experiment) -> dict[str, float]:
    scores = experiment.scores
    summary_values: dict[str, float | None] = {}
    for metric in SUMMARY_METRICS[scores.task]:
        if estimate := scores.estimates.get(metric):
            lower, upper = estimate.interval or (None, None)
            summary_values |= {
                metric: estimate.mean,
                f"{metric}_low": lower,
                f"{metric}_high": upper,
                f"{metric}_seed_sd": estimate.seed_sd,
            }
    return {
        **{key: round(value, 6) for key, value in (summary_values | scores.test).items() if value is not None},
        "seeds": len(scores.seeds),
        "test_subjects": scores.test_subjects,
        "simulated": "simulated" in dataset.caveats,
        "partial": "partial" in dataset.caveats,
    }


def write_curves(datasets: list[Dataset], output_directory: Path) -> None:
    """Replace the CSV files in `output_directory` with the learning curves of every experiment on `datasets`."""
    output_directory.mkdir(exist_ok=True)
    for stale_path in list(output_directory.glob("*.csv")):
        stale_path.unlink()
    for dataset in datasets:
        for experiment in dataset.experiments:
            curves = experiment.history.select("epoch", "seed", "fold", "loss", "validation_score").fill_nan(None)
            curves.write_csv(output_directory / f"{experiment.name}.csv", float_precision=6)
