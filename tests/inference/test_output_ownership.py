"""A command replaces its own earlier output, and no other file."""

import shutil
from pathlib import Path

import polars as pl
import pytest

from medts.hashing import compute_tree_sha256
from medts.inference.tables import write_csv
from medts.ownership import is_exported_model, is_output_table
from tests.inference.ecg import generate_ecg
from tests.own.files import write_edf

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"
CLASSIFIER = FORMAT_1 / "models" / "classifier"


@pytest.fixture
def run_in_project(run_cli):
    """Run a command in a directory that contains recordings and a label sheet."""
    shutil.copytree(FORMAT_1 / "recordings", "recordings")
    Path("labels.csv").write_text("file,subject,label\nsim009.edf,1,a\n")
    Path("link.csv").symlink_to("labels.csv")
    write_edf(Path("holter.edf"), [generate_ecg(5, rate_hz=250)], ("II",), unit="mV")
    return run_cli


def assert_rejected_without_change(run_cli, arguments, expected_message):
    expected_hashes = compute_tree_sha256(Path())
    exit_code, output = run_cli(*arguments)
    assert exit_code == 1
    assert expected_message in output
    assert compute_tree_sha256(Path()) == expected_hashes


@pytest.mark.parametrize("output_path", ["labels.csv", "link.csv", "recordings/sim000.dat", "recordings/sim009.edf"])
@pytest.mark.parametrize("command", [("classify", "recordings", "--model", CLASSIFIER), ("export", CLASSIFIER)])
def test_command_rejects_user_file_as_output(run_in_project, command, output_path):
    arguments = [*command, "--out", output_path]
    assert_rejected_without_change(run_in_project, arguments, f"{output_path}: was not written by medts")


@pytest.mark.parametrize("suffix", [".beats.csv", ".summary.json", ".svg"])
def test_delineate_rejects_user_file_at_output_path(run_in_project, suffix):
    Path(f"holter{suffix}").write_text("time,II\n0,1\n0.004,2\n")
    arguments = ["delineate", "recordings/sim000.hea", "holter.edf", "--picture", "--out", "."]
    assert_rejected_without_change(run_in_project, arguments, f"holter{suffix}: was not written by medts")


@pytest.mark.parametrize(
    "arguments",
    [
        ("delineate", "holter.edf", "--picture", "--annotations", "--out", "."),
        ("classify", "recordings/sim009.edf", "--model", CLASSIFIER, "--out", "result.csv"),
        ("classify", "recordings/sim009.edf", "--model", CLASSIFIER, "--per-window", "--out", "result.csv"),
    ],
)
def test_command_replaces_its_earlier_output(run_in_project, arguments):
    assert [run_in_project(*arguments)[0] for _ in range(2)] == [0, 0]


def test_is_output_table_accepts_any_class_name_and_rejects_added_column(tmp_path):
    table = pl.DataFrame({"file": ["a.edf"], "windows": [1], "label": ["x"], 'p_a, "b"': [0.5], "p_é\nf": [0.5]})
    write_csv(table, path := tmp_path / "result.csv")
    assert is_output_table(path)
    write_csv(table.with_columns(comment=pl.lit("checked")), path)
    assert not is_output_table(path)


@pytest.mark.slow
def test_is_exported_model_accepts_export(run_in_project):
    assert run_in_project("export", CLASSIFIER, "--out", "model.onnx")[0] == 0
    assert is_exported_model(Path("model.onnx"))
