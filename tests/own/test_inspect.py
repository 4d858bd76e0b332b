import json
import subprocess
import sys
from pathlib import Path

import pytest
from cyclopts import App

from medts.cli.inspect import inspect
from medts.errors import ConfigError, DataError
from tests.own.files import PATIENT, noise, write_edf, write_waves, write_wfdb
from tests.workspaces import Project


@pytest.fixture
def run_inspect(capsys):
    def run_inspect(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            App(default_command=inspect)(arguments)
        output = capsys.readouterr().out
        assert PATIENT not in output
        return exit_info.value.code, json.loads(output) if "--json" in arguments else output

    return run_inspect


@pytest.fixture
def cohort(recordings):
    """Five valid recordings, a flat one, an unrelated file and a row without a file."""
    for name in "abcde":
        write_edf(recordings / f"{name}.edf")
    write_edf(recordings / "f.edf", noise("f") * [[1], [0]])
    (recordings / "notes.docx").write_text("notes")
    rows = [f"{name}.edf,{PATIENT},S{name},[bold]:smile:" for name in "abcdefg"]
    Path("labels.csv").write_text("\n".join(["file,name,subject,rhythm", *rows]))
    return "recordings", "--labels", "labels.csv", "--columns.label", "rhythm"


def test_inspect_json_lists_every_file_and_row(run_inspect, cohort):
    exit_code, report = run_inspect(*cohort, "--json")
    assert (exit_code, report["found"], report["used"], report["excluded"], report["problem"]) == (0, 6, 5, 1, None)
    assert report["recordings"][0] == {
        "record": "a.edf",
        "files": ["a.edf"],
        "usable": True,
        "subject": "Sa",
        "label": "[bold]:smile:",
        "findings": [],
        "waves": 0,
        "channels": ["Fz", "Cz"],
        "units": ["mV", "mV"],
        "rate_hz": 250,
        "duration_s": 4,
    }
    assert [issue["check"] for issue in report["recordings"][5]["findings"]] == ["flat"]
    assert report["other_files"] == {"notes.docx": "not a recording"}
    assert [note["detail"][:5] for note in report["notes"]] == ["row 8"]


def test_inspect_escapes_markup_and_control_characters(run_inspect, cohort, recordings):
    (recordings / "\x1b[2J.doc").touch()
    _, text = run_inspect(*cohort)
    assert "usable    a.edf  subject Sa  label [bold]:smile:  4 s at 250 Hz  Fz, Cz" in text
    assert "flat: channel Cz is 100% flat" in text
    assert "\\x1b[2J.doc, notes.docx: not a recording" in text
    assert "6 recordings: 5 usable, 1 excluded." in text


def test_inspect_exits_with_1_if_validation_would_fail(run_inspect, cohort):
    exit_code, text = run_inspect(*cohort, "--channels", "Fz", "O1")
    assert exit_code == 1
    assert "Validation would fail: 6 of 6 recordings are invalid" in text


def test_inspect_validates_recordings_separately_if_no_channel_is_common(run_inspect, recordings):
    write_edf(recordings / "x" / "a.edf")
    write_wfdb(recordings / "y" / "b")
    _, report = run_inspect("recordings/x", "recordings/y/b.dat", "--json")
    assert [(recording["record"], recording["usable"], recording["subject"]) for recording in report["recordings"]] == [
        ("x/a.edf", True, None),
        ("y/b.hea", True, None),
    ]
    assert "preprocessing.channels" in report["problem"]


@pytest.mark.parametrize(("labels", "wave_count"), [("recordings", 9), ("waves.csv", 1)])
def test_inspect_infers_delineation_from_wave_labels(run_inspect, recordings, labels, wave_count):
    write_wfdb(recordings / "a")
    write_wfdb(recordings / "b")
    write_waves(recordings / "a.ii")
    Path("waves.csv").write_text("file,label,start_s,end_s\na,QRS,1,1.1\n")
    exit_code, report = run_inspect("recordings", "--labels", labels, "--subject-pattern", ".+", "--json")
    assert (exit_code, report["task"], report["used"]) == (0, "delineation", 2)
    assert [recording["waves"] for recording in report["recordings"]] == [wave_count, 0]


def test_inspect_uses_the_parameters_of_a_named_dataset(run_inspect, cohort):
    Path("params.yaml").write_text(
        "datasets: {}\nexperiments: {}\nown_datasets:\n  mine:\n    split: {exclude: [Sa, Sb]}\n"
        "    preprocessing: {channels: [Fz]}\n    source: {name: folder, task: classification, "
        "recordings: recordings, labels: labels.csv, columns: {label: rhythm}}\n"
    )
    _, report = run_inspect("--dataset", "mine", "--json")
    assert [recording["record"] for recording in report["recordings"] if not recording["usable"]] == ["a.edf", "b.edf"]
    with pytest.raises(ConfigError, match="no other settings"):
        inspect(dataset="mine", labels=Path("labels.csv"))


def test_inspect_rejects_a_missing_path(recordings):
    with pytest.raises(DataError, match="absent: no such file"):
        inspect([Path("absent")])


@pytest.mark.slow
def test_inspect_runs_without_the_pipeline_dependencies(cohort):
    script = (
        "import pathlib, sys; sys.modules.update(great_expectations=None, torch=None, dvc=None);"
        "from medts.cli.inspect import inspect; inspect([pathlib.Path('recordings')])"
    )
    assert "5 usable" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout


def test_inspect_prints_counts_by_cause_if_the_list_exceeds_one_screen(run_inspect, recordings):
    for index in range(30):
        gains = [[1], [0]] if index < 3 else 1
        write_edf(recordings / f"{index:02}.edf", noise(index) * gains, rate_hz=50 if index == 3 else 250)
        (recordings / f"{index:02}.docx").touch()
    exit_code, summary = run_inspect("recordings")
    assert exit_code == 0
    assert summary.splitlines() == [
        "excluded  3 × flat, such as 00.edf: channel Cz is 100% flat; the limit is 50%",
        "excluded  1 × rate, such as 03.edf: the sampling rate is 50 Hz; expected at least 100 Hz (checks.min_rate_hz)",
        "unused    30 × .docx",
        "",
        "30 recordings: 26 usable, 4 excluded.",
        "Channels: Fz, Cz",
        "Add --all to list every recording.",
    ]
    _, full_list = run_inspect("recordings", "--all")
    assert all(f"  {index:02}.edf  " in full_list for index in range(30))


def test_inspect_omits_the_examples_if_they_exceed_one_screen(run_inspect, recordings, monkeypatch):
    monkeypatch.setattr("medts.cli.inspection_text.MAX_ROW_COUNT", 4)
    write_edf(recordings / "a.edf")
    write_edf(recordings / "b.edf", noise("b") * [[1], [0]])
    exit_code, summary = run_inspect("recordings")
    assert exit_code == 1
    assert summary.startswith("excluded  1 × flat\n")
    assert "Validation would fail: 1 of 2 recordings are invalid" in summary


@pytest.mark.slow
def test_inspect_escapes_characters_that_the_output_encoding_lacks(tmp_path):
    write_edf(tmp_path / "récord.edf")
    output = Project(tmp_path).run("medts", "inspect", ".", PYTHONIOENCODING="ascii").stdout
    assert r"r\xe9cord.edf" in output
