"""A subject who was held out under a split configuration never trains under it later."""

import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from medts.datasets.summaries import Cohort
from medts.errors import DataError
from medts.schemas import LABELS
from medts.stages.outputs import claim_outputs
from tests.splits.studies import Study, find_leaks


def get_people(splits, split_name):
    return sorted(person for (_, person), name in splits.items() if name == split_name)


def test_grown_study_differs_from_a_single_split(grown_study, tmp_path):
    """Without this difference, the tests of `grown_study` would pass with no history."""
    fresh_study = replace(grown_study, root=Study.create(tmp_path / "fresh").root)
    assert find_leaks(grown_study.read_splits(), fresh_study.run_split())


@pytest.mark.parametrize("deletion", ["outputs", "data", "git clean"])
def test_split_is_unchanged_after_deleting_outputs(grown_study, deletion):
    expected_splits = grown_study.read_splits()
    if deletion == "outputs":
        grown_study.paths.splits.unlink()
        grown_study.paths.places.unlink()
    elif deletion == "data":
        shutil.rmtree(grown_study.root / "data")
        shutil.rmtree(grown_study.root / "plan")
        shutil.rmtree(grown_study.root / ".scratch")
    else:
        grown_study.commit_files()
        grown_study.run_git("clean", "-xfd")
    assert grown_study.run_split() == expected_splits


def test_split_writes_the_same_bytes_when_nothing_changed(grown_study):
    paths = grown_study.paths
    expected_contents = [path.read_bytes() for path in (paths.split_history, paths.places, paths.splits)]
    grown_study.run_split()
    assert [path.read_bytes() for path in (paths.split_history, paths.places, paths.splits)] == expected_contents


@pytest.mark.parametrize("change", ["nothing", "ids", "signals"])
def test_split_is_unchanged_after_renaming_the_dataset(grown_study, change):
    expected_splits = grown_study.read_splits()
    grown_study.dataset = "renamed"
    if change == "ids":
        grown_study.subject_ids = {person: f"case{90 - person}" for person in range(20)}
    elif change == "signals":
        grown_study.visits = dict.fromkeys(range(20), 1)
    assert grown_study.run_split() == expected_splits


def test_split_is_unchanged_after_another_method(grown_study):
    expected_splits = grown_study.read_splits()
    grown_study.split_config = {"method": "kfold"}
    grown_study.run_split()
    grown_study.split_config = {}
    assert grown_study.run_split() == expected_splits


def test_split_is_unchanged_by_a_key_that_the_method_ignores(grown_study):
    expected_splits = grown_study.read_splits()
    grown_study.split_config = {"folds": 4}
    assert grown_study.run_split() == expected_splits


@pytest.mark.parametrize("replace_recordings", [False, True])
@pytest.mark.parametrize(("old_format", "new_format"), [("{:03}", "{}"), ("pt{}", "PT{}"), ("100{}", "100{}.0")])
def test_split_is_unchanged_after_respelling_ids(study, old_format, new_format, replace_recordings):
    study.subject_ids = {person: old_format.format(person) for person in range(20)}
    expected_splits = study.run_split()
    study.subject_ids = {person: new_format.format(person) for person in range(20)}
    study.visits = dict.fromkeys(range(20), int(replace_recordings))
    assert study.run_split() == expected_splits


def test_split_recognises_subjects_by_signal_after_new_ids(grown_study):
    expected_splits = grown_study.read_splits()
    grown_study.subject_ids = {person: f"case{90 - person}" for person in range(20)}
    assert grown_study.run_split() == expected_splits


def test_split_recognises_subjects_by_file_name_after_new_ids_and_channels(grown_study):
    expected_splits = grown_study.read_splits()
    grown_study.subject_ids = {person: f"case{90 - person}" for person in range(20)}
    grown_study.preprocessing = {"channels": list(Cohort.load(grown_study.paths.cohort).channels[:1])}
    assert grown_study.run_split() == expected_splits


def test_split_is_unchanged_after_new_recordings_and_ids_under_another_seed(grown_study):
    expected_splits = grown_study.read_splits()
    grown_study.split_config, grown_study.visits = {"seed": 1}, dict.fromkeys(range(20), 1)
    grown_study.run_split()
    grown_study.split_config, grown_study.subject_ids = {}, {person: f"case{90 - person}" for person in range(20)}
    assert grown_study.run_split() == expected_splits


def test_split_keeps_ids_apart_that_one_sheet_distinguishes(study):
    study.subject_ids = {person: "0" * person + "7" for person in range(10)}
    expected_splits = study.run_split()
    assert study.run_split() == expected_splits
    assert len(get_people(expected_splits, "train")) == 6


def test_split_holds_out_only_the_affected_subjects_after_a_shifted_sheet(grown_study):
    expected_splits, correct_ids = grown_study.read_splits(), grown_study.subject_ids
    grown_study.subject_ids = {person: correct_ids[(person + 2) % 20] for person in range(20)}
    assert not find_leaks(expected_splits, grown_study.run_split())
    grown_study.subject_ids = correct_ids
    corrected_splits = grown_study.run_split()
    assert not find_leaks(expected_splits, corrected_splits)
    assert grown_study.run_split() == corrected_splits


def test_split_of_a_copied_dataset_follows_the_original(grown_study):
    grown_study.other_datasets = {"filtered": {"preprocessing": {"highpass_hz": 1}}}
    assert grown_study.run_split() == grown_study.read_splits("filtered")


