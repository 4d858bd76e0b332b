import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from medts.bundle import CARD, read_manifest
from medts.datasets.checks import Checks
from medts.datasets.summaries import Provenance
from medts.evaluation.scores import EvaluationFiles, Scores
from medts.hashing import compute_tree_sha256
from medts.layout import Workspace
from medts.registry.audit import audit_model
from medts.registry.card import escape_markdown, render_model_card
from medts.registry.promotion import compute_primary_metric
from medts.schemas import SPLITS, SUBJECTS, WINDOWS
from medts.stages import publish
from tests.own.files import write_edf
from tests.workspaces import DATASET_STAGES, EXPERIMENT_STAGES, Project, make_tiny_params


@pytest.fixture(scope="module")
def kfold_workspace(tmp_path_factory):
    """Delineators on three folds, each with half of the labels."""
    experiment = {
        "dataset": "ecg",
        "model": "compact_delineator",
        "labelled": "1/2",
        "training": {"epochs": 1, "steps_per_epoch": 1, "batch_size": 2},
    }
    params = make_tiny_params() | {
        "datasets": {
            "ecg": {"source": {"name": "simulated_ecg", "subjects": 12}, "split": {"method": "kfold", "folds": 3}}
        },
        "experiments": {"supervised": experiment, "teacher": experiment | {"method": "mean_teacher"}},
    }
    project = Project.create(tmp_path_factory.mktemp("folded"), params=params)
    project.run_stages(*DATASET_STAGES, *EXPERIMENT_STAGES)
    return project.paths


def read_roles(paths):
    return dict(SUBJECTS.read(paths.subjects)["subject", "role"].rows())


@pytest.mark.parametrize(
    ("name", "expected_unlabelled_role"), [("supervised", "excluded"), ("teacher", "unlabelled training")]
)
@pytest.mark.slow
def test_publish_assigns_roles_by_fold_labelled_fraction_and_method(kfold_workspace, name, expected_unlabelled_role):
    paths = kfold_workspace.experiment(name)
    fold = read_manifest(paths.bundle).training.run.fold
    expected = {
        row["subject"]: row["split"]
        if row["split"] != "train"
        else ("labelled training" if row["labelled_from"] <= 0.5 else expected_unlabelled_role)
        for row in SPLITS.read(kfold_workspace.dataset("ecg").splits).filter(fold=fold).to_dicts()
    }
    assert read_roles(paths) == expected
    assert set(expected.values()) == {"labelled training", expected_unlabelled_role, "validation", "test"}


@pytest.mark.slow
def test_publish_excludes_subjects_with_withheld_labels_from_unannotated_pool(kfold_workspace, tmp_path):
    workspace = Workspace(shutil.copytree(kfold_workspace.root, tmp_path / "copy", symlinks=True))
    paths = workspace.experiment("teacher")
    withheld, unannotated = (subject for subject, role in read_roles(paths).items() if role == "unlabelled training")
    index = workspace.dataset("ecg").window_files("train", read_manifest(paths.bundle).training.run.fold).index
    WINDOWS.write(
        WINDOWS.read(index).with_columns(pl.when(pl.col("subject") != unannotated).then("labelled_from")), index
    )
    paths.plan.write_text(paths.plan.read_text().replace('"pool": "training"', '"pool": "unannotated"'))
    publish.run(workspace, "teacher")
    assert (read_roles(paths)[withheld], read_roles(paths)[unannotated]) == ("excluded", "unlabelled training")


@pytest.mark.slow
def test_compute_primary_metric_reproduces_validation_score_from_subject_statistics(kfold_workspace, history):
    for paths in (kfold_workspace.experiment("teacher"), history.project.paths.experiment("small")):
        manifest, validation = read_manifest(paths.bundle), SUBJECTS.read(paths.subjects).filter(role="validation")
        actual_score = compute_primary_metric(validation["tally"].to_list(), manifest)
        assert actual_score == pytest.approx(manifest.training.run.validation_score, abs=1e-3)


@pytest.mark.slow
def test_publish_stores_validation_thresholds_with_resolved_min_rate(kfold_workspace):
    manifest = read_manifest(kfold_workspace.experiment("teacher").bundle)
    assert manifest.checks == Checks(min_rate_hz=0.4 * manifest.preprocessing.rate_hz)


@pytest.mark.slow
def test_publish_is_deterministic(kfold_workspace):
    expected_hashes = [compute_tree_sha256(kfold_workspace.root / directory) for directory in ("models", "runs")]
    publish.run(kfold_workspace, "teacher")
    assert [
        compute_tree_sha256(kfold_workspace.root / directory) for directory in ("models", "runs")
    ] == expected_hashes


@pytest.mark.slow
def test_publish_stage_depends_on_all_hashed_code(kfold_workspace):
    deps = YAML(typ="safe").load(kfold_workspace.root / "dvc.yaml")["stages"]["publish"]["do"]["deps"]
    assert read_manifest(kfold_workspace.experiment("teacher").bundle).training.code_sha256.keys() <= set(deps)


