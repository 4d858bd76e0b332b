import numpy as np
import polars as pl
import pytest
from sklearn.metrics import jaccard_score

from benchmarks.made_up import (
    RATE_HZ,
    WINDOW_SAMPLES,
    make_annotated_interval,
    make_beats,
    make_sample_times_s,
    simulate_predictions,
    write_dataset,
    write_experiment,
)
from medts.evaluation.bootstrap import Bootstrap
from medts.evaluation.boundaries import BOUNDARIES
from medts.evaluation.delineation import DelineationEvaluator, compute_window_confusions
from medts.evaluation.details import Details
from medts.evaluation.predictions import stack_lists
from medts.evaluation.scores import EvaluationFiles
from medts.evaluation.strips import select_strips
from medts.evaluation.timeline import Timeline
from medts.schemas import UNKNOWN_TARGET, WAVES
from medts.signals.waves import Wave, rasterise_waves

TRUE_WAVES = [make_annotated_interval(), *make_beats()]


def score_records(*records, starts_s=(0.0,)):
    """Score lead II of `records`, each a pair of true and predicted waves, in windows that begin at `starts_s`."""
    window_rows, wave_rows = [], []
    for record_index, (true_waves, predicted_waves) in enumerate(records):
        lead_waves = [wave for wave in true_waves if wave.channel in (None, "II")]
        wave_rows += [{"record": str(record_index), **wave._asdict()} for wave in true_waves]
        window_rows += [
            {
                "record": str(record_index),
                "subject": str(record_index),
                "channel": "II",
                "start_s": start_s,
                "target": rasterise_waves(lead_waves, make_sample_times_s(start_s)).tolist(),
                "predicted": rasterise_waves(predicted_waves, make_sample_times_s(start_s)).clip(0).tolist(),
            }
            for start_s in starts_s
        ]
    seed_table = pl.DataFrame(window_rows)
    evaluator = DelineationEvaluator(WAVES.frame(wave_rows), Timeline(WINDOW_SAMPLES, RATE_HZ))
    scores = evaluator.compute_scores(seed_table, Bootstrap(seed_table["subject"], 0))
    return {metric: replicates[0] for metric, replicates in scores.items()}


def make_wave(wave_class, onset_s, offset_s, channel=None):
    return Wave(channel, wave_class, onset_s, None, offset_s)


def drop_waves(wave_class, waves):
    return [wave for wave in waves if wave.wave != wave_class]


def compute_sklearn_miou(target, predicted):
    is_annotated = target >= 0
    return jaccard_score(target[is_annotated], predicted[is_annotated], average="macro")


@pytest.mark.parametrize("starts_s", [(0.0,), (0.3, 4.3), (0.692, 0.1, 3.104, 55.26)])
def test_compute_scores_of_perfect_prediction_are_independent_of_window_starts(starts_s):
    waves = make_beats(range(60))
    scores = score_records(([make_annotated_interval(0, 60), *waves], waves), starts_s=starts_s)
    assert scores["miou_pooled"] == scores["miou_per_sample"] == scores["boundary_f1"] == 1
    assert [scores[f"{boundary}_error_ms"] for boundary in BOUNDARIES] == [0] * 6
    assert [scores[f"{duration}_mae_ms"] for duration in ("pr", "qrs", "qt")] == [0] * 3


def test_evaluate_miou_matches_sklearn_on_annotated_samples(workspace):
    write_dataset(workspace, "ecg", subjects=4, windows=2)
    prediction_table = simulate_predictions(workspace, "ecg", skill=0.5)
    targets = stack_lists(prediction_table["target"]).copy()
    targets[::2, :300] = UNKNOWN_TARGET
    prediction_table = prediction_table.with_columns(target=pl.Series(targets).arr.to_list())
    scores = write_experiment(workspace, "run", "ecg", prediction_table)

    test_table = prediction_table.filter(split="test")
    test_targets, test_predictions = stack_lists(test_table["target"]), stack_lists(test_table["predicted"])
    expected_window_mious = list(map(compute_sklearn_miou, test_targets, test_predictions, strict=True))
    assert scores.test["miou_pooled"] == pytest.approx(compute_sklearn_miou(test_targets, test_predictions))
    assert scores.test["miou_per_sample"] == pytest.approx(np.mean(expected_window_mious))
    assert scores.get_temperature(0, 0) == 1

    details = Details.load(EvaluationFiles(workspace.experiment("run").evaluation).details).figures
    assert details.unannotated_share == pytest.approx(0.15)
    typical, worst, second_worst = details.strips
    assert worst.miou == pytest.approx(min(expected_window_mious))
    assert worst.miou <= second_worst.miou <= typical.miou
    assert worst.record != second_worst.record


def test_select_strips_skips_window_with_few_annotated_samples(workspace):
    write_dataset(workspace, "ecg", subjects=3, windows=1)
    test_table = simulate_predictions(workspace, "ecg").filter(split="test")
    targets = stack_lists(test_table["target"]).copy()
    targets[0] = [UNKNOWN_TARGET] * (WINDOW_SAMPLES - 10) + [1] * 10
    test_table = test_table.with_columns(target=pl.Series(targets).arr.to_list())
    strips = select_strips(test_table, compute_window_confusions(test_table), RATE_HZ)
    assert {strip.window for strip in strips} == {1, 2}


