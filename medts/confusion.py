"""Confusion matrices and the metrics derived from them. Training imports this module, so it depends only on NumPy."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def compute_confusion_matrix(target: ArrayLike, predicted: ArrayLike, class_count: int) -> NDArray[np.int64]:
    """Count the pairs of `target` and `predicted` class indices, both of shape [..., n].

    The result has shape [..., `class_count`, `class_count`]: a row per true class and a column per predicted class.
    A negative target is an unknown class, and is not counted.
    """
    true_classes = np.asarray(target, np.int64)
    batch_shape = true_classes.shape[:-1]
    matrix_indices = np.arange(np.prod(batch_shape, dtype=int)).reshape(*batch_shape, 1)
    cell_indices = (matrix_indices * class_count + true_classes) * class_count + np.asarray(predicted)
    counts = np.bincount(cell_indices[true_classes >= 0], minlength=matrix_indices.size * class_count**2)
    return counts.reshape(*batch_shape, class_count, class_count)


def _compute_class_counts(matrix: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each class's true positives in `matrix`, and the sum of its true count and its predicted count."""
    counts = np.asarray(matrix, np.float64)
    return np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(-1) + counts.sum(-2)


def compute_macro_f1(matrix: ArrayLike) -> NDArray[np.float64]:
    """Average F1 over the classes that occur in the [..., true, predicted] `matrix`, as scikit-learn does."""
    true_positives, totals = _compute_class_counts(matrix)
    is_present = totals > 0
    f1_by_class = 2 * true_positives / np.where(is_present, totals, 1)
    return f1_by_class.sum(-1) / np.maximum(is_present.sum(-1), 1)


def compute_iou(matrix: ArrayLike) -> NDArray[np.float64]:
    """Return each class's intersection over union in the [..., true, predicted] `matrix`; 0 for an empty union."""
    true_positives, totals = _compute_class_counts(matrix)
    return true_positives / np.where(totals > 0, totals - true_positives, 1)
