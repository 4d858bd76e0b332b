import json
import re
import shutil
import subprocess
import sys

import polars as pl
import pytest

from benchmarks.made_up import register_name, simulate_predictions, write_dataset, write_experiment
from medts.datasets.summaries import WindowShape
from medts.errors import DataError
from medts.reports.accounting import group_issues
from medts.reports.contents import read_datasets
from medts.stages import report
from tests.reports.pages import CLASSES, INJECTION_TEXT, ISSUES, LONG_NAME, extract_images, extract_text, render_report

pytestmark = pytest.mark.slow  # Almost every test renders a complete report.


def test_report_starts_with_dataset_summaries(page):
    summary = extract_text(page[page.index("<main>") : page.index('class="dataset"')])
    assert re.search(r"the best of 3 on validation, scores [\d.]+% Macro-F1 \(95% interval .*?\) on 24 test", summary)
    assert "It is ahead of ablated. It is not distinguishable from" in summary
    assert "With 1/16 of the labels, unet scores" in summary
    assert "partial (75 of 900 records)" in summary
    assert summary.count("an interval means little") == 1
    assert "The index names no subject." in summary
    assert "No experiment uses unused yet" in summary


def test_report_tags_every_score_table_and_figure_with_dataset_caveat(page):
    summary_html, *detail_sections = page.split('class="dataset"')
    for sections in (summary_html.split('class="answer"')[1:], detail_sections):
        for section, caveat in zip(sections, ("partial", "simulated"), strict=False):
            score_html = section.partition("<h3>Data")[0]
            figures = re.findall(r"<figure.*?</figure>", score_html, re.DOTALL)
            assert figures
            assert all(f'"tag">{caveat}<' in figure for figure in figures)
            assert not re.search("<table|<img", re.sub(r"<figure.*?</figure>", "", score_html, flags=re.DOTALL))


