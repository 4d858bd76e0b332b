"""Random sequences of edits, branches, clones and deletions never move a held-out person into training."""

import shutil
import tempfile
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.splits.studies import Study, find_leaks

SPELLINGS = ("pt{:03}", "PT{}", "sub-pt_{:02}")
PERMANENT_PEOPLE = range(10)
"""These are never removed, so that every split keeps both classes."""


class WorkspaceMachine(RuleBasedStateMachine):
    """Each step changes the workspace and splits it. No step may be refused."""

    def __init__(self, directory):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp(dir=directory))
        self.study = Study.create(self.directory / "origin")
        self.study.add_people(PERMANENT_PEOPLE)
        self.study.add_remote(self.directory / "remote")
        self.expected_splits = {}  # By method: the split that each (fold, person) had first.
        self.commits = []
        self.step_count = 0
        self.check_split()
        self.commit_state()

    def check_split(self):
        self.step_count += 1
        actual_splits = self.study.run_split()
        expected_splits = self.expected_splits.setdefault(self.study.split_config.get("method"), {})
        assert find_leaks(expected_splits, actual_splits) == []
        assert {person for _, person in actual_splits} == self.study.subject_ids.keys()
        assert all(expected_splits.setdefault(key, name) == name for key, name in actual_splits.items())

    def commit_state(self):
        self.study.lock_split()
        self.study.commit_files()
        self.commits.append((self.study.run_git("rev-parse", "HEAD").strip(), deepcopy(self.study)))

    @rule(people=st.sets(st.integers(10, 39), min_size=3, max_size=8))
    def add_people(self, people):
        self.study.add_people(people - self.study.subject_ids.keys())
        self.check_split()

    @rule(modulus=st.integers(1, 3))
    def remove_people(self, modulus):
        for person in list(self.study.subject_ids):
            if person not in PERMANENT_PEOPLE and person % modulus == 0:
                del self.study.subject_ids[person]
        self.check_split()

    @rule(spelling=st.sampled_from(SPELLINGS))
    def respell_ids(self, spelling):
        self.study.subject_ids = {person: spelling.format(person) for person in self.study.subject_ids}
        self.check_split()

    @rule()
    def replace_ids(self):
        self.study.subject_ids = {person: f"id{self.step_count}-{99 - person}" for person in self.study.subject_ids}
        self.check_split()

    @rule(name=st.sampled_from(["mine", "clinic", "study-2"]))
    def rename_dataset(self, name):
        self.study.dataset = name
        self.check_split()

    @rule()
    def switch_method(self):
        self.study.split_config = {} if self.study.split_config else {"method": "kfold", "folds": 3}
        self.check_split()

    @rule(everything=st.booleans())
    def delete_outputs(self, everything):
        if everything:
            self.study.run_git("clean", "-xfd", "--exclude=/medts")
        else:
            shutil.rmtree(self.study.paths.splits.parent)
        self.check_split()

    @rule(index=st.integers(0, 9), reset=st.booleans(), people=st.sets(st.integers(10, 39), min_size=3, max_size=8))
    def rewind_and_add_people(self, index, reset, people):
        self.commit_state()
        commit, earlier_study = self.commits[index % len(self.commits)]
        self.study.run_git("tag", f"step{self.step_count}")  # So that a clone has every commit.
        command = ["reset", "--hard"] if reset else ["switch", "--create", f"branch{self.step_count}"]
        self.study.run_git(*command, commit)
        shutil.rmtree(self.study.root / "data")
        root, self.study = self.study.root, deepcopy(earlier_study)
        self.study.root = root
        self.add_people(people)

    @rule(other_machine=st.booleans())
    def continue_in_clone(self, other_machine):
        self.commit_state()
        if other_machine:
            self.study.push_release_history()
        self.study = self.study.clone(self.directory / f"clone{self.step_count}", other_machine=other_machine)
        self.check_split()


@pytest.mark.slow
def test_split_never_trains_a_held_out_person_in_random_workflows(tmp_path):
    test_settings = settings(
        max_examples=8, stateful_step_count=14, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(lambda: WorkspaceMachine(tmp_path), settings=test_settings)
