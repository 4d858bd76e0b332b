"""Exact one-vs-rest ROC curve, AUROC and average precision, vectorised over bootstrap replicates."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from medts.evaluation.bootstrap import BootstrapReplicates, compute_ratio

BLOCK_ELEMENT_COUNT = 2**16
"""Replicates are scored in blocks whose arrays have about this many elements, so that they fit in the CPU cache."""
MIN_REPLICATES_PER_BLOCK = 8


class ThresholdCounts:
    """Sparse [thresholds, subjects] counts of the cases that first become predicted positives at each threshold.

    Only the scores of positive cases are needed as thresholds. They are in descending order, and a final threshold
    covers the remaining cases.
    """

    def __init__(
        self,
        scores: NDArray[np.float64],
        is_positive: NDArray[np.bool_],
        subject_indices: NDArray[np.intp],
        subject_count: int,
    ) -> None:
        negated_thresholds = np.append(np.unique(-scores[is_positive]), np.inf)
        threshold_indices = np.searchsorted(negated_thresholds, -scores)
        shape = len(negated_thresholds), subject_count

        def count_cases(mask: NDArray[np.bool_]) -> csr_array:
            ones = np.ones(mask.sum(), np.int32)  # cumsum is several times faster on integers.
            return csr_array((ones, (threshold_indices[mask], subject_indices[mask])), shape)

        self.positives = count_cases(is_positive)
        self.negatives = count_cases(~is_positive)
        self.tied_negatives = count_cases(~is_positive & (negated_thresholds[threshold_indices] == -scores))

    def compute_areas(self, weights: BootstrapReplicates) -> NDArray[np.float64]:
        """Return AUROC and average precision, of shape [2, replicates], for [replicates, subjects] `weights`.

        Both are NaN in a replicate that has no positive case or no negative case.
        """
        block_size = max(MIN_REPLICATES_PER_BLOCK, BLOCK_ELEMENT_COUNT // max(self.positives.shape))
        blocks = (weights[start : start + block_size] for start in range(0, len(weights), block_size))
        return np.hstack([self._compute_block_areas(block.T.astype(np.int32, "C")) for block in blocks])

    def _compute_block_areas(self, weights: NDArray[np.int32]) -> NDArray[np.float64]:
        """`weights` has shape [subjects, replicates]; the intermediate arrays have shape [thresholds, replicates]."""
        positive_counts = self.positives @ weights
        true_positives = positive_counts.cumsum(0, np.int32)
        false_positives = (self.negatives @ weights).cumsum(0, np.int32)
        recall_increments = compute_ratio(positive_counts, true_positives[-1])
        higher_ranked_negatives = false_positives - self.tied_negatives @ weights / 2  # A tie counts as a half.
        mean_higher_ranked_negatives = np.einsum("tr,tr->r", recall_increments, higher_ranked_negatives)
        auroc = 1 - compute_ratio(mean_higher_ranked_negatives, false_positives[-1])
        precision = true_positives / np.maximum(true_positives + false_positives, 1)
        average_precision = np.einsum("tr,tr->r", recall_increments, precision)
        return np.where(false_positives[-1] > 0, [auroc, average_precision], np.nan)

    def interpolate_sensitivity(self, false_positive_rates: NDArray[np.float64]) -> NDArray[np.float64]:
        """Evaluate the ROC curve of the original sample at `false_positive_rates`."""
        positive_counts, tied_counts = self.positives.sum(1), self.tied_negatives.sum(1)
        true_positives, false_positives = positive_counts.cumsum(), self.negatives.sum(1).cumsum()
        # Each threshold has two vertices: before and after the cases whose score equals it.
        x = np.column_stack([false_positives - tied_counts, false_positives]).ravel()
        y = np.column_stack([true_positives - positive_counts, true_positives]).ravel()
        return np.interp(false_positive_rates, x / false_positives[-1], y / true_positives[-1])
