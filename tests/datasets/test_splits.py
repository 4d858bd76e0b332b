import hashlib

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medts.datasets.split_config import TRAIN_ONLY, SplitConfig
from medts.datasets.splits import assign_listed_partitions, assign_partitions, build_split_table, require_classes
from medts.errors import ConfigError, DataError
from medts.schemas import LABELS

subject_ids = st.text("abc019 ", min_size=1, max_size=3)
cohorts = st.lists(st.tuples(subject_ids, st.sampled_from(["x", "y", "z", None])), min_size=1, max_size=40)
split_configs = st.builds(
    SplitConfig, method=st.sampled_from(["stratified", "kfold"]), folds=st.integers(3, 6), seed=st.integers(0, 9)
)


def make_label_table(cohort):
    """Return one recording for each (subject, class) in `cohort`. An unlabelled recording has the class None."""
    return LABELS.frame(
        [
            {"record": str(index), "subject": subject, "label": label, "labelled": label is not None}
            for index, (subject, label) in enumerate(cohort)
        ]
    )


def make_sized_label_table(**class_sizes):
    return make_label_table([(f"{label}{n}", label) for label, size in class_sizes.items() for n in range(size)])


def make_split_table(label_table, split, previous_partitions=None):
    return build_split_table(label_table, split, assign_partitions(label_table, split, previous_partitions or {}))


@pytest.mark.parametrize(
    ("split", "expected_digest"),
    [
        (SplitConfig(), "a511243fdf1dca55"),
        (SplitConfig(validation=0.1, test=0.3, seed=7), "faea303ee6102de7"),
        (SplitConfig(method="kfold", folds=4, seed=1), "c5d13e545717d3c8"),
    ],
)
def test_assign_partitions_reproduces_the_splits_of_0_2_0(split, expected_digest):
    cohort = [(f"P{n:03}", ["x", "x", "y", "z", "x", "y", None][n % 7]) for n in range(61)]
    rows = make_split_table(make_label_table(cohort), split).rows()
    assert hashlib.sha256(repr(rows).encode()).hexdigest()[:16] == expected_digest


@given(cohorts, split_configs)
def test_build_split_table_lists_each_subject_once_per_fold(cohort, split):
    table = make_split_table(make_label_table(cohort), split)
    for (_,), fold_table in table.group_by("fold"):
        assert sorted(fold_table["subject"]) == sorted({subject for subject, _ in cohort})
    assert table.filter(pl.col("split") != "train")["labelled_from"].is_null().all()


@given(cohorts, cohorts, split_configs)
def test_assign_partitions_preserves_splits_when_cohort_changes(first_cohort, second_cohort, split):
    partitions, expected_splits = {}, {}
    for cohort in (first_cohort, second_cohort, first_cohort + second_cohort):
        partitions |= assign_partitions(make_label_table(cohort), split, partitions)
        table = build_split_table(make_label_table(cohort), split, partitions)
        for fold, subject, actual_split in table.select("fold", "subject", "split").iter_rows():
            assert expected_splits.setdefault((fold, subject), actual_split) == actual_split


@given(cohorts, split_configs, st.randoms())
def test_assign_partitions_ignores_the_order_of_recordings(cohort, split, random):
    cohort = list(dict(cohort).items())
    shuffled_table = make_label_table(random.sample(cohort, len(cohort)))
    assert assign_partitions(make_label_table(cohort), split, {}) == assign_partitions(shuffled_table, split, {})


def test_assign_partitions_restores_the_class_fractions_when_cohort_grows():
    partitions = assign_partitions(make_sized_label_table(x=7, y=3), SplitConfig(), {})
    table = make_split_table(make_sized_label_table(x=50, y=10), SplitConfig(), partitions)
    counts = table.group_by("label", "split").len().sort("label", "split")
    assert counts["len"].to_list() == [10, 30, 10, 2, 6, 2]  # test, train, validation


def test_build_split_table_tests_each_subject_once_in_kfold():
    label_table = make_sized_label_table(x=7, y=6)
    table = make_split_table(label_table, SplitConfig(method="kfold", folds=4))
    assert sorted(table.filter(split="test")["subject"]) == sorted(label_table["subject"])
    require_classes(table, label_table, ["x", "y"])


def test_get_split_name_holds_out_a_subject_with_conflicting_partitions():
    assert [SplitConfig().get_split_name(partitions, 0) for partitions in ({TRAIN_ONLY, 0}, {0, 1}, {0, 1, 2})] == [
        *("train", "validation", "test")
    ]
    actual_splits = [SplitConfig(method="kfold").get_split_name({1, 3}, fold) for fold in range(5)]
    assert actual_splits == ["validation", "validation", "validation", "test", "train"]


def test_build_split_table_takes_a_labelled_fraction_from_each_class():
    table = make_split_table(make_sized_label_table(x=80, y=5), SplitConfig())
    assert table.filter(pl.col("labelled_from") <= 1 / 8)["label"].to_list() == ["x"] * 6 + ["y"]


def test_require_classes_names_the_missing_class():
    label_table = make_sized_label_table(common=20, rare=2)
    with pytest.raises(DataError, match=r"split has no subject of class 'rare': 2 usable in all, and it takes 3"):
        require_classes(make_split_table(label_table, SplitConfig()), label_table, ["common", "rare"])


def test_assign_listed_partitions_holds_out_the_listed_subjects():
    label_table = make_sized_label_table(x=4)
    split = SplitConfig(method="listed", subjects={"validation": ["x1"], "test": ["x3", "excluded"]})
    matches = {"x1": {"x1"}, "x3": {"x3"}}
    partitions = assign_listed_partitions(label_table, split, {}, matches | {"excluded": {"excluded"}})
    assert build_split_table(label_table, split, partitions)["split"].to_list() == [
        "train",
        "validation",
        "train",
        "test",
    ]
    with pytest.raises(DataError, match="no subject excluded"):
        assign_listed_partitions(label_table, split, {}, matches)
    with pytest.raises(ConfigError, match="under both"):
        SplitConfig.parse({"method": "listed", "subjects": {"validation": ["x1"], "test": ["x1"]}}, "split")
