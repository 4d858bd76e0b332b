import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics

from benchmarks.made_up import simulate_predictions, write_dataset, write_experiment, write_run
from medts.errors import DataError
from medts.evaluation.bootstrap import Bootstrap
from medts.evaluation.calibration import TEMPERATURE_BOUNDS, compute_calibration_scores, fit_temperature
from medts.evaluation.classification import Predictions, compute_discrimination_scores
from medts.evaluation.predictions import stack_lists
from medts.stages import evaluate
from medts.stages.outputs import claim_outputs

CLASSES = ("healthy", "FTD", "AD")


def compute_sklearn_scores(labels, probabilities):
    predicted_labels = probabilities.argmax(1)
    one_hot = np.eye(probabilities.shape[1])[labels]
    is_present = one_hot.any(0)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predicted_labels, average="macro", zero_division=0
    )
    return {
        "accuracy": metrics.accuracy_score(labels, predicted_labels),
        "precision_macro": precision,
        "recall_macro": recall,
        "f1_macro": f1,
        "auroc_macro": metrics.roc_auc_score(one_hot[:, is_present], probabilities[:, is_present]),
        "auprc_macro": metrics.average_precision_score(one_hot[:, is_present], probabilities[:, is_present]),
    }


def make_tied_predictions(class_count):
    """Return 150 windows of 12 subjects, with unequal window counts and many tied probabilities."""
    rng = np.random.default_rng(class_count)
    subjects = rng.integers(12, size=150)
    labels = subjects % class_count
    logits = (np.eye(class_count)[labels] + rng.normal(size=(150, class_count))).round()
    return Predictions(pl.Series(subjects.astype(str)), labels, softmax(logits, 1))


@pytest.mark.parametrize("class_count", [2, 5])
def test_compute_discrimination_scores_matches_sklearn_on_each_resample(class_count):
    predictions = make_tied_predictions(class_count)
    bootstrap = Bootstrap(predictions.subjects, resample_count=40)
    scores = compute_discrimination_scores(predictions, bootstrap)
    subject_indices = bootstrap.get_subject_indices(predictions.subjects)
    for replicate_index in range(0, 41, 4):
        row_indices = np.repeat(np.arange(150), bootstrap.weights[replicate_index, subject_indices].astype(int))
        expected = compute_sklearn_scores(predictions.labels[row_indices], predictions.probabilities[row_indices])
        actual = {metric: replicates[replicate_index] for metric, replicates in scores.items()}
        assert actual == pytest.approx(expected)


def test_interpolate_sensitivity_matches_sklearn_roc_curve():
    predictions = make_tied_predictions(2)
    false_positive_rates = np.linspace(0.003, 0.997, 50)
    x, y, _ = metrics.roc_curve(predictions.labels, predictions.probabilities[:, 1])
    counts = predictions.count_by_threshold(1, Bootstrap(predictions.subjects))
    assert counts.interpolate_sensitivity(false_positive_rates) == pytest.approx(np.interp(false_positive_rates, x, y))


def test_evaluate_averages_window_and_subject_scores_over_seeds(workspace):
    write_dataset(workspace, "eeg", CLASSES)
    prediction_table = simulate_predictions(workspace, "eeg", skill=1, seeds=(41, 42, 43))
    scores = write_experiment(workspace, "run", "eeg", prediction_table)

    expected_by_seed = []
    for seed_table in prediction_table.filter(split="test").partition_by("seed"):
        logits, labels = stack_lists(seed_table["logits"]).astype(float), seed_table["label"].to_numpy()
        calibrated = softmax(logits / scores.get_temperature(seed_table["seed"][0], 0), 1)
        subject_scores = compute_sklearn_scores(labels[::4], calibrated.reshape(-1, 4, 3).mean(1))
        expected_by_seed.append(
            compute_sklearn_scores(labels, softmax(logits, 1))
            | {f"subject_{metric}": value for metric, value in subject_scores.items()}
            | {"log_loss": metrics.log_loss(labels, calibrated), "brier": metrics.brier_score_loss(labels, calibrated)}
        )
    for metric in expected_by_seed[0]:
        expected_values = [expected[metric] for expected in expected_by_seed]
        assert scores.test[metric] == pytest.approx(np.mean(expected_values)), metric
        assert scores.estimates[metric].seed_sd == pytest.approx(np.std(expected_values, ddof=1), abs=1e-9), metric


def test_average_by_subject_returns_one_case_per_subject_and_class():
    windows = Predictions(pl.Series(["a", "a", "a", "b"]), np.array([0, 1, 0, 1]), np.eye(2)[[0, 1, 1, 1]])
    cases = windows.average_by_subject()
    assert list(zip(cases.subjects, cases.labels, strict=True)) == [("a", 0), ("a", 1), ("b", 1)]
    assert cases.probabilities[:, 1].tolist() == [0.5, 1, 1]


def test_evaluate_intervals_contain_chance_level_when_labels_are_permuted(workspace):
    write_dataset(workspace, "eeg", CLASSES, subjects=90)
    prediction_table = simulate_predictions(workspace, "eeg", seeds=(0, 1))
    subject_labels = prediction_table["subject", "label"].unique(maintain_order=True)
    permuted_labels = np.random.default_rng(0).permutation(subject_labels["label"]).tolist()
    label_by_subject = dict(zip(subject_labels["subject"], permuted_labels, strict=True))
    permuted_table = prediction_table.with_columns(label=pl.col("subject").replace_strict(label_by_subject))
    estimates = write_experiment(workspace, "run", "eeg", prediction_table).estimates
    null_estimates = write_experiment(workspace, "run", "eeg", permuted_table).estimates
    chance_levels = {"accuracy": 1 / 3, "f1_macro": 1 / 3, "auroc_macro": 0.5, "subject_accuracy": 1 / 3}
    for metric, chance_level in chance_levels.items():
        lower, upper = null_estimates[metric].interval
        assert lower < chance_level < upper < estimates[metric].interval[0], metric