def test_split_of_new_overlapping_datasets_ignores_their_order(study, tmp_path):
    study.add_people(range(10, 20))
    subset_config = {"exclude": [f"pt{person:03}" for person in range(7)]}
    single_study = replace(study, root=Study.create(tmp_path / "single").root, split_config=subset_config)
    study.other_datasets = {"subset": {"split": subset_config}}
    full_splits, expected_splits = study.run_split(), single_study.run_split()
    assert find_leaks(full_splits, expected_splits)
    assert study.read_splits("subset") == expected_splits


def test_split_recognises_subjects_from_a_removed_dataset(grown_study):
    expected_splits = grown_study.read_splits()
    grown_study.dataset, grown_study.subject_ids = "other_site", {}
    grown_study.add_people(range(30, 40))
    grown_study.run_split()
    grown_study.add_people(range(20))
    assert expected_splits.items() <= grown_study.run_split().items()


@pytest.mark.slow
def test_concurrent_split_stages_record_every_dataset(study):
    study.other_datasets = {f"seed{seed}": {"split": {"seed": seed}} for seed in (1, 2, 3)}
    names = [study.dataset, *study.other_datasets]
    study.run_stages("download", "validate")
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: study.run_stage("split", name), names))
    expected_splits = {name: study.read_splits(name) for name in names}
    shutil.rmtree(study.root / "data")
    study.add_people(range(10, 20))
    study.run_split()
    for name in names:
        assert expected_splits[name].items() <= study.read_splits(name).items()


def test_listed_split_follows_its_subjects_through_new_ids_and_absence(study):
    study.split_config = {
        "method": "listed",
        "subjects": {"validation": ["pt000", "pt001"], "test": ["pt002", "pt003", "pt004"]},
    }
    expected_splits = study.run_split()
    study.subject_ids |= {0: "PT-0", 2: "case9"}
    del study.subject_ids[4]
    assert study.run_split().items() < expected_splits.items()
    study.subject_ids[4] = "returned"
    assert study.run_split() == expected_splits
    study.split_config["subjects"]["test"].append("pt099")
    with pytest.raises(DataError, match=r"split\.subjects\.test: the dataset has no subject pt099"):
        study.run_split()


@pytest.mark.slow
def test_benchmark_split_rejects_a_cohort_that_shifts_its_cuts(study):
    def run_benchmark_split(seed=0):
        study.run_stages("download", "validate")
        Cohort.load(study.paths.cohort).model_copy(update={"benchmark_cuts": (0.6, 0.8)}).save(study.paths.cohort)
        LABELS.write(LABELS.read(study.paths.labels).sort("subject"), study.paths.labels)
        study.paths.split_plan.write_text(json.dumps({"method": "benchmark", "seed": seed}))
        study.run_stage("split", study.dataset)
        return get_people(study.read_splits(), "test")

    assert run_benchmark_split() == run_benchmark_split() == [8, 9]
    study.add_people(range(10, 20))
    with pytest.raises(DataError, match="would train on 4 subjects that it held out"):
        run_benchmark_split()
    assert run_benchmark_split(seed=1) == [16, 17, 18, 19]


def make_old_places(id_format="pt{:03}"):
    """Return a `places.json` of 0.2.0, in which people 0, 1 and 77 are test subjects."""
    partitions = {0: 2, 1: 2, 2: 1, 3: 1, **dict.fromkeys(range(4, 10), 0), 77: 2}
    split_keys = {"method": "stratified", "validation": 0.2, "test": 0.2, "folds": 5, "seed": 0}
    parts = {id_format.format(person): partition for person, partition in partitions.items()}
    return json.dumps({"split": split_keys | {"subjects": {}, "exclude": []}, "parts": parts})


def write_old_places(study, content):
    claim_outputs(study.project.paths, "split", study.dataset)
    study.paths.places.parent.mkdir()
    study.paths.places.write_text(content)


def test_split_recognises_subjects_that_0_2_0_named_after_their_files(study):
    write_old_places(study, make_old_places("{}"))
    assert get_people(study.run_split(), "test") == [0, 1]


@pytest.mark.slow
def test_split_requires_the_places_file_that_0_2_0_locked(study):
    content = make_old_places().encode()
    md5 = hashlib.md5(content).hexdigest()
    output = f"    - path: data/mine/places.json\n      hash: md5\n      md5: {md5}\n"
    (study.root / "dvc.lock").write_text(
        f"schema: '2.0'\nstages:\n  split-own@mine:\n    cmd: split\n    outs:\n{output}"
    )
    with pytest.raises(DataError, match=f"mine/{md5}"):
        study.run_split()
    cache_path = study.root / ".dvc/cache/files/md5" / md5[:2] / md5[2:]
    cache_path.parent.mkdir(parents=True)
    cache_path.write_bytes(content)
    assert get_people(study.run_split(), "test") == [0, 1]


@pytest.mark.parametrize("change", ["nothing", "spelling", "dataset"])
def test_split_carries_over_the_places_file_of_0_2_0(study, change):
    parts = json.loads(make_old_places())["parts"]
    write_old_places(study, make_old_places())
    if change == "spelling":
        study.subject_ids = {person: f"PT{person}" for person in range(10)}
    elif change == "dataset":
        study.dataset = "renamed"
    assert get_people(study.run_split(), "test") == [0, 1]
    assert parts.items() <= json.loads(study.paths.places.read_text())["parts"].items()
    shutil.rmtree(study.root / "data")
    study.add_people([77])
    assert get_people(study.run_split(), "test") == [0, 1, 77]


def test_signal_fingerprint_keeps_its_stored_value(study):
    study.run_split()
    assert json.loads(study.paths.split_history.read_text())["subject_signals"]["pt000"] == [
        "bdda42bd7ad3a7118b5eec45274c317b"
    ]
