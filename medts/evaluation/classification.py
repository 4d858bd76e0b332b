"""Window-level and subject-level metrics of a classifier."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import softmax

from medts.confusion import compute_confusion_matrix
from medts.evaluation.bootstrap import Bootstrap, BootstrapReplicates, compute_nanmean, compute_ratio
from medts.evaluation.calibration import compute_calibration_scores, compute_reliability_curve, fit_temperature
from medts.evaluation.details import ClassificationDetails, ConfusionMatrix, Curve
from medts.evaluation.predictions import stack_lists
from medts.evaluation.roc import ThresholdCounts
from medts.evaluation.scores import Temperature

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Predictions:
    """The subject ID, the true class index and the class probabilities of n cases, which are windows or subjects."""

    subjects: pl.Series
    labels: NDArray[np.intp]
    probabilities: NDArray[np.float64]
    """Shape [n, classes]."""

    @property
    def class_count(self) -> int:
        return self.probabilities.shape[1]

    @property
    def predicted_labels(self) -> NDArray[np.intp]:
        return self.probabilities.argmax(1)

    def average_by_subject(self) -> "Predictions":
        """Average each subject's probabilities. A subject with recordings of several classes is one case per class."""
        case_keys = self.subjects.rank("dense").to_numpy().astype(np.intp) * self.class_count + self.labels
        _, first_rows, case_indices, window_counts = np.unique(
            case_keys, return_index=True, return_inverse=True, return_counts=True
        )
        probability_sums = np.column_stack([np.bincount(case_indices, column) for column in self.probabilities.T])
        mean_probabilities = probability_sums / window_counts[:, None]
        return Predictions(self.subjects[first_rows], self.labels[first_rows], mean_probabilities)

    def count_by_threshold(self, class_index: int, bootstrap: Bootstrap) -> ThresholdCounts:
        """Return the one-vs-rest counts of the class `class_index`, with subjects in the order of `bootstrap`."""
        return ThresholdCounts(
            scores=self.probabilities[:, class_index],
            is_positive=self.labels == class_index,
            subject_indices=bootstrap.get_subject_indices(self.subjects),
            subject_count=len(bootstrap.subjects),
        )


def compute_discrimination_scores(predictions: Predictions, bootstrap: Bootstrap) -> dict[str, BootstrapReplicates]:
    """Compute the benchmark's six metrics of `predictions` in each replicate of `bootstrap`.

    Macro averages are over the classes that occur, as in scikit-learn.
    """
    one_hot = np.eye(predictions.class_count, dtype=bool)
    is_true, is_predicted = one_hot[predictions.labels], one_hot[predictions.predicted_labels]
    true_counts = bootstrap.compute_sum(predictions.subjects, is_true)
    predicted_counts = bootstrap.compute_sum(predictions.subjects, is_predicted)
    true_positives = bootstrap.compute_sum(predictions.subjects, is_true & is_predicted)
    present_class_count = (true_counts + predicted_counts > 0).sum(1)

    def compute_macro_average(numerator: BootstrapReplicates, denominator: BootstrapReplicates) -> BootstrapReplicates:
        return np.nansum(compute_ratio(numerator, denominator), 1) / present_class_count

    areas_by_class = [
        predictions.count_by_threshold(class_index, bootstrap).compute_areas(bootstrap.weights)
        for class_index in range(predictions.class_count)
    ]
    auroc, auprc = compute_nanmean(areas_by_class)
    return {
        "accuracy": true_positives.sum(1) / true_counts.sum(1),
        "precision_macro": compute_macro_average(true_positives, predicted_counts),
        "recall_macro": compute_macro_average(true_positives, true_counts),
        "f1_macro": compute_macro_average(2 * true_positives, true_counts + predicted_counts),
        "auroc_macro": auroc,
        "auprc_macro": auprc,
    }


