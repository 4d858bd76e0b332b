"""An excluded subject is in no split, under any spelling or as a copy of its file."""

import json
import shutil
from contextlib import chdir

import pytest

from medts.cli.inspect import inspect
from medts.datasets.summaries import Cohort, Identities
from medts.errors import ConfigError, DataError
from medts.schemas import FINDINGS


def run_with_exclusions(study, *entries):
    """Return the people who are in the split under `split.exclude: entries`."""
    study.split_config = {"exclude": list(entries)}
    return {person for _, person in study.run_split()}


def test_validate_rejects_entries_that_never_matched(study):
    study.run_split()
    with pytest.raises(ConfigError, match=r"split\.exclude: no subject or recording .* 'P71', 'gone\.npy'"):
        run_with_exclusions(study, "pt001", "P71", "gone.npy")


@pytest.mark.parametrize(
    ("subject_id", "entry"), [("10029", "10029.0"), ("007", "7"), ("P17", "p-17"), ("P17", "3.NPY")]
)
def test_validate_excludes_a_subject_under_another_spelling(study, subject_id, entry):
    study.subject_ids[3] = subject_id
    assert run_with_exclusions(study, entry) == set(range(10)) - {3}


def test_validate_excludes_the_subject_who_has_a_copy_of_an_excluded_subjects_file(study):
    study.copies = {"pt004": 3}
    assert run_with_exclusions(study, "pt003") == set(range(10)) - {3, 4}
    details = dict(FINDINGS.read(study.paths.findings).filter(action="excluded").select("record", "detail").rows())
    assert details == {
        "3.npy": "listed in split.exclude",
        "3.copy.npy": "has the signal of a recording in split.exclude",
        "4.npy": "its subject has, or had, a recording of an excluded subject",
    }
    del study.subject_ids[3]
    assert run_with_exclusions(study, "pt003") == set(range(10)) - {3, 4}
    study.copies = {}
    assert run_with_exclusions(study, "pt003") == set(range(10)) - {3}


def test_validate_excludes_only_the_copies_of_an_excluded_recording(study):
    study.copies = {"pt004": 3}
    assert run_with_exclusions(study, "3.npy") == set(range(10)) - {3}


@pytest.mark.parametrize("entry", ["pt003", "3.npy"])
def test_validate_accepts_an_entry_whose_files_were_deleted(study, entry):
    run_with_exclusions(study, entry)
    del study.subject_ids[3]
    shutil.rmtree(study.root / "data")
    study.dataset = "renamed"
    assert run_with_exclusions(study, entry) == set(range(10)) - {3}


def test_validate_accepts_an_entry_that_is_added_as_its_files_are_deleted(study):
    study.add_people(range(10, 16))
    study.run_split()
    del study.subject_ids[3]
    assert run_with_exclusions(study, "pt003") == set(range(16)) - {3}
    assert Identities.load(study.paths.identities).excluded_subjects == ("pt003",)


@pytest.mark.parametrize("entry", ["pt003", "case9"])
def test_validate_excludes_a_subject_whose_id_changed(study, entry):
    study.add_people(range(10, 16))
    study.run_split()
    study.subject_ids[3] = "case9"
    assert run_with_exclusions(study, entry) == set(range(16)) - {3}
    assert Identities.load(study.paths.identities).excluded_subjects == ("case9", "pt003")


def test_validate_excludes_a_subject_whose_id_changed_after_a_change_of_channels(study):
    run_with_exclusions(study, "pt003")
    study.subject_ids[3] = "case9"
    run_with_exclusions(study, "pt003")
    study.preprocessing = {"channels": list(Cohort.load(study.paths.cohort).channels[:1])}
    assert run_with_exclusions(study, "pt003") == set(range(10)) - {3}


def test_inspect_accepts_an_entry_whose_files_were_deleted(study, capsys):
    run_with_exclusions(study, "pt003")
    del study.subject_ids[3]
    study.write_inputs()
    with chdir(study.root):
        inspect(dataset="mine", as_json=True)
    assert json.loads(capsys.readouterr().out)["used"] == 9


def test_validate_rejects_a_sheet_that_states_no_subjects(study):
    study.run_stages("download")
    (study.root / "labels.csv").write_text("file,label\n" + "".join(f"{n}.npy,{n % 2}\n" for n in range(10)))
    with chdir(study.root), pytest.raises(DataError, match=r"10 × subject, .* set subject_pattern \('\.\+'"):
        study.run_stage("validate", "mine")