@pytest.mark.slow
def test_publish_writes_no_subject_id_or_private_path_to_bundle(workspace, monkeypatch):
    names = [f"person{number}" for number in range(6)]
    source = {"name": "folder", "task": "classification", "recordings": "private", "labels": "private.csv"}
    split = {"method": "listed", "subjects": {"validation": names[:2], "test": names[2:4]}}
    sections = {"datasets": {}, "own_datasets": {"eeg": {"source": source, "split": split}}}
    project = workspace(params=make_tiny_params() | sections)
    monkeypatch.chdir(project.root)
    for name in names:
        write_edf(Path("private", f"{name}.edf"))
    rows = [f"{name}.edf,{name},{'ab'[number % 2]}" for number, name in enumerate(names)]
    Path("private.csv").write_text("\n".join(["file,subject,label", *rows]))
    project.run_stages(*DATASET_STAGES, *EXPERIMENT_STAGES)
    assert not [file for file in Path("models/small").iterdir() if re.search(rb"person\d|private", file.read_bytes())]
    result = audit_model("models/small", "person2")
    assert (result.failed_checks, result.role.role) == ([], "test")
    assert [check.item for check in result.steps[0].checks] == ["data/eeg/raw/files.json", "own labels"]


@pytest.mark.slow
def test_render_model_card_labels_simulated_scores(kfold_workspace):
    paths = kfold_workspace.experiment("teacher")
    card, score = (paths.bundle / CARD).read_text(), read_manifest(paths.bundle).scores["test"]["miou_pooled"]
    assert all(phrase in card for phrase in ("not a medical device", "## Scores (simulated data)", "all 3 runs"))
    assert re.search(rf"\| miou_pooled \| [\d.]+ \| {score:.3f} \|", card)


@pytest.mark.parametrize("is_balanced", [True, False])
@pytest.mark.slow
def test_render_model_card_states_whether_loss_was_balanced(history, is_balanced):
    paths = history.project.paths.experiment("small")
    manifest = read_manifest(paths.bundle)
    assert manifest.training.get_training_option("balance_classes")
    manifest.training.parameters["training"]["balance_classes"] = is_balanced
    card = render_model_card(manifest, Scores.load(EvaluationFiles(paths.evaluation).scores))
    assert ("loss was balanced" in card) == is_balanced
    assert ("reflect how common each class was" in card) != is_balanced


@pytest.mark.parametrize("is_flattened", [True, False])
@pytest.mark.slow
def test_publish_marks_card_of_benchmark_protocol(kfold_workspace, tmp_path, is_flattened):
    workspace = Workspace(shutil.copytree(kfold_workspace.root, tmp_path / "copy", symlinks=True))
    data = workspace.dataset("ecg")
    provenance = Provenance.load(data.provenance)
    metadata = provenance.about.model_copy(update={"benchmark": "LUDB", "oddities": ("Edges are held flat.",)})
    provenance.model_copy(update={"about": metadata}).save(data.provenance)
    if is_flattened:
        data.shape.write_text(data.shape.read_text().replace('"ignore"', '"flatten"'))
    publish.run(workspace, "supervised")
    card = (workspace.experiment("supervised").bundle / CARD).read_text()
    for statement in ("protocol of the benchmark LUDB", "unfit for raw recordings", "- Edges are held flat."):
        assert (statement in card) == is_flattened


@pytest.mark.slow
def test_render_model_card_cites_dataset_and_escapes_names(history):
    paths = history.project.paths.experiment("small")
    manifest = read_manifest(paths.bundle)
    data_overrides = {"simulated": False, "partial": "9 of 200 records", "licence": "ODC-By 1.0", "citation": "A | B"}
    overrides = {"data": manifest.data.model_copy(update=data_overrides), "classes": ("<b>", "[a](b)", "_c_\n# d")}
    card = render_model_card(
        manifest.model_copy(update=overrides), Scores.load(EvaluationFiles(paths.evaluation).scores)
    )
    assert all(phrase in card for phrase in ("## Scores (partial data)", "| ODC-By 1.0 |", r"| Credit | A \| B |"))
    assert r"as \<b\>, \[a\](b), \_c\_ \# d." in card
    assert "simulated signals" not in card


@pytest.mark.slow
def test_report_shows_lineage_steps(history):
    paths = history.project.paths
    page = (paths.reports / "index.html").read_text()
    lineage_html = page[page.index('<ol class="chain">') :].partition("</ol>")[0]
    assert re.findall(r"<b>(\w+)</b>", lineage_html) == [
        "Source",
        "Validation",
        "Split",
        "Parameters",
        "Code",
        "Training",
        "Weights",
    ]
    assert read_manifest(paths.experiment("small").bundle).weights_sha256[:12] in lineage_html


@given(
    st.lists(st.sampled_from([*"\\`*_[]()<>|&~$#!=- a\n\x1b", "<b>", "&lt;", "[a](b)", "{{ 1 }}", "__"])).map("".join)
)
def test_escape_markdown_preserves_any_name_in_table_cell(name):
    markdown = MarkdownIt().enable(["table", "strikethrough"])
    tokens = markdown.parse(f"| Label |\n|---|\n| is {escape_markdown(name)}. |")
    (cell,) = [token for token in tokens if token.type == "inline"][1].children
    assert (cell.type, cell.content) == ("text", f"is {name}.".replace("\n", " ").replace("\x1b", " "))
