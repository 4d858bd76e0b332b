from pathlib import Path

import polars as pl
import pytest

from medts.bundle import read_manifest
from medts.registry.promotion import ValidatedVersion, decide_promotion
from medts.registry.subjects import build_subject_table
from tests.workspaces import make_tiny_params

ALL_CORRECT, HALF_CORRECT, NONE_CORRECT = [2, 0, 0, 2], [1, 1, 1, 1], [0, 2, 2, 0]
MANIFEST = read_manifest(Path(__file__).parents[1] / "formats" / "1" / "models" / "classifier")


def make_version(classes=("no", "yes"), test_score=0.5, **confusion_matrices):
    """Return a two-class version with a flattened confusion matrix for each validation subject."""
    changes = {"classes": classes, "scores": {"test": {"f1_macro": test_score}}}
    return ValidatedVersion("v1.0.0", MANIFEST.model_copy(update=changes), confusion_matrices)


def test_decide_promotion_accepts_equal_score_and_ignores_test_score():
    production = make_version(a=ALL_CORRECT, b=HALF_CORRECT)
    assert decide_promotion(make_version(a=HALF_CORRECT, b=ALL_CORRECT, test_score=0.0), production)[0]
    assert decide_promotion(make_version(a=HALF_CORRECT, b=HALF_CORRECT, test_score=1.0), production) == (
        False,
        "f1_macro 0.5000 against 0.7500 for v1.0.0, on the same 2 validation subjects",
    )


def test_decide_promotion_scores_shared_subjects_only():
    production = make_version(a=HALF_CORRECT, b=HALF_CORRECT, removed=ALL_CORRECT)
    assert decide_promotion(make_version(a=HALF_CORRECT, b=HALF_CORRECT, added=NONE_CORRECT), production)[0]
    assert not decide_promotion(
        make_version(a=HALF_CORRECT, b=NONE_CORRECT, c=ALL_CORRECT, d=ALL_CORRECT, e=ALL_CORRECT), production
    )[0]


@pytest.mark.parametrize(
    ("candidate", "expected_reason"),
    [
        (make_version(a=ALL_CORRECT, d=ALL_CORRECT, e=ALL_CORRECT), "only 1 of the 3"),
        (make_version(d=ALL_CORRECT, e=ALL_CORRECT, f=ALL_CORRECT), "only 0 of the 3"),
        (make_version(a=ALL_CORRECT, b=ALL_CORRECT, c=ALL_CORRECT, classes=("yes", "no")), "classes are not those"),
    ],
)
def test_decide_promotion_rejects_incomparable_versions(candidate, expected_reason):
    is_promoted, reason = decide_promotion(candidate, make_version(a=NONE_CORRECT, b=NONE_CORRECT, c=NONE_CORRECT))
    assert not is_promoted
    assert expected_reason in reason


def test_decide_promotion_rejects_constant_classifier_when_shared_subjects_lack_a_class():
    production = make_version(a=[4, 0, 0, 0], b=[4, 0, 0, 0], c=[0, 0, 0, 4])
    constant_classifier = make_version(a=[4, 0, 0, 0], b=[4, 0, 0, 0], replacement=[0, 0, 4, 0])
    is_promoted, reason = decide_promotion(constant_classifier, production)
    assert not is_promoted
    assert "none of class 'yes'" in reason


@pytest.mark.slow
def test_build_subject_table_changes_case_hash_only_when_signal_changes(workspace):
    project, case_hashes = workspace(), []
    for source in ({}, {"subjects": 16}, {"seed": 1}):
        params = make_tiny_params()
        params["datasets"]["eeg"]["source"] |= source
        project.write_params(params)
        project.run_stages("download", "validate", "convert", "split")
        subject = pl.Series(["sim000"])
        table = build_subject_table(project.paths.dataset("eeg"), 0, {"validation": subject}, {"sim000": ALL_CORRECT})
        case_hashes.append(table["cases"][0])
    assert case_hashes[0] == case_hashes[1] != case_hashes[2]
