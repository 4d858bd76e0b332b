import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from medts.evaluation.matching import compute_interval_mask, match

TIME_LISTS = st.lists(st.integers(0, 200).map(lambda tick: tick / 64), max_size=25)


def list_matched_pairs(*args, **kwargs):
    true_indices, predicted_indices = match(*args, **kwargs)
    return list(zip(true_indices.tolist(), predicted_indices.tolist(), strict=True))


def test_match_pairs_nearest_times_one_to_one():
    assert list_matched_pairs([1.0, 1.1, 3.0], [1.08, 0.9, 1.09, 3.2]) == [(0, 0), (1, 2)]


def test_match_tolerance_is_inclusive():
    assert list_matched_pairs([1.0, 5.0], [1.15, 5.151]) == [(0, 0)]
    assert list_matched_pairs([1.0], [1.1], tolerance_s=0.05) == []


def test_match_ignores_nan_and_accepts_empty_input():
    assert list_matched_pairs([np.nan, 2.0], [2.0, np.nan]) == [(1, 0)]
    assert list_matched_pairs([], [1.0]) == list_matched_pairs([1.0], []) == []


@given(TIME_LISTS, TIME_LISTS)
def test_match_equals_reference_greedy_search(true_s, predicted_s):
    candidate_pairs = sorted(
        (abs(true_time - predicted_time), true_time, predicted_time, true_index, predicted_index)
        for true_index, true_time in enumerate(true_s)
        for predicted_index, predicted_time in enumerate(predicted_s)
    )
    expected_pairs = {}
    for distance_s, _, _, true_index, predicted_index in candidate_pairs:
        if distance_s <= 0.15 and true_index not in expected_pairs and predicted_index not in expected_pairs.values():
            expected_pairs[true_index] = predicted_index
    assert list_matched_pairs(true_s, predicted_s) == sorted(expected_pairs.items())


def test_compute_interval_mask_handles_closed_overlapping_intervals():
    mask = compute_interval_mask([0.5, 1, 3.5, 4, 5, 6], starts_s=[1, 2, 6], stops_s=[4, 3, 7])
    assert mask.tolist() == [False, True, True, True, False, True]
