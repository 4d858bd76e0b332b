import shutil
from pathlib import Path

import pytest

from medts.bundle import read_manifest
from medts.errors import DataError
from medts.registry.audit import audit_model
from tests.registry.damage import (
    CARD,
    MANIFEST,
    SUBJECTS,
    WEIGHTS,
    change_one_byte,
    get_archived_path,
    get_dvc_object_path,
)

pytestmark = pytest.mark.slow

RAW, SPLITS = "data/eeg/raw/files.zip", "data/eeg/splits.parquet"
ROLES = {"train": "labelled training", "validation": "validation", "test": "test"}


def get_statuses(result):
    return {check["item"]: check["status"] for step in result.json["chain"] for check in step["checks"]}


def get_failures(result):
    return {item: status for item, status in get_statuses(result).items() if status in ("changed", "missing")}


@pytest.mark.parametrize("ref", ["small@v1.0.0", "small#prod", "models/small"])
def test_audit_prints_and_verifies_every_lineage_step(project, medts, ref):
    result = medts("audit", ref, "--json")
    assert (result.code, set(get_statuses(result).values())) == (0, {"verified"})
    assert {RAW, SPLITS, SUBJECTS, MANIFEST, WEIGHTS, CARD, "medts/training"} <= get_statuses(result).keys()
    text = medts("audit", ref).out
    assert all(
        phrase in text for phrase in ("Simulated EEG (simulated)", "seed 0", "learning_rate", "torch 2.", ": ok")
    )


def test_audit_model_returns_roles_after_workspace_data_are_deleted(history, project):
    for directory in ("data", "runs", "models", "plan"):
        shutil.rmtree(directory)
    roles = {}
    for version, subject_count in (("v1.0.0", 15), ("v1.1.0", 18)):
        subjects = [f"sim{number:03}" for number in range(18)]
        roles[version] = [audit_model(f"small@{version}", subject).role.role for subject in subjects]
        expected = [ROLES.get(history.splits[version].get(subject), "excluded") for subject in subjects[:subject_count]]
        assert roles[version] == expected + ["unknown"] * (18 - subject_count)
    assert [roles[version].count("excluded") for version in roles] == [1, 2]
    assert roles["v1.0.0"][2:15] != roles["v1.1.0"][2:15]


def test_audit_reports_exclusion_reason_and_matches_respelled_subject_id(project, medts):
    assert (
        "sim009: excluded (cohort: listed in split.exclude)"
        in medts("audit", "models/small", "--subject", "sim009").out
    )
    result = medts("audit", "small#prod", "--subject", "SIM-4", "--json").json
    assert result["role"] == medts("audit", "small#prod", "--subject", "sim004", "--json").json["role"] != "unknown"
    assert result["detail"].startswith("as 'sim004'")
    assert "\x1b" not in medts("audit", "small#prod", "--subject", "\x1b[2J").out


def test_audit_subject_lists_releases_that_used_subject(history, project, medts):
    role = ROLES[history.splits["v1.0.0"]["sim009"]]
    result = medts("audit", "--subject", "sim009", "--json").json
    assert result["releases"] == [{"ref": f"small@{version}", "role": role} for version in ("v1.0.0", "v1.0.1")]
    assert result["others"] == {"excluded": 1}
    assert medts("audit", "--subject", "sim017").out.startswith("small@v1.1.0  ")
    assert "in 3 of 3 releases: unknown" in medts("audit", "--subject", "nobody").out


@pytest.mark.parametrize("item", [WEIGHTS, MANIFEST, SUBJECTS, CARD, RAW, SPLITS, "reports/index.html"])
def test_audit_release_reports_changed_file(project, medts, item):
    assert medts("audit", "small@v1.1.0", "--subject", "sim000").code == 0
    change_one_byte(get_dvc_object_path("small@v1.1.0", item))
    result = medts("audit", "small@v1.1.0", "--json")
    assert (result.code, get_failures(result)) == (1, {item: "changed"})
    all_result = medts("audit", "--all")
    assert (all_result.code, "small@v1.0.0: ok" in all_result.out, item in all_result.out) == (1, True, True)


@pytest.mark.parametrize("item", [WEIGHTS, MANIFEST, SUBJECTS, CARD, RAW, SPLITS])
def test_audit_directory_reports_changed_file(project, medts, item):
    change_one_byte(item)
    result = medts("audit", "models/small", "--json")
    assert (result.code, get_failures(result)) == (1, {item: "changed"})


def test_audit_omits_role_when_subject_table_is_corrupt(project, medts):
    change_one_byte(get_dvc_object_path("small@v1.1.0", SUBJECTS))
    result = medts("audit", "small@v1.1.0", "--subject", "sim000", "--json")
    assert (result.code, "role" in result.json) == (1, False)
    result = medts("audit", "--subject", "sim000", "--json")
    assert (result.code, result.json["unverified"]) == (1, ["small@v1.1.0"])


def test_audit_fails_for_missing_release_file_but_not_for_missing_data(project, medts):
    get_dvc_object_path("small@v1.0.0", RAW).unlink()
    result = medts("audit", "small@v1.0.0", "--json")
    assert (result.code, get_statuses(result)[RAW]) == (0, "out of reach")
    get_dvc_object_path("small@v1.0.0", WEIGHTS).unlink()
    assert medts("audit", "small@v1.0.0").code == 0
    get_archived_path("small@v1.0.0", WEIGHTS).unlink()
    assert get_failures(medts("audit", "small@v1.0.0", "--json")) == {WEIGHTS: "missing"}
    get_dvc_object_path("small@v1.1.0", SUBJECTS).unlink()
    get_archived_path("small@v1.1.0", SUBJECTS).unlink()
    assert get_failures(medts("audit", "small@v1.1.0", "--json")) == {SUBJECTS: "missing"}
    Path(SUBJECTS).unlink()
    assert get_failures(medts("audit", "models/small", "--json")) == {SUBJECTS: "missing"}


def test_audit_directory_finds_role_for_copied_bundle_only_in_its_workspace(project, medts, tmp_path, monkeypatch):
    copied_bundle = shutil.copytree("models/small", tmp_path / "shared")
    assert not [
        file for file in (*copied_bundle.iterdir(), Path("releases/small.json")) if b"sim0" in file.read_bytes()
    ]
    assert medts("audit", copied_bundle, "--subject", "sim009", "--json").json["role"] == "excluded"
    monkeypatch.chdir(tmp_path)
    result = medts("audit", copied_bundle, "--json")
    assert (result.code, get_statuses(result)[SUBJECTS]) == (0, "out of reach")
    assert "contains no subject ID" in medts("audit", copied_bundle, "--subject", "sim009").err
    assert "found neither" in medts("audit", tmp_path).err


@pytest.mark.parametrize("item", [WEIGHTS, MANIFEST, "models/small/SHA256SUMS"])
def test_read_manifest_rejects_changed_bundle(project, medts, item):
    change_one_byte(item)
    assert medts("audit", "models/small").code == 1
    with pytest.raises(DataError, match="Get a complete copy"):
        read_manifest(Path("models/small"))