class ClassificationEvaluator:
    """Scores a PREDICTIONS table. The constructor fits each run's temperature on that run's validation rows."""

    def __init__(self, prediction_table: pl.DataFrame, classes: tuple[str, ...]) -> None:
        self.classes = classes
        validation_table = prediction_table.filter(split="validation").sort("seed", "fold", "window")
        self.temperatures = tuple(
            Temperature(
                seed=run_table["seed"][0],
                fold=run_table["fold"][0],
                value=fit_temperature(stack_lists(run_table["logits"]).astype(float), run_table["label"].to_numpy()),
            )
            for run_table in validation_table.partition_by("seed", "fold")
        )

    def compute_predictions(self, seed_table: pl.DataFrame, calibrated: bool) -> Predictions:
        """Apply softmax to the logits in `seed_table`, after dividing by each fold's temperature if `calibrated`."""
        logits = stack_lists(seed_table["logits"]).astype(float)
        if calibrated:
            seed = seed_table["seed"][0]
            temperature_by_fold = {entry.fold: entry.value for entry in self.temperatures if entry.seed == seed}
            logits /= seed_table["fold"].replace_strict(temperature_by_fold).to_numpy()[:, None]
        return Predictions(seed_table["subject"], seed_table["label"].to_numpy().astype(np.intp), softmax(logits, 1))

    def compute_scores(self, seed_table: pl.DataFrame, bootstrap: Bootstrap) -> dict[str, BootstrapReplicates]:
        """Compute every metric of `seed_table`, one seed's rows of one split, in each replicate of `bootstrap`."""
        uncalibrated = self.compute_predictions(seed_table, calibrated=False)
        calibrated = self.compute_predictions(seed_table, calibrated=True)
        labels, subjects = uncalibrated.labels, uncalibrated.subjects
        subject_scores = compute_discrimination_scores(calibrated.average_by_subject(), bootstrap)
        uncalibrated_scores = compute_calibration_scores(uncalibrated.probabilities, labels, subjects, bootstrap)
        return (
            compute_discrimination_scores(uncalibrated, bootstrap)
            | {f"subject_{metric}": replicates for metric, replicates in subject_scores.items()}
            | compute_calibration_scores(calibrated.probabilities, labels, subjects, bootstrap)
            | {f"{metric}_uncalibrated": replicates for metric, replicates in uncalibrated_scores.items()}
        )

    def compute_details(self, seed_tables: list[pl.DataFrame]) -> ClassificationDetails:
        """Compute the report's confusion matrices and curves from `seed_tables`, the test rows of each seed."""
        uncalibrated = [self.compute_predictions(table, calibrated=False) for table in seed_tables]
        calibrated = [self.compute_predictions(table, calibrated=True) for table in seed_tables]
        labels = np.concatenate([predictions.labels for predictions in uncalibrated])
        return ClassificationDetails(
            confusion=_average_confusion_matrices(uncalibrated),
            subject_confusion=_average_confusion_matrices(
                [predictions.average_by_subject() for predictions in calibrated]
            ),
            roc={
                class_name: _average_roc_curves(uncalibrated, class_index)
                for class_index, class_name in enumerate(self.classes)
                if 0 < (labels == class_index).mean() < 1
            },
            reliability=compute_reliability_curve(_stack_probabilities(calibrated), labels),
            reliability_uncalibrated=compute_reliability_curve(_stack_probabilities(uncalibrated), labels),
        )


def _stack_probabilities(seed_predictions: list[Predictions]) -> NDArray[np.float64]:
    return np.vstack([predictions.probabilities for predictions in seed_predictions])


def _average_confusion_matrices(seed_predictions: list[Predictions]) -> ConfusionMatrix:
    matrices = [
        compute_confusion_matrix(predictions.labels, predictions.predicted_labels, predictions.class_count)
        for predictions in seed_predictions
    ]
    return np.mean(matrices, 0).tolist()


def _average_roc_curves(seed_predictions: list[Predictions], class_index: int) -> Curve:
    """Average the seeds' one-vs-rest ROC curves of the class `class_index` at `FALSE_POSITIVE_RATES`."""
    original_sample = Bootstrap(seed_predictions[0].subjects, resample_count=0)
    sensitivities = [
        predictions.count_by_threshold(class_index, original_sample).interpolate_sensitivity(FALSE_POSITIVE_RATES)
        for predictions in seed_predictions
    ]
    return Curve(x=[0, *FALSE_POSITIVE_RATES.round(2).tolist()], y=[0, *np.mean(sensitivities, 0).round(4).tolist()])
