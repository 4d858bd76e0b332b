"""The stages, run in this process."""

import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import medts
from medts import params, scaffold
from medts.errors import ConfigError
from medts.schemas import PREDICTIONS, SPLITS, SPLITS_IN_ORDER, WINDOWS
from medts.stages import report
from medts.stages.selection import select_training_windows
from medts.training.experiment import ExperimentPlan
from tests.public.layouts import write_semisegecg
from tests.workspaces import DATASET_STAGES, EXPERIMENT_STAGES, Project, make_tiny_params


def counts(data):
    """Subjects, then windows, in each split."""
    splits = SPLITS.read(data.splits)
    subjects = [splits.filter(split=split).height for split in SPLITS_IN_ORDER]
    return subjects, [WINDOWS.read(data.window_files(split, 0).index).height for split in SPLITS_IN_ORDER]


@pytest.mark.slow
def test_demo_scores_above_chance_on_test_subjects(workspace):
    project = workspace("demo")
    project.run_stages(*DATASET_STAGES, *EXPERIMENT_STAGES)
    assert medts.load(project.root / "models" / "eeg_medts_ttt").manifest.scores["test"]["accuracy"] > 0.7
    assert medts.load(project.root / "models" / "ecg_r_u_net").manifest.scores["test"]["miou_per_sample"] > 0.8


@pytest.mark.slow
def test_the_ludb_preset_builds_the_benchmarks_samples(workspace, real_data):
    project = workspace("ludb", mirror=real_data)
    project.run_stages(*DATASET_STAGES)
    data = project.paths.dataset("ludb")
    assert counts(data) == ([120, 40, 40], [1427, 468, 474])
    labelled, pool = select_training_windows(data, 0, ExperimentPlan.load(project.paths.experiment("r_u_net").plan))
    assert (len(labelled), len(pool)) == (84, 1427)
    row = (
        WINDOWS.read(data.window_files("train", 0).index)
        .with_row_index()
        .filter(record="101", channel="i")["index"]
        .item()
    )
    np.testing.assert_allclose(np.bincount(labelled.targets[row]), np.array([3545, 0, 549, 906]) / 2, atol=3)
    assert np.ptp(labelled.signals[row, 0, :100]) < 0.05  # held flat before the first mark


@pytest.mark.slow
def test_the_ptbxl_preset_builds_the_benchmarks_windows(workspace, real_data):
    project = workspace("ptbxl", mirror=real_data)
    project.run_stages(*DATASET_STAGES)
    data = project.paths.dataset("ptbxl")
    assert counts(data) == ([265, 89, 90], [2700, 940, 950])
    assert json.loads(data.validation.read_text())["partial"] == "488 of 21,799 records"


