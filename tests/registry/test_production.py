"""A version that was trained on excluded data does not stay prod."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from medts.cli.release import release
from tests.own.files import write_edf
from tests.registry.damage import get_archived_path
from tests.registry.study import TEST_SUBJECTS, TRAINING_SUBJECT, retrain, run_git, run_pipeline

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def released_study(trained_study, tmp_path_factory):
    """A workspace in which v1.0.0 and then v1.0.1 became prod."""
    project = trained_study.copy(tmp_path_factory.mktemp("released") / "workspace")
    with chdir(project.root):
        release()
        params = project.read_params()
        params["experiments"]["small"]["training"]["patience"] = 99
        project.write_params(params)
        run_pipeline(project)
        release()
    return project


@pytest.fixture
def study(released_study, tmp_path, monkeypatch):
    project = released_study.copy(tmp_path / "study")
    monkeypatch.chdir(project.root)
    return project


def exclude_and_train(project, entry, dataset="clinic", experiment="small"):
    """Add `entry` to `split.exclude`, rename the dataset and the experiment, and run the pipeline."""
    params = project.read_params()
    dataset_params, experiment_params = params["own_datasets"]["clinic"], params["experiments"]["small"]
    dataset_params["split"]["exclude"] = [entry]
    params["own_datasets"] = {dataset: dataset_params}
    params["experiments"] = {experiment: experiment_params | {"dataset": dataset}}
    project.write_params(params)
    run_pipeline(project)


def list_production_refs(medts):
    return [entry["ref"] for entry in medts("models", "--json").json if "prod" in entry["stages"]]


def edit_sheet(old_text, new_text):
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace(old_text, new_text))


def test_release_withdraws_prod_from_every_version_trained_on_excluded_subject(study, medts):
    edit_sheet(TRAINING_SUBJECT, "PATIENT-5")
    exclude_and_train(study, "PATIENT-5")
    output = medts("release").out
    for version in ("v1.0.0", "v1.0.1"):
        assert f"small@{version}  withdrawn from prod: trained on PATIENT-5" in output
    assert "small@v1.1.0  released; prod: no earlier version is prod any more" in output
    assert list_production_refs(medts) == ["small@v1.1.0"]
    assert "PATIENT" not in "".join(run_git(study, "tag", "-n9"))
    assert "withdrawn" not in medts("release").out


def test_release_withdraws_prod_after_subject_dataset_and_experiment_are_renamed(study, medts):
    edit_sheet(TRAINING_SUBJECT, "volunteer")
    exclude_and_train(study, "volunteer", dataset="hospital", experiment="other")
    assert "small@v1.0.1  withdrawn from prod: trained on volunteer" in medts("release").out
    assert list_production_refs(medts) == ["other@v1.0.0"]


def test_release_withdraws_prod_when_copy_of_training_recording_is_excluded(study, medts):
    shutil.copy("recordings/visit4a.edf", "recordings/copy.edf")
    edit_sheet("label\n", "label\ncopy.edf,volunteer,low\n")
    exclude_and_train(study, "copy.edf")
    assert "small@v1.0.1  withdrawn from prod" in medts("release").out


def test_release_keeps_prod_when_excluded_data_were_not_trained_on(study, medts):
    write_edf(Path("recordings/later.edf"))
    edit_sheet("label\n", f"label\nlater.edf,{TRAINING_SUBJECT},low\n")
    params = study.read_params()
    params["own_datasets"]["clinic"]["split"]["exclude"] = ["later.edf", "visit2a.edf"]
    assert TEST_SUBJECTS[0] in Path("labels.csv").read_text().partition("visit2a.edf,")[2].splitlines()[0]
    study.write_params(params)
    retrain(study, seed=0)
    result = medts("release")
    assert (result.code, "withdrawn" in result.out) == (0, False)


def test_release_fails_when_training_subjects_of_prod_are_unknown(study, medts):
    get_archived_path("small#prod", "runs/small/subject-index.json").unlink()
    exclude_and_train(study, TRAINING_SUBJECT)
    result = medts("release")
    assert (result.code, "cannot tell whether small@v1.0.1" in result.err) == (1, True)
