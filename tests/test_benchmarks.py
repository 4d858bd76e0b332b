"""The benchmarks' synthetic data passes the pipeline's validation."""

import pytest

from benchmarks.prepare import benchmark_warm_start


@pytest.mark.slow
def test_benchmark_warm_start_runs_all_stages_on_its_synthetic_records():
    comparison = benchmark_warm_start(record_count=12)
    assert comparison.work.startswith("12 twelve-lead records")
    assert comparison.medts_s > 0 and comparison.baseline_s > 0
