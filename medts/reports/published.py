"""The scores that the papers report, and the conditions under which an experiment is comparable with them.

`published.csv` contains, in percent, Table 1 of the MedTS-TTT paper, and R-U-Net's results from its paper and from its
first author's repository (JoeScharpf/ECG-SEG).
"""

import csv
import math
import re
from functools import cache
from importlib.resources import files

from medts.reports.contents import Dataset, Experiment

TEST_WINDOW_COUNTS = {
    "apava": 1431,
    "adftd": 14_648,
    "ptb": 9368,
    "ptbxl": 39_550,
    "ludb": 474,
    "qtdb": 148,
    "isp": 924,
    "zhejiang": 804,
}


def _normalise_name(benchmark_name: str | None) -> str:
    return re.sub(r"[\W_]", "", benchmark_name or "").lower()


@cache
def _read_published_rows() -> list[dict[str, str]]:
    return list(csv.DictReader((files(__package__) / "published.csv").read_text(encoding="utf-8").splitlines()))


def get_incomparability_reason(dataset: Dataset) -> str | None:
    """Return the reason that scores on `dataset` are not comparable with published scores, or None if they are."""
    if not dataset.metadata.benchmark or dataset.metadata.simulated:
        return "these are not a benchmark's samples"
    if dataset.validation.partial:
        return "this is only part of the dataset"
    if dataset.split_method != "benchmark":
        return "the split is not the benchmark's"
    if not dataset.is_benchmark:
        return "the preprocessing or the cohort is not the benchmark's"
    return None


def get_published_scores(dataset: Dataset, experiment: Experiment) -> dict[str, str]:
    """Return the scores on `dataset`, as printed, for the variant, method and labelled fraction of `experiment`."""
    if get_incomparability_reason(dataset):
        return {}
    expected_key = _normalise_name(dataset.metadata.benchmark), experiment.variant, experiment.training.method
    return {
        row["score"]: f"{row['mean']} ± {row['seed_sd']}" if row["seed_sd"] else row["mean"]
        for row in _read_published_rows()
        if (_normalise_name(row["benchmark"]), row["model"], row["method"]) == expected_key
        and math.isclose(float(row["labelled"]), experiment.training.labelled)
    }


def get_test_window_count(dataset: Dataset) -> int | None:
    """Return the published number of test windows of `dataset`, or None if it is unknown or not comparable."""
    if get_incomparability_reason(dataset):
        return None
    return TEST_WINDOW_COUNTS.get(_normalise_name(dataset.metadata.benchmark))
