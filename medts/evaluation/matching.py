"""One-to-one matching of true and predicted event times, on NumPy arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

TOLERANCE_S = 0.150


def find_nearest_indices(sorted_times: NDArray[np.float64], query_times: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the index in the non-empty `sorted_times` nearest to each of `query_times`; the lowest index in a tie."""
    right_indices = np.minimum(np.searchsorted(sorted_times, query_times), len(sorted_times) - 1)
    left_indices = np.searchsorted(sorted_times, sorted_times[np.maximum(right_indices - 1, 0)])
    left_distances = np.abs(query_times - sorted_times[left_indices])
    right_distances = np.abs(sorted_times[right_indices] - query_times)
    return np.where(left_distances <= right_distances, left_indices, right_indices)


def match(
    true_s: ArrayLike, predicted_s: ArrayLike, tolerance_s: float = TOLERANCE_S
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Match `true_s` and `predicted_s` one to one, nearest pair first, up to a distance of `tolerance_s` inclusive.

    Return the indices of the pairs into `true_s` and into `predicted_s`. The times may be in any order. NaN is a
    missing time, and matches nothing.
    """
    true_times, predicted_times = np.asarray(true_s, np.float64), np.asarray(predicted_s, np.float64)
    matched_predictions = np.full(len(true_times), -1)
    unmatched_true, unmatched_predicted = _argsort_without_nan(true_times), _argsort_without_nan(predicted_times)
    while len(unmatched_true) and len(unmatched_predicted):  # Each iteration matches the mutual nearest neighbours.
        references_s, candidates_s = true_times[unmatched_true], predicted_times[unmatched_predicted]
        nearest_candidates = find_nearest_indices(candidates_s, references_s)
        nearest_references = find_nearest_indices(references_s, candidates_s)
        is_mutual = nearest_references[nearest_candidates] == np.arange(len(references_s))
        is_match = is_mutual & (np.abs(candidates_s[nearest_candidates] - references_s) <= tolerance_s + 1e-9)
        if not is_match.any():
            break
        matched_predictions[unmatched_true[is_match]] = unmatched_predicted[nearest_candidates[is_match]]
        unmatched_true = unmatched_true[~is_match]
        unmatched_predicted = np.delete(unmatched_predicted, nearest_candidates[is_match])
    true_indices = np.flatnonzero(matched_predictions >= 0)
    return true_indices, matched_predictions[true_indices]


def _argsort_without_nan(times: NDArray[np.float64]) -> NDArray[np.intp]:
    valid_count = (~np.isnan(times)).sum()
    return np.argsort(times, stable=True)[:valid_count]  # NaN sorts last.


def compute_interval_mask(times_s: ArrayLike, starts_s: ArrayLike, stops_s: ArrayLike) -> NDArray[np.bool_]:
    """Return a mask of the `times_s` inside any closed interval from `starts_s` to `stops_s`. Intervals may overlap."""
    query_times = np.asarray(times_s, np.float64)
    started_count = np.searchsorted(np.sort(starts_s), query_times, "right")
    ended_count = np.searchsorted(np.sort(stops_s), query_times)
    return started_count > ended_count