def test_compute_overlap_scores_penalises_absent_class_only_per_sample():
    scores = score_records((TRUE_WAVES, make_beats()), (drop_waves("P", TRUE_WAVES), drop_waves("P", make_beats())))
    assert (scores["miou_pooled"], scores["miou_per_sample"]) == (1, 0.875)


def test_compute_error_scores_returns_signed_mean_pooled_sd_and_within_record_sd():
    early_waves, late_waves = make_beats((0, 1), -0.008) + make_beats((2, 3)), make_beats(shift_s=0.02)
    scores = score_records((TRUE_WAVES, early_waves), (TRUE_WAVES, late_waves))
    errors_ms = [[-8, -8, 0, 0], [20] * 4]
    assert scores["qrs_onset_error_ms"] == pytest.approx(np.mean(errors_ms))
    assert scores["qrs_onset_sd_ms"] == pytest.approx(np.std(errors_ms, ddof=1))
    assert scores["qrs_onset_sd_within_ms"] == pytest.approx(np.std(errors_ms, axis=1, ddof=1).mean())


def test_match_boundaries_measures_error_from_unrounded_annotation_times():
    waves_between_samples = make_beats(shift_s=-0.003)
    scores = score_records(([make_annotated_interval(), *waves_between_samples], waves_between_samples))
    assert scores["t_offset_error_ms"] == pytest.approx(3)


def test_compute_detection_scores_counts_false_negatives_and_false_positives():
    scores = score_records((TRUE_WAVES, [*make_beats()[1:], make_wave("P", 1.8, 1.86), make_wave("P", 2.8, 2.86)]))
    assert [scores[f"p_onset_{metric}"] for metric in ("sensitivity", "precision", "f1")] == [3 / 4, 3 / 5, 6 / 9]
    assert scores["qrs_onset_f1"] == 1


@pytest.mark.parametrize(("duration_s", "expected_precision"), [(0.016, 1), (0.020, 4 / 5)])
def test_extract_predicted_waves_drops_waves_shorter_than_20_ms(duration_s, expected_precision):
    scores = score_records((TRUE_WAVES, [*make_beats(), make_wave("P", 1.8, 1.8 + duration_s)]))
    assert scores["p_onset_precision"] == expected_precision


def test_compute_scores_ignores_predictions_outside_annotated_intervals():
    true_waves = [make_annotated_interval(1.1, 2.7), *make_beats((1, 2))]
    predicted_waves = [*make_beats(), make_wave("QRS", 0.8, 0.98), make_wave("QRS", 3.8, 3.98)]
    scores = score_records((true_waves, predicted_waves))
    assert scores["boundary_precision"] == scores["miou_pooled"] == 1
    assert scores["qrs_mae_ms"] == 0


def test_match_boundaries_ignores_prediction_of_unannotated_boundary():
    waves_without_t_onset = [
        wave._replace(onset_s=None, peak_s=wave.onset_s + 0.1) if wave.wave == "T" else wave for wave in TRUE_WAVES
    ]
    without_t_onset = waves_without_t_onset, make_beats()
    without_t_wave = drop_waves("T", TRUE_WAVES), make_beats()
    fully_annotated = TRUE_WAVES, make_beats()
    assert score_records(without_t_onset, fully_annotated)["t_onset_precision"] == 1
    assert score_records(without_t_onset, without_t_wave, fully_annotated)["t_onset_precision"] == 0.5
    scores = score_records(without_t_onset)
    assert np.isnan(scores["t_onset_f1"])
    assert scores["t_offset_f1"] == scores["boundary_f1"] == 1


def test_match_boundaries_ignores_match_with_boundary_outside_window():
    scores = score_records(
        ([make_annotated_interval(0, 5), *make_beats(range(5))], make_beats(range(5), 0.04)), starts_s=(0.12,)
    )
    assert scores["p_onset_precision"] == 1


def test_align_true_waves_excludes_other_leads():
    lead_ii_waves = [wave._replace(channel="II") for wave in TRUE_WAVES]
    scores = score_records(([*lead_ii_waves, make_wave("QRS", 0.8, 0.9, channel="V1")], make_beats()))
    assert scores["boundary_sensitivity"] == 1


def test_compute_duration_errors_compares_window_medians():
    def shift_t_offsets(delta_s):
        return [wave._replace(offset_s=wave.offset_s + delta_s) if wave.wave == "T" else wave for wave in make_beats()]

    waves_with_outlier = [*make_beats()[1:], make_wave("P", 0.02, 0.2)]
    scores = score_records(
        (TRUE_WAVES, shift_t_offsets(0.04)), (TRUE_WAVES, shift_t_offsets(-0.02)), (TRUE_WAVES, waves_with_outlier)
    )
    assert (scores["pr_mae_ms"], scores["qrs_mae_ms"], scores["qt_mae_ms"]) == pytest.approx((0, 0, 20))


def test_compute_scores_returns_zero_f1_and_nan_errors_for_empty_prediction():
    scores = score_records((TRUE_WAVES, []))
    assert scores["boundary_f1"] == scores["iou_qrs"] == 0
    assert np.isnan([scores["qrs_onset_sd_ms"], scores["qt_mae_ms"]]).all()