@pytest.fixture(scope="module")
def ecg(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ecg"))
    source = {"name": "simulated_ecg", "subjects": 12, "seconds": 4}
    project.write_params({"datasets": {"ecg": {"source": source}}, "own_datasets": {}, "experiments": {}})
    project.run_stages("download", "validate", "convert")
    return project


@settings(max_examples=15)
@given(
    split=st.fixed_dictionaries(
        {"method": st.sampled_from(["stratified", "kfold"]), "seed": st.integers(0, 99), "folds": st.integers(3, 5)}
    ),
    share=st.floats(0.01, 1),
    pool=st.sampled_from(["training", "unannotated"]),
)
@pytest.mark.slow
def test_no_held_out_subject_or_signal_reaches_training_or_the_unlabelled_pool(ecg, split, share, pool):
    given = ecg.read_params()
    given["datasets"]["ecg"]["split"] = split
    ecg.write_params(given)
    ecg.run_stages("split", "windows")
    data, plan = ecg.paths.dataset("ecg"), ExperimentPlan(dataset="ecg", model="r_u_net", labelled=share, pool=pool)
    for fold in SPLITS.read(data.splits)["fold"].unique():
        files = [data.window_files(name, fold) for name in SPLITS_IN_ORDER]
        subjects = [set(WINDOWS.read(one.index)["subject"]) for one in files]
        assert sum(map(len, subjects)) == len(set.union(*subjects)) == 12
        held_out = {window.tobytes() for one in files[1:] for window in np.load(one.signals)}
        labelled, unlabelled = select_training_windows(data, fold, plan)
        assert len(labelled)
        assert unlabelled.targets is None
        for windows in (labelled, unlabelled):
            assert isinstance(windows.signals, np.memmap)
            assert held_out.isdisjoint(window.tobytes() for window in windows.signals[windows.rows])


@pytest.mark.slow
def test_kfold_predicts_every_subject_once_and_the_bundle_predicts_the_same(workspace):
    given = make_tiny_params()
    given["datasets"]["eeg"]["split"] = {"method": "kfold", "folds": 3}
    project = workspace(params=given)
    project.run_stages(*DATASET_STAGES, *EXPERIMENT_STAGES)
    paths = project.paths.experiment("small")
    tested = PREDICTIONS.read(paths.predictions).filter(split="test")
    assert tested.group_by("subject").agg(pl.col("fold").n_unique())["fold"].to_list() == [1] * 14

    model = medts.load(paths.bundle)
    fold = max(json.loads(paths.summary.read_text())["runs"], key=lambda run: run["validation_score"])["fold"]
    odds = np.exp(np.array(tested.filter(fold=fold)["logits"].to_list()) / model.manifest.temperature)
    windows = np.load(project.paths.dataset("eeg").window_files("test", fold).signals)
    np.testing.assert_allclose(model.predict_windows(windows), odds / odds.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.slow
def test_split_preserves_assignment_when_cohort_grows(workspace):
    given = make_tiny_params()
    project, tables = workspace(params=given), []
    for subjects in (15, 26):
        given["datasets"]["eeg"]["source"]["subjects"] = subjects
        project.write_params(given)
        project.run_stages("download", "validate", "split")
        tables.append(set(SPLITS.read(project.paths.dataset("eeg").splits).select("subject", "split").iter_rows()))
    assert tables[0] < tables[1]


@pytest.mark.slow
@pytest.mark.parametrize("stage", [*DATASET_STAGES, "evaluate", "publish", "report"])
def test_only_training_and_prediction_import_torch(stage):
    code = f"import sys, medts.stages.{stage}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_create_workspace_rejects_existing_files_and_relinks_clone(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    with pytest.raises(ConfigError, match=r"already contains params\.yaml"):
        scaffold.create_workspace(tmp_path, "demo")
    with pytest.raises(ConfigError, match="did you mean 'ludb'"):
        scaffold.create_workspace(tmp_path / "new", "LUDB")
    with pytest.raises(ConfigError, match="found none to upgrade"):
        scaffold.upgrade_workspace(tmp_path)
    scaffold.create_workspace(tmp_path / "new", "ludb", mirror=tmp_path)
    with pytest.raises(ConfigError, match="is a workspace already"):
        scaffold.create_workspace(tmp_path / "new", "demo")
    (tmp_path / "new" / "medts").unlink()
    scaffold.create_workspace(tmp_path / "new", "demo")
    assert (tmp_path / "new" / "medts" / "stages").is_dir()
    assert params.load_params(tmp_path / "new" / "params.yaml").mirror == scaffold.MIRROR_LINK


@pytest.mark.slow
def test_the_cross_domain_setting_runs_on_archives_in_the_benchmarks_layout(workspace, tmp_path):
    tree = write_semisegecg(tmp_path / "tree")
    (tmp_path / "mirror").mkdir()
    shutil.make_archive(tmp_path / "mirror" / "semisegecg", "zip", tree)
    project = workspace("r-u-net-paper", mirror=tmp_path / "mirror")
    given = project.read_params()
    brief = {"seeds": [0], "training": {"epochs": 1, "batch_size": 4}}
    given["datasets"] = {"merged": given["datasets"]["merged"]}
    given["experiments"] = {"cross_domain": given["experiments"]["cross_domain"] | brief}
    project.write_params(given)
    project.run_stages(*DATASET_STAGES, *EXPERIMENT_STAGES)
    report.run(project.paths)
    (run,) = json.loads(project.paths.experiment("cross_domain").summary.read_text())["runs"]
    assert (run["labelled_windows"], run["unlabelled_windows"], run["steps"]) == (40, 14, 3)
    assert 0 < project.metrics["cross_domain"]["miou_pooled"] < 1


def test_upgrade_workspace_rejects_checkout(tmp_path):
    scaffold.create_workspace(tmp_path, "demo")
    (tmp_path / "medts").unlink()
    (tmp_path / "medts").mkdir()
    with pytest.raises(ConfigError, match="found none to upgrade"):
        scaffold.upgrade_workspace(tmp_path)
