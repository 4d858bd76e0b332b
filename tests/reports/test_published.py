import polars as pl
import pytest

from benchmarks.made_up import simulate_predictions, write_dataset, write_experiment
from medts.reports.contents import read_datasets
from medts.reports.page import render_page
from medts.reports.published import get_published_scores

BENCHMARK_OPTIONS = {"subjects": 2, "windows": 1, "method": "benchmark"}


def read_published_scores(workspace):
    (dataset,) = read_datasets(workspace)
    return get_published_scores(dataset, dataset.experiments[0])


@pytest.mark.slow
def test_get_published_scores_returns_table_1_for_complete_benchmark(workspace):
    write_dataset(workspace, "ecg", ("a", "b"), **BENCHMARK_OPTIONS, benchmark="ptbxl")
    write_experiment(workspace, "run", "ecg", simulate_predictions(workspace, "ecg"))
    assert read_published_scores(workspace) == {
        "accuracy": "74.56 ± 0.37",
        "f1_macro": "63.39 ± 0.70",
        "auroc_macro": "90.77 ± 0.18",
    }
    page = render_page(read_datasets(workspace))
    assert "published 63.39 ± 0.70" in page
    assert "are of 39,550 test windows" in page


@pytest.mark.parametrize(
    ("dataset_options", "experiment_options"),
    [
        ({"partial": "488 of 21,799 records"}, {}),
        ({"method": "kfold"}, {}),
        ({"benchmark": None}, {}),
        ({}, {"mixer": "vanilla"}),
        ({}, {"labelled": 0.5}),
        ({}, {"model": "compact_classifier"}),
    ],
)
def test_get_published_scores_is_empty_for_other_datasets_and_models(workspace, dataset_options, experiment_options):
    write_dataset(workspace, "ecg", ("a", "b"), **BENCHMARK_OPTIONS | {"benchmark": "PTB-XL"} | dataset_options)
    write_experiment(workspace, "run", "ecg", simulate_predictions(workspace, "ecg"), **experiment_options)
    assert read_published_scores(workspace) == {}


@pytest.mark.parametrize(
    ("experiment_options", "expected_score"),
    [
        ({"labelled": 1 / 16}, "81.78"),
        ({"labelled": 1 / 16, "skips": False}, "80.0"),
        ({"labelled": 1 / 2, "method": "boundary_mean_teacher"}, "85.91"),
    ],
)
def test_get_published_scores_selects_by_variant_method_and_labelled_fraction(
    workspace, experiment_options, expected_score
):
    write_dataset(workspace, "ludb", **BENCHMARK_OPTIONS, benchmark="LUDB")
    write_experiment(
        workspace, "run", "ludb", simulate_predictions(workspace, "ludb"), model="r_u_net", **experiment_options
    )
    assert read_published_scores(workspace) == {"miou_per_sample": expected_score}


def test_get_published_scores_is_empty_for_altered_protocol(workspace):
    write_dataset(workspace, "ludb", **BENCHMARK_OPTIONS, altered=True, benchmark="LUDB")
    predictions = simulate_predictions(workspace, "ludb").with_columns(
        pl.col("target").list.eval(pl.element().replace(1, -1))
    )
    write_experiment(workspace, "run", "ludb", predictions, model="r_u_net", labelled=1 / 16)
    assert read_published_scores(workspace) == {}
