"""End-to-end test of a cohort with invalid files and rows, from `medts init` to a model."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from medts.datasets.source import ValidationIssue
from medts.schemas import FINDINGS, LABELS
from tests.own.files import PATIENT, RATE_HZ, noise, write_edf

RHYTHMS_HZ = {"AD": 6, "NA": 11}
EXPECTED_CHECKS = [
    *("unreadable", "unreadable", "unreadable", "unreadable", "channels", "channels", "rate", "length", "flat"),
    *("clipped", "units", "units", "duplicate", "duplicate", "label", "label", "contradiction", "subject", "subject"),
    "no row",
]
"""The check that must exclude each of the first files."""


def get_file_name(index):
    return f"rec{index:03}.edf"


def get_label(index):
    return list(RHYTHMS_HZ)[index // 2 % 2]


def make_signal(index):
    return noise(index) + 40 * np.sin(2 * np.pi * RHYTHMS_HZ[get_label(index)] * np.arange(1000) / RATE_HZ)


def corrupt_recordings(directory):
    files = [directory / get_file_name(index) for index in range(14)]
    files[0].write_bytes(files[0].read_bytes()[:-700])
    files[1].write_bytes(b"")
    files[2].write_text(f"Referral letter for {PATIENT}\n" * 20)
    files[3].write_bytes(files[3].read_bytes()[:252] + b"many" + files[3].read_bytes()[256:])
    write_edf(files[4], make_signal(4)[:1], channels=["Fz"])
    write_edf(files[5], make_signal(5), channels=["Ch1", "Ch2"])
    write_edf(files[6], make_signal(6), rate_hz=50)
    write_edf(files[7], make_signal(7)[:, :RATE_HZ])
    write_edf(files[8], make_signal(8) * [[1], [0]])
    write_edf(files[9], make_signal(9).clip(-20, 20))
    write_edf(files[10], make_signal(10), unit="")
    write_edf(files[11], make_signal(11), unit="V")
    shutil.copy(files[12], files[13])


def write_sheet(path, labels):
    """Write a cp1252 sheet with two files per subject, a title, empty rows, and irregular case and spacing."""
    subjects = {index: f"{index // 2:03}" for index in range(300)} | {13: "999", 17: ""}
    labels = {index: get_label(index) + " " * (index % 3) for index in range(300)} | {14: "", 15: "#REF!"} | labels
    rows = [
        (
            get_file_name(index).upper() if index % 5 else get_file_name(index)[:-4],
            subject,
            labels[index].lower() if index % 7 == 0 else labels[index],
        )
        for index, subject in subjects.items()
        if index != 19
    ]
    rows += [(get_file_name(16), "008", "NA"), (get_file_name(18), "998", get_label(18)), ("rec777.edf", "777", "AD")]
    lines = [f"{file};{PATIENT};{subject};{diagnosis}" for file, subject, diagnosis in rows]
    text = ["Étude mémoire;;;", "", "File Name;Name;Patient ID ;DIAGNOSIS", *lines[:100], ";;;", *lines[100:], ""]
    path.write_bytes("\r\n".join(text).encode("cp1252"))


def list_output_files(root):
    input_names = {"recordings", "labels.csv", "medts"}
    output_paths = [path for path in root.iterdir() if path.name not in input_names]
    return [file for output_path in output_paths for file in (output_path, *output_path.rglob("*")) if file.is_file()]


@pytest.mark.slow
def test_dvc_repro_trains_a_model_and_reports_every_invalid_recording(workspace):
    project = workspace("own-data")
    params = project.read_params()
    params["experiments"]["classifier"]["training"] = {"epochs": 5}
    project.write_params(params)
    recordings, paths = project.root / "recordings", project.paths.dataset("mine")
    for index in range(300):
        write_edf(recordings / get_file_name(index), make_signal(index))
    corrupt_recordings(recordings)
    write_sheet(project.root / "labels.csv", {})

    log = project.run("dvc", "repro").stdout

    assert project.metrics["classifier"]["accuracy"] > 0.9
    assert "300 found = 280 used + 20 excluded" in log
    issues = FINDINGS.read(paths.findings)
    excluded = issues.filter(action="excluded")
    assert set(excluded.select("record", "check").rows()) == {
        (get_file_name(index), check) for index, check in enumerate(EXPECTED_CHECKS)
    }
    assert issues.filter(check="no file")["detail"].item().startswith("row 306 of labels.csv")
    assert set(LABELS.read(paths.labels)["label"]) == {"AD", "NA"}
    report = (project.root / "reports" / "index.html").read_text(encoding="utf-8")
    assert all(get_file_name(index) in report and get_file_name(index) in log for index in range(len(EXPECTED_CHECKS)))

    dry_run = project.run("medts", "inspect", "recordings", "--labels", "labels.csv", "--json").stdout
    inspection = json.loads(dry_run)
    predicted_issues = [
        *inspection["notes"],
        *(issue for recording in inspection["recordings"] for issue in recording["findings"]),
    ]
    assert {ValidationIssue(**issue) for issue in predicted_issues} == {
        ValidationIssue(**issue) for issue in issues.to_dicts()
    }

    assert PATIENT not in log + dry_run
    for file in list_output_files(project.root):
        content = repr(pl.read_parquet(file).rows()).encode() if file.suffix == ".parquet" else file.read_bytes()
        assert PATIENT.encode() not in content, file

    write_sheet(project.root / "labels.csv", {100: "NA", 101: "NA"})
    assert project.repro("convert-own@mine") == ["scan@mine", "validate-own@mine"]
    assert LABELS.read(paths.labels).filter(subject="050")["label"].to_list() == ["NA", "NA"]

    write_edf(recordings / get_file_name(777), make_signal(776))
    status = json.loads(project.run("dvc", "status", "--json", "scan@mine").stdout)
    assert status == {"scan@mine": [{"changed deps": {"recordings": "modified"}}]}
