import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import medts
from medts.cli import beat_files
from medts.signals.annotations import read_marks
from tests.inference.ecg import generate_ecg, make_beat_times
from tests.signals.writers import PATIENT, make_edf_signal, write_edf


def write_recording(path, leads=("I", "II"), **options):
    Path(path).parent.mkdir(exist_ok=True)
    return write_edf(
        Path(path), [make_edf_signal(lead, np.round(500 * generate_ecg(10)), 500) for lead in leads], **options
    )


def test_delineate_command_writes_table_summary_annotations_and_image(run_cli):
    exit_code, output = run_cli("delineate", write_recording("a.1.edf"), "--out", "out", "--annotations", "--picture")
    assert exit_code == 0
    assert "11 beats, 70 a minute" in output
    written = {path.name.removeprefix("a.1."): path for path in Path("out").iterdir()}
    assert set(written) == {"beats.csv", "summary.json", "svg", "medts", "medts1", "medts2"}
    assert not any(PATIENT.encode() in path.read_bytes() for path in written.values())

    beats = pl.read_csv(written["beats.csv"])
    assert_frame_equal(beats, medts.delineate("a.1.edf"))
    summary = json.loads(written["summary.json"].read_text())
    assert (summary["qtc_formula"], list(summary["leads"])) == ("Fridericia", ["I", "II", "all"])
    assert summary["leads"]["all"]["qt_ms"] == beats.filter(lead="all")["qt_ms"].median()
    annotations = read_marks(written["medts2"], 500)
    assert annotations.symbols == "(p)(N)(t)" * 11
    assert annotations.times_s[4::9] == pytest.approx(make_beat_times(10), abs=0.003)
    strips = ElementTree.parse(written["svg"]).getroot()
    assert ["II" in map(str.strip, strip.itertext()) for strip in strips] == [False, True]


def test_delineate_command_preserves_times_and_splits_intervals_at_gap(run_cli):
    run_cli("delineate", write_recording("gap.edf", ["II"], onsets_s=[0, 1, 2, 3, 4, 60, 61, 62, 63, 64]), "--out", ".")
    beats, expected_s = pl.read_csv("gap.beats.csv"), make_beat_times(10)
    assert beats["r_peak_s"].drop_nulls().to_list() == pytest.approx(expected_s + 55 * (expected_s > 5), abs=0.003)
    assert beats.select(pl.max_horizontal(pl.col("^.*_ms$").max())).item() < 1000
    unanalysed_intervals = json.loads(Path("gap.summary.json").read_text())["leads"]["II"]["not_analysed"]
    assert unanalysed_intervals == [{"start_s": 5, "stop_s": 60, "reason": "missing"}]


def test_delineate_command_writes_empty_table_for_flat_file(run_cli):
    np.save("flat.npy", np.zeros(5000))
    exit_code, output = run_cli("delineate", "flat.npy", "--rate-hz", 500, "--out", "out", "--annotations", "--picture")
    assert (exit_code, len(pl.read_csv("out/flat.beats.csv"))) == (0, 0)
    assert "ch1: 100.0% flat" in output


def test_delineate_command_reports_invalid_files_and_continues(run_cli):
    write_recording("in/z.edf")
    write_recording("in/eeg.edf", ["Fz"])
    Path("in/broken.edf").write_bytes(b"0" * 300)
    Path("in/notes.docx").write_text("notes")
    exit_code, output = run_cli("delineate", "in", "absent.edf", "--out", "out")
    assert exit_code == 1
    for expected_message in (
        "error: in/broken.edf",
        "eeg.edf: expected an ECG",
        "absent.edf: no such",
        "skipped: in/notes.docx",
    ):
        assert expected_message in output
    assert [path.name for path in Path("out").glob("*.csv")] == ["z.beats.csv"]


@pytest.mark.slow
def test_delineate_command_output_is_identical_with_worker_processes(run_cli, monkeypatch):
    for name, leads in {"a": ["I", "II"], "b": ["Fz"], "c": ["V1"]}.items():
        write_recording(f"in/{name}.edf", leads)

    def run_and_collect_outputs():
        cli_result = run_cli("delineate", "in", "--out", "out", "--annotations")
        written = {path.name: path.read_bytes() for path in Path("out").iterdir()}
        shutil.rmtree("out")
        return cli_result, written

    expected = run_and_collect_outputs()
    assert "b.edf: expected an ECG" in expected[0][1]
    monkeypatch.setattr(beat_files, "_get_worker_count", lambda *_: 2)
    monkeypatch.setattr(beat_files, "analyse", None)  # Only a newly started process has a working `analyse`.
    assert run_and_collect_outputs() == expected


def test_delineate_command_deduplicates_output_names(run_cli):
    paths = [write_recording(name, ["II"]) for name in ("a/x.edf", "b/X.edf", "b/x-2.edf")]
    assert run_cli("delineate", *paths, paths[0], "--out", "out")[0] == 0
    sources = {path.name: json.loads(path.read_text())["file"] for path in Path("out").glob("*.json")}
    assert sources == {"x.summary.json": "a/x.edf", "X-3.summary.json": "b/X.edf", "x-2.summary.json": "b/x-2.edf"}


def test_delineate_command_escapes_file_and_lead_names(run_cli):
    _, output = run_cli("delineate", write_recording("\x1b[2J.edf", ["=ECG(1)<b>"]), "--out", "out", "--picture")
    assert "\x1b" not in output
    assert set(pl.read_csv("out/\x1b[2J.beats.csv", glob=False)["lead"]) == {"'=ECG(1)<b>"}
    assert "=ECG(1)<b>" in ElementTree.parse("out/\x1b[2J.svg").getroot().itertext()


@pytest.mark.slow
def test_delineate_command_rejects_classifier(run_cli, trained_project):
    exit_code, output = run_cli(
        "delineate", write_recording("a.edf"), "--out", "out", "--model", trained_project.root / "models" / "compact"
    )
    assert exit_code == 1
    assert "expected a model for delineation, found compact" in output


def run_without_modules(modules, *arguments):
    """Run `medts` in a subprocess in which importing any of `modules` fails."""
    script = f"import sys; sys.modules.update(dict.fromkeys({modules})); from medts.cli import main; main()"
    return subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.slow
def test_help_command_imports_no_numerical_library():
    result = run_without_modules(
        ["torch", "numpy", "scipy", "polars", "pyarrow", "matplotlib", "mne", "wfdb"], "--help"
    )
    assert result.returncode == 0, result.stderr
    assert {"delineate", "classify", "export"} <= set(result.stdout.split())


@pytest.mark.slow
def test_delineate_command_requires_no_optional_dependency(tmp_path):
    extras = ["prefect", "dvc", "gto", "great_expectations", "neurokit2", "psutil", "gdown", "onnx", "onnxruntime"]
    result = run_without_modules(
        extras, "delineate", write_recording(tmp_path / "a.edf"), "--out", tmp_path, "--annotations", "--picture"
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "a.svg").exists()