def test_report_embeds_all_figures_without_external_urls(page):
    alt_texts = " ".join(extract_images(page))
    for expected_text in (
        "loss of unet",
        "ROC curves of ttt",
        "ablation",
        "t-SNE",
        "Spectral entropy",
        "Histograms",
        "ECG of record",
    ):
        assert expected_text in alt_texts
    assert all(url.startswith(("data:", "#")) for url in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "url(" not in page


def test_report_escapes_user_text_and_writes_only_numbers_to_csv(full_workspace, page):
    assert "<script" not in page
    assert "src=/leak>" not in page
    assert all(
        name in extract_text(page) for name in (*CLASSES, f"Channels{INJECTION_TEXT}", f"record {INJECTION_TEXT}test")
    )
    tables = [pl.read_csv(path) for path in full_workspace.reports.rglob("*.csv")]
    assert tables
    assert all(dtype.is_numeric() for table in tables for dtype in table.dtypes)


def test_group_issues_lists_every_issue_and_counts_each_exclusion_once(full_workspace, page):
    assert "75 recordings found = 72 used + 3 excluded" in extract_text(page)
    assert all(issue[key] in extract_text(page) for issue in ISSUES for key in ("detail", "record") if issue[key])
    exclusions, other_issues = group_issues(read_datasets(full_workspace)[0])
    assert [(group.check, group.count) for group in exclusions] == [("flat", 2), ("rate", 1)]
    assert [group.check for group in other_issues] == ["clipped", "sheet", "subject"]


def test_write_metrics_and_write_curves_cover_only_planned_experiments(full_workspace, page):
    metrics = json.loads((full_workspace.reports / "metrics.json").read_text(), parse_constant=pytest.fail)
    assert sorted(path.stem for path in (full_workspace.reports / "curves").iterdir()) == list(metrics)
    assert list(metrics) == ["ablated", LONG_NAME[:64], "patch", "ttt", "unet"]
    ttt, unet = metrics["ttt"], metrics["unet"]
    assert 0.5 < ttt["f1_macro_low"] < ttt["f1_macro"] < ttt["f1_macro_high"] <= 1
    assert 0.5 < min(ttt["accuracy"], ttt["auroc_macro"], unet["miou_pooled"], unet["miou_per_sample"]) < 1
    assert (ttt["partial"], ttt["simulated"], unet["partial"], unet["simulated"]) == (True, False, False, True)
    curves = pl.read_csv(full_workspace.reports / "curves" / "ttt.csv")
    assert (curves.columns, len(curves)) == (["epoch", "seed", "fold", "loss", "validation_score"], 30)


def test_report_is_deterministic_across_processes_without_torch(full_workspace, page):
    expected_files = {path: path.read_bytes() for path in full_workspace.reports.rglob("*.*")}
    script = (
        f"import sys, pathlib, medts.layout, {report.__name__} as stage\n"
        "stage.run(medts.layout.Workspace(pathlib.Path(sys.argv[1])))\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, full_workspace.root], check=True)
    assert {path: path.read_bytes() for path in full_workspace.reports.rglob("*.*")} == expected_files


def test_report_renders_empty_workspace(workspace):
    register_name(workspace, "datasets")
    assert "no dataset yet" in render_report(workspace)
    assert json.loads((workspace.reports / "metrics.json").read_text()) == {}


def test_report_lists_each_fold_and_pools_their_scores(workspace):
    write_dataset(workspace, "eeg", ("a", "b"), subjects=4, method="kfold")
    paths = workspace.dataset("eeg")
    WindowShape.load(paths.shape).model_copy(update={"folds": 2}).save(paths.shape)
    for split in ("train", "validation", "test"):
        shutil.copytree(*(paths.window_files(split, fold).index.parent for fold in (0, 1)))
    first_fold = simulate_predictions(workspace, "eeg")
    second_fold = first_fold.with_columns(pl.col("fold") + 1, pl.col("subject") + "b")
    write_experiment(workspace, "run", "eeg", pl.concat([first_fold, second_fold]))
    text = extract_text(render_report(workspace))
    assert "32 test windows pooled over 2 folds" in text
    assert "fold 1, test" in text


def test_report_flags_chance_level_model_and_prints_no_nan(workspace):
    write_dataset(workspace, "eeg", ("a", "b"), subjects=4)
    write_dataset(workspace, "ecg", subjects=1, windows=1)
    write_experiment(
        workspace, "constant", "eeg", simulate_predictions(workspace, "eeg").with_columns(pl.col("logits") * 0)
    )
    write_experiment(
        workspace, "background", "ecg", simulate_predictions(workspace, "ecg").with_columns(pl.col("predicted") * 0)
    )
    text = extract_text(render_report(workspace))
    assert "not shown to be better than chance" in text
    assert not re.search(r"\b(nan|None)\b(?! is given)", text)


@pytest.mark.parametrize(("method", "expected_visible"), [("benchmark", True), ("stratified", False)])
def test_report_lists_protocol_notes_only_for_benchmark_split(workspace, method, expected_visible):
    write_dataset(workspace, "ecg", subjects=1, method=method, oddities=("The official folds are ignored.",))
    assert ("official folds are ignored" in render_report(workspace)) == expected_visible


def test_report_puts_all_summaries_before_tables_with_many_experiments(workspace):
    for dataset, experiment_count in (("first", 8), ("second", 1)):
        write_dataset(workspace, dataset, ("a", "b"), subjects=6, windows=1)
        for index in range(experiment_count):
            write_experiment(workspace, f"{dataset}{index}", dataset, simulate_predictions(workspace, dataset))
    summary_html, _, table_html = render_report(workspace).partition("<table")
    assert extract_text(summary_html).count("on 6 test subjects") == 2
    assert extract_text(table_html).count("Scores in % on 6 test windows") == 1


@pytest.mark.parametrize(
    ("subject_count", "seeds", "expected_text", "unexpected_text"),
    [
        (24, (0,), "training it again may change it", "too few"),
        (24, (0, 1, 2), "It is ahead of weak.", "training it again"),
        (4, (0,), "too few to tell any two experiments apart", "training it again"),
    ],
)
def test_report_summary_warns_about_single_seed_and_few_subjects(
    workspace, subject_count, seeds, expected_text, unexpected_text
):
    write_dataset(workspace, "eeg", ("a", "b"), subject_count)
    for name, skill in (("strong", 4), ("weak", 0)):
        write_experiment(workspace, name, "eeg", simulate_predictions(workspace, "eeg", skill, seeds))
    summary = extract_text(render_report(workspace).partition("<table")[0])
    assert expected_text in summary
    assert unexpected_text not in summary


def test_report_replaces_confusion_matrix_with_class_rows_above_12_classes(workspace):
    write_dataset(workspace, "eeg", tuple(f"class{n}" for n in range(13)), subjects=13)
    predictions = simulate_predictions(workspace, "eeg", skill=30)
    relabelled = predictions.with_columns(pl.col("label").replace(1, 0))
    write_experiment(workspace, "run", "eeg", relabelled)
    assert "class0850.0 class150.0 class10– class24100.0" in extract_text(render_report(workspace))


def test_load_windows_names_corrupt_file(workspace):
    write_dataset(workspace, "eeg", ("a", "b"), subjects=2)
    path = workspace.dataset("eeg").window_files("test", 0).signals
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(DataError, match=r"signals\.npy: is corrupt"):
        report.run(workspace)
