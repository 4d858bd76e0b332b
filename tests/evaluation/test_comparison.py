import numpy as np
import pytest
from scipy.stats import ttest_ind

from medts.evaluation.comparison import compare_estimates, compute_seed_margin
from medts.evaluation.scores import Estimate, compute_estimate

NOISE = np.append(0, np.random.default_rng(0).normal(0, 0.05, 1000))
"""The deviation of a score in each bootstrap replicate; 0 for the original sample."""


def compare_replicates(first_by_seed, second_by_seed, subject_count=40):
    first, second = compute_estimate(first_by_seed), compute_estimate(second_by_seed)
    paired_differences = np.mean(first_by_seed, 0) - np.mean(second_by_seed, 0)
    return compare_estimates(first, second, paired_differences, subject_count)


def test_compare_estimates_detects_paired_difference_despite_overlapping_intervals():
    assert compare_replicates([0.72 + NOISE], [0.70 + 0.9 * NOISE]).outcome == "better"
    assert compare_replicates([0.70 + 0.9 * NOISE], [0.72 + NOISE]).outcome == "worse"


@pytest.mark.parametrize(
    ("first_by_seed", "second_by_seed", "subject_count", "expected_reason"),
    [
        ([0.72 + NOISE], [0.70 - NOISE], 40, "includes zero"),
        ([0.72 + NOISE], [0.72 + NOISE], 40, "includes zero"),
        ([0.90 + NOISE], [0.50 + NOISE], 4, "too few"),
        ([0.68 + NOISE, 0.72 + NOISE, 0.76 + NOISE], [0.70 + NOISE], 40, "spread over seeds"),
    ],
)
def test_compare_estimates_explains_nonsignificant_difference(
    first_by_seed, second_by_seed, subject_count, expected_reason
):
    difference = compare_replicates(first_by_seed, second_by_seed, subject_count)
    assert difference.outcome == "not distinguishable"
    assert expected_reason in difference.inconclusive_reason


def test_compute_seed_margin_matches_welch_interval():
    seed_scores = (0.70, 0.74, 0.71, 0.77), (0.66, 0.69, 0.67)
    lower, upper = ttest_ind(*seed_scores, equal_var=False).confidence_interval()
    estimates = [Estimate(mean=np.mean(scores), interval=None, by_seed=scores) for scores in seed_scores]
    assert compute_seed_margin(*estimates) == pytest.approx((upper - lower) / 2)
