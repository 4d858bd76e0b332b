"""The split history across branches, experiments, clones and DVC remotes."""

import shutil
from contextlib import chdir
from dataclasses import replace

import pytest

from medts.cli.release import release
from medts.errors import DataError
from medts.registry.history_store import require_current_split
from tests.splits.studies import Study, find_leaks
from tests.workspaces import DATASET_STAGES, EXPERIMENT_STAGES

pytestmark = pytest.mark.slow


def commit_split(study):
    splits = study.run_split()
    study.lock_split()
    study.commit_files()
    return splits


@pytest.mark.parametrize("rewind", ["reset", "branch"])
def test_split_keeps_subjects_held_out_after_dvc_rewinds_its_outputs(study, rewind):
    commit_split(study)
    study.run_git("branch", "before-growth")
    study.add_people(range(10, 20))
    expected_splits = commit_split(study)
    study.run_git(*(["reset", "--hard", "HEAD~"] if rewind == "reset" else ["switch", "before-growth"]))
    study.run_dvc("checkout", ["split-own@mine"], force=True)
    study.run_dvc("gc", workspace=True, force=True)
    assert "pt019" not in study.paths.places.read_text()
    study.add_people(range(20, 34))
    assert expected_splits.items() <= study.run_split().items()


def test_split_in_a_temporary_experiment_uses_the_history_of_its_parent(grown_study, monkeypatch):
    expected_splits = grown_study.read_splits()
    experiment_root = Study.create(grown_study.root / ".dvc/tmp/exps/standalone/tmp1").root
    experiment = replace(grown_study, root=experiment_root)
    monkeypatch.setenv("DVC_ROOT", str(grown_study.root))
    experiment.add_people(range(20, 26))
    experiment_splits = experiment.run_split()
    assert expected_splits.items() <= experiment_splits.items()
    shutil.rmtree(experiment_root)
    grown_study.add_people(range(20, 40))
    assert experiment_splits.items() <= grown_study.run_split().items()


def test_split_in_a_clone_reads_an_origin_on_the_same_machine(grown_study, tmp_path):
    expected_splits = commit_split(grown_study)
    assert grown_study.clone(tmp_path / "clone").run_split() == expected_splits


def test_split_in_a_clone_fetches_the_history_after_dvc_push(grown_study, tmp_path):
    grown_study.add_remote(tmp_path / "remote")
    expected_splits = commit_split(grown_study)
    clone = grown_study.clone(tmp_path / "clone", other_machine=True)
    with pytest.raises(DataError, match="the split history is incomplete"):
        clone.run_split()
    grown_study.run_dvc("push", ["split-own@mine"])
    assert clone.run_split() == expected_splits


def test_split_in_a_clone_is_unchanged_after_only_a_release(grown_study, tmp_path):
    grown_study.add_remote(tmp_path / "remote")
    grown_study.experiments = {"small": {"dataset": "mine", "model": "compact_classifier", "training": {"epochs": 1}}}
    grown_study.run_stages(*DATASET_STAGES, *EXPERIMENT_STAGES)
    grown_study.run_dvc("commit", "publish@small", with_deps=True, force=True)
    with chdir(grown_study.root):
        release(["small"])
    assert grown_study.clone(tmp_path / "clone", other_machine=True).run_split() == grown_study.read_splits()


def test_push_history_includes_a_discarded_experiment_and_survives_dvc_gc(study, tmp_path):
    study.add_remote(tmp_path / "remote")
    commit_split(study)
    study.add_people(range(10, 20))
    expected_splits = study.run_split()
    study.run_dvc("checkout", ["split-own@mine"], force=True)
    study.push_release_history()
    study.run_dvc("gc", workspace=True, cloud=True, force=True)

    clone = study.clone(tmp_path / "clone", other_machine=True)
    clone.add_people(range(20, 34))
    assert expected_splits.items() <= clone.run_split().items()
    remote_files = [path for path in (tmp_path / "remote").rglob("*") if path.is_file()]
    assert remote_files
    assert not any(b"pt00" in path.read_bytes() for path in remote_files)
    assert "pt00" not in study.run_git("log", "--all", "--patch")


def test_split_rejects_an_unreachable_history_until_it_is_declared_lost(grown_study, tmp_path):
    commit_split(grown_study)
    clone = grown_study.clone(tmp_path / "clone", other_machine=True)
    for clone.dataset in ("renamed", "mine"):
        with pytest.raises(
            DataError, match=r"(?s)split history is incomplete.*lost-split-history\.txt:\nmine/"
        ) as error:
            clone.run_split()
        assert not clone.paths.splits.exists()
    (clone.root / "lost-split-history.txt").write_text(str(error.value).splitlines()[-1])
    assert len(clone.run_split()) == 20


def test_split_recomputes_an_unreachable_history_of_a_single_split(study, tmp_path):
    expected_splits = commit_split(study)
    assert study.clone(tmp_path / "clone", other_machine=True).run_split() == expected_splits


def test_split_rejects_a_corrupt_history_that_has_no_other_copy(grown_study):
    stored_files = list((grown_study.root / ".git/medts/split-history/mine").iterdir())
    expected_splits = grown_study.read_splits()
    for path in stored_files:
        path.write_bytes(path.read_bytes()[:-20])
    assert grown_study.run_split() == expected_splits  # Restored from split-history.json.
    for path in stored_files:
        path.write_bytes(b"")
    shutil.rmtree(grown_study.root / "data")
    with pytest.raises(DataError, match="the split history is incomplete"):
        grown_study.run_split()


@pytest.mark.parametrize("split_config", [{}, {"method": "kfold"}])
def test_split_merges_diverged_clones_and_rejects_the_stale_split(study, tmp_path, split_config):
    study.split_config = split_config
    study.add_remote(tmp_path / "remote")
    commit_split(study)
    study.push_release_history()
    clone = study.clone(tmp_path / "clone", other_machine=True)
    clone.add_people(range(14, 30))
    clone_splits = commit_split(clone)
    clone.push_release_history()
    study.add_people(range(10, 26))
    origin_splits = commit_split(study)
    assert find_leaks(clone_splits, origin_splits)
    require_current_split(study.project.paths, "mine")

    study.run_git("fetch", clone.root, "main:colleague")
    study.experiments = {"small": {"dataset": "mine", "model": "compact_classifier"}}
    with chdir(study.root), pytest.raises(DataError, match=r"splits\.parquet: trains on \d+ subjects that another"):
        study.run_stages("train")
    merged_splits = study.run_split()
    assert find_leaks(clone_splits, merged_splits) == find_leaks(origin_splits, merged_splits) == []
    require_current_split(study.project.paths, "mine")
