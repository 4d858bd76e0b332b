from contextlib import nullcontext

import pytest

from medts.datasets.validation import evaluate_rules_directly
from tests.splits.studies import Study


@pytest.fixture(autouse=True)
def skip_great_expectations(monkeypatch):
    """Use the rule evaluator of `medts inspect`, which gives the same result and is 0.3 s faster per run."""
    monkeypatch.setattr("medts.stages.validate.start_rule_evaluator", lambda: nullcontext(evaluate_rules_directly))


@pytest.fixture
def study(tmp_path):
    """Ten people, not yet split."""
    study = Study.create(tmp_path / "origin")
    study.add_people(range(10))
    return study


@pytest.fixture
def grown_study(study):
    """Twenty people, split in two steps, so that the assignment differs from that of a single split."""
    study.run_split()
    study.add_people(range(10, 20))
    study.run_split()
    return study
