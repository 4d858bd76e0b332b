"""Calibration metrics and temperature scaling for classifiers."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from medts.evaluation.bootstrap import Bootstrap, BootstrapReplicates
from medts.evaluation.details import Curve

CONFIDENCE_BIN_COUNT = 10
TEMPERATURE_BOUNDS = (0.05, 100)
MIN_BIN_FRACTION = 0.01
"""A confidence bin with a smaller fraction of the windows is too noisy to plot."""


def fit_temperature(logits: NDArray[np.float64], labels: NDArray[np.intp]) -> float:
    """Return the divisor of the [n, classes] `logits` that minimises the log loss on the [n] `labels`.

    The targets are label-smoothed by 1 / (n + 1). Otherwise a validation set without errors would drive the
    temperature to its lower bound.
    """
    window_count, class_count = logits.shape
    targets = (window_count * np.eye(class_count)[labels] + 1 / class_count) / (window_count + 1)

    def compute_log_loss(log_temperature: float) -> float:
        return -(targets * log_softmax(logits / np.exp(log_temperature), 1)).sum()

    result = minimize_scalar(compute_log_loss, bounds=np.log(TEMPERATURE_BOUNDS))
    return round(float(np.exp(result.x)), 4)


def _sum_by_confidence_bin(probabilities: NDArray[np.float64], labels: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return a [3, bins] array: each bin's window count, confidence sum and count of correct predictions."""
    confidence = probabilities.max(1)
    is_correct = probabilities.argmax(1) == labels
    bin_indices = np.minimum(confidence * CONFIDENCE_BIN_COUNT, CONFIDENCE_BIN_COUNT - 1).astype(int)
    return np.array(
        [np.bincount(bin_indices, weights, CONFIDENCE_BIN_COUNT) for weights in (None, confidence, is_correct)]
    )


def compute_calibration_scores(
    probabilities: NDArray[np.float64], labels: NDArray[np.intp], subjects: pl.Series, bootstrap: Bootstrap
) -> dict[str, BootstrapReplicates]:
    """Compute the ECE, log loss and Brier score of [n, classes] `probabilities`, given [n] `labels` and `subjects`.

    ECE is not resampled with `bootstrap`: sampling noise biases it upwards, so its percentile interval would lie above
    the point estimate.
    """
    _, confidence_sums, correct_counts = _sum_by_confidence_bin(probabilities, labels)
    true_class_probabilities = probabilities[np.arange(len(labels)), labels]
    log_losses = -np.log(np.maximum(true_class_probabilities, np.finfo(float).eps))
    squared_errors = (probabilities**2).sum(1) - 2 * true_class_probabilities + 1
    return {
        "ece": np.array([np.abs(confidence_sums - correct_counts).sum() / len(labels)]),
        "log_loss": bootstrap.compute_mean(subjects, log_losses),
        "brier": bootstrap.compute_mean(subjects, squared_errors),
    }


def compute_reliability_curve(probabilities: NDArray[np.float64], labels: NDArray[np.intp]) -> Curve:
    """Return the mean confidence (x) and the accuracy on `labels` (y) in each confidence bin of `probabilities`."""
    bin_sums = _sum_by_confidence_bin(probabilities, labels)
    is_plotted = bin_sums[0] >= MIN_BIN_FRACTION * len(labels)
    window_counts, confidence_sums, correct_counts = bin_sums[:, is_plotted]
    mean_confidence, accuracy = confidence_sums / window_counts, correct_counts / window_counts
    return Curve(x=mean_confidence.round(4).tolist(), y=accuracy.round(4).tolist())