def test_evaluate_interval_is_unchanged_by_duplicating_windows(workspace):
    write_dataset(workspace, "eeg", CLASSES)
    prediction_table = simulate_predictions(workspace, "eeg")
    original = write_experiment(workspace, "run", "eeg", prediction_table)
    duplicated = write_experiment(workspace, "run", "eeg", pl.concat([prediction_table] * 10))
    assert duplicated.estimates["accuracy"].interval == pytest.approx(original.estimates["accuracy"].interval)


def test_evaluate_pools_folds_and_fits_one_temperature_per_fold(workspace):
    write_dataset(workspace, "eeg", CLASSES)
    first_fold = simulate_predictions(workspace, "eeg")
    second_fold = first_fold.with_columns(
        pl.col("fold") + 1,
        pl.col("subject") + "b",
        pl.col("logits") * 3,
        label=pl.when(split="test").then((pl.col("label") + 1) % 3).otherwise("label"),
    )
    prediction_table = pl.concat([first_fold, second_fold])
    scores = write_experiment(workspace, "run", "eeg", prediction_table)

    test_table = prediction_table.filter(split="test")
    assert scores.test_subjects == 48
    assert scores.test["accuracy"] == pytest.approx((test_table["logits"].list.arg_max() == test_table["label"]).mean())
    assert scores.get_temperature(0, 1) == pytest.approx(3 * scores.get_temperature(0, 0), rel=1e-3)


def test_fit_temperature_corrects_overconfident_logits():
    rng = np.random.default_rng(0)
    calibrated_logits = rng.normal(0, 1.5, (5000, 3))
    labels = (calibrated_logits + rng.gumbel(size=calibrated_logits.shape)).argmax(1)
    overconfident_logits = 4 * calibrated_logits
    temperature = fit_temperature(overconfident_logits, labels)
    assert temperature == pytest.approx(4, rel=0.08)

    def compute_ece(logits):
        subjects = pl.Series(["subject"] * len(logits))
        return compute_calibration_scores(softmax(logits, 1), labels, subjects, Bootstrap(subjects, 0))["ece"][0]

    assert compute_ece(overconfident_logits) > 0.15
    assert compute_ece(overconfident_logits / temperature) < 0.03


def test_evaluate_omits_interval_and_limits_temperature_for_perfect_model(workspace):
    write_dataset(workspace, "eeg", CLASSES)
    scores = write_experiment(workspace, "run", "eeg", simulate_predictions(workspace, "eeg", skill=10))
    assert scores.test["accuracy"] == 1
    assert scores.estimates["accuracy"].interval is None
    assert scores.get_temperature(0, 0) > 10 * TEMPERATURE_BOUNDS[0]


@pytest.mark.parametrize(
    ("corrupt_table", "expected_message"),
    [
        (lambda table: table.filter(split="validation"), "no labelled test windows"),
        (lambda table: table.with_columns(pl.col("logits") * float("nan")), "expected finite logits"),
        (
            lambda table: table.with_columns(pl.col("logits").list.head(2)),
            "expected 3 values per window in column 'logits', found 2",
        ),
    ],
    ids=["no_test_split", "nan_logits", "wrong_class_count"],
)
def test_read_predictions_rejects_invalid_table(workspace, corrupt_table, expected_message):
    write_dataset(workspace, "eeg", CLASSES)
    with pytest.raises(DataError, match=expected_message):
        write_experiment(workspace, "run", "eeg", corrupt_table(simulate_predictions(workspace, "eeg")))


@pytest.mark.slow
@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda content: content[:-100], lambda content: content[:20] + bytes(3000) + content[3020:]],
    ids=["truncated", "zeroed"],
)
def test_evaluate_reports_corrupt_predictions_file_without_traceback(workspace, corrupt_bytes):
    for stage in ("configure", "download", "validate", "split", "windows", "train", "predict"):
        # The helpers below write these stages' outputs, and `python -m medts.stages` rejects unclaimed outputs.
        claim_outputs(workspace, stage, "run" if stage in ("train", "predict") else "eeg")
    write_dataset(workspace, "eeg", CLASSES)
    write_run(workspace, "run", "eeg", simulate_predictions(workspace, "eeg"))
    path = workspace.experiment("run").predictions
    path.write_bytes(corrupt_bytes(path.read_bytes()))
    command = [sys.executable, "-m", "medts.stages", "evaluate", "run"]
    result = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: {path.relative_to(workspace.root)}: cannot be read")
    assert "Traceback" not in result.stderr
    assert not workspace.experiment("run").evaluation.exists()


@pytest.mark.slow
def test_evaluate_is_deterministic_across_processes_without_heavy_imports(workspace):
    write_dataset(workspace, "eeg", CLASSES)
    write_experiment(workspace, "run", "eeg", simulate_predictions(workspace, "eeg", seeds=(0, 1)))
    output_directory = workspace.experiment("run").evaluation
    expected_files = {path: path.read_bytes() for path in output_directory.iterdir()}
    script = (
        f"import sys, pathlib, medts.layout, {evaluate.__name__} as stage\n"
        "stage.run(medts.layout.Workspace(pathlib.Path(sys.argv[1])), 'run')\n"
        "assert not {'torch', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, workspace.root], check=True)
    assert {path: path.read_bytes() for path in output_directory.iterdir()} == expected_files
