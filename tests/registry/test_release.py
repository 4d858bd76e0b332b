import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from dvc.repo import Repo

from medts.bundle import read_manifest
from medts.errors import MedtsError
from medts.hashing import compute_tree_sha256
from medts.registry.refs import resolve_bundle
from tests.registry.damage import WEIGHTS, change_one_byte, get_archived_path, get_dvc_object_path
from tests.registry.study import run_git

pytestmark = pytest.mark.slow

TAGS = ["small#prod#1", "small#prod#2", "small@v1.0.0", "small@v1.0.1", "small@v1.1.0"]


def add_remote(project, directory):
    with (project.root / ".dvc" / "config").open("a") as file:
        file.write(f"    remote = store\n['remote \"store\"']\n    url = {directory}\n")  # under [core]
    run_git(project, "commit", "--message", "Add a remote", ".dvc/config")


def test_release_increments_version_by_change_and_promotes_by_validation_score(history, project, medts):
    assert "small@v1.0.0  released; prod: there was none before" in history.outputs["v1.0.0"]
    assert "for v1.0.0, on the same 3 validation subjects" in history.outputs["v1.0.1"]
    assert "small@v1.1.0  released; not prod: it shares only" in history.outputs["v1.1.0"]
    assert run_git(project, "tag") == TAGS
    stages_and_caveats = {entry["ref"]: (entry["stages"], entry["caveats"]) for entry in medts("models", "--json").json}
    assert stages_and_caveats == {
        "small@v1.0.0": ([], ["simulated"]),
        "small@v1.0.1": (["prod"], ["simulated"]),
        "small@v1.1.0": ([], ["simulated"]),
    }
    assert medts("models").out.splitlines()[2].split()[:2] == ["small@v1.0.1", "prod"]


def test_release_creates_no_version_for_unchanged_bundle(project, medts):
    expected_head = run_git(project, "rev-parse", "HEAD")
    result = medts("release")
    assert (result.code, result.out.split(";")[0]) == (0, "small@v1.1.0  unchanged")
    assert (run_git(project, "rev-parse", "HEAD"), run_git(project, "tag")) == (expected_head, TAGS)


def test_release_commits_no_user_file(project):
    assert {"A  staged.py", "?? notes.py"} <= set(run_git(project, "status", "--porcelain"))
    assert run_git(project, "log", "--format=%an: %s")[-1] == "medts: Release small@v1.0.0"


def test_release_rejects_stale_pipeline(project, medts):
    project.write_params(project.read_params() | {"mirror": "elsewhere"})
    for arguments in ((), ("small",)):
        result = medts("release", *arguments)
        assert (result.code, "stale at configure. Run `dvc repro`" in result.err) == (1, True)


def test_release_rejects_edited_bundle(project, medts):
    change_one_byte(WEIGHTS)
    assert "stale at publish@small" in medts("release").err


def test_release_suggests_name_for_misspelt_experiment(project, medts):
    assert "did you mean 'small'?" in medts("release", "smal").err


def test_release_fails_while_dvc_lock_is_held(project, medts):
    lock_script = "from dvc.repo import Repo; repo = Repo()\nwith repo.lock: print('locked', flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", lock_script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        result = medts("release")
        process.communicate(b"\n")
    assert (result.code, "is running in this workspace" in result.err) == (1, True)


def test_release_completes_interrupted_release(project, medts):
    run_git(project, "tag", "--delete", *TAGS)
    assert "small@v1.0.0  released; prod" in medts("release").out
    run_git(project, "tag", "--delete", "small#prod#1")
    assert "small@v1.0.0  unchanged; prod" in medts("release").out


def test_release_of_named_experiment_omits_stale_report(project, medts):
    run_git(project, "tag", "--delete", *TAGS)
    Path("reports/index.html").unlink()
    assert "stale at report" in medts("release").err
    assert "released without the report" in medts("release", "small").out
    assert medts("audit", "small#prod").code == 0


def test_dvc_downloads_released_bundle_and_report(project):
    with Repo() as repo:
        repo.artifacts.download("small", stage="prod", out="got")
    assert compute_tree_sha256(Path("got")) == compute_tree_sha256(resolve_bundle("small@v1.0.1"))
    project.run("dvc", "get", ".", "reports/index.html", "--rev", "small@v1.0.0", "--out", "first.html")
    assert "15 recordings: 14 used" in Path("first.html").read_text()


def test_release_preserves_manual_stage_assignment(project, medts):
    run_git(project, "config", "user.name", "test")
    run_git(project, "config", "user.email", "test@localhost")
    project.run("gto", "assign", "small", "--version", "v1.1.0", "--stage", "prod")
    assert resolve_bundle("small#prod") == resolve_bundle("small@latest")
    project.run("gto", "deprecate", "small", "v1.1.0", "prod")
    assert "small@v1.1.0  unchanged; not prod\n" in medts("release").out
    assert resolve_bundle("small#prod") == resolve_bundle("small@v1.0.1")


def test_load_and_audit_in_clone_read_from_remote(project, medts, tmp_path, monkeypatch):
    add_remote(project, tmp_path / "remote")
    raw_object_path = get_dvc_object_path("small@v1.1.0", "data/eeg/raw/files.zip", tmp_path / "remote")
    assert medts("release").code == 0
    assert "pushed to the DVC remote store: 0." in medts("release").out
    assert not raw_object_path.exists()
    run_git(project, "clone", ".", tmp_path / "a clone")
    monkeypatch.chdir(tmp_path / "a clone")
    shutil.rmtree(project.root)

    script = "import medts; print(medts.load('small@v1.0.0').manifest.data.found)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd="releases", text=True) == "15\n"
    assert medts("audit", "--all").code == 0
    assert medts("audit", "small@v1.1.0", "--subject", "sim009", "--json").json["role"] == "excluded"


def test_audit_all_releases_verifies_remote_copies(project, medts, tmp_path):
    add_remote(project, tmp_path / "remote")
    (tmp_path / "remote").mkdir()
    assert "MISSING" in medts("audit", "--all").out
    medts("release")
    change_one_byte(get_archived_path("small@v1.1.0", WEIGHTS, tmp_path / "remote"))
    result = medts("audit", "--all", "--json")
    assert (result.code, [entry["ok"] for entry in result.json["releases"]]) == (1, [True, True, False])
    assert "pushed to the DVC remote store: 1." in medts("release").out
    assert medts("audit", "--all").code == 0


def test_resolve_bundle_reads_remote_when_cache_is_corrupt(project, medts, tmp_path):
    add_remote(project, tmp_path / "remote")
    medts("release")
    change_one_byte(get_dvc_object_path("small@v1.0.0", WEIGHTS))
    change_one_byte(get_archived_path("small@v1.0.0", WEIGHTS))
    assert read_manifest(resolve_bundle("small@v1.0.0")).data.found == 15


def test_resolve_bundle_in_local_clone_requires_no_remote(project, tmp_path, monkeypatch):
    run_git(project, "clone", ".", tmp_path / "a clone")
    monkeypatch.chdir(tmp_path / "a clone")
    assert read_manifest(resolve_bundle("small@v1.1.0")).data.found == 18


def test_resolve_bundle_replaces_corrupt_checkout_and_rejects_corrupt_release(project):
    change_one_byte(resolve_bundle("small@v1.1.0") / "weights.safetensors")
    assert read_manifest(resolve_bundle("small@v1.1.0")).data.found == 18
    change_one_byte(get_dvc_object_path("small@v1.0.0", WEIGHTS))
    change_one_byte(get_archived_path("small@v1.0.0", WEIGHTS))
    with pytest.raises(MedtsError, match=r"no valid copy of models/small/weights\.safetensors"):
        resolve_bundle("small@v1.0.0")


@pytest.mark.parametrize(
    ("ref", "expected_message"),
    [
        ("small@1.0.0", "did you mean 'small@v1.0.0'"),
        ("small#pord", "'small#prod'"),
        ("models/big", "no such directory"),
    ],
)
def test_resolve_bundle_explains_invalid_reference(project, ref, expected_message):
    with pytest.raises(MedtsError, match=expected_message):
        resolve_bundle(ref)


def test_commands_report_missing_workspace_and_missing_release(workspace, medts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "expected a workspace" in medts("models").err
    monkeypatch.chdir(workspace().root)
    assert "no release yet" in medts("models").out
    assert "has no release" in medts("audit", "small#prod").err
    assert "is stale at" in medts("release").err
    assert (medts("audit", "--all").code, medts("audit").code) == (0, 1)


def test_audit_directory_imports_neither_dvc_nor_torch(project):
    script = (
        "import sys, medts.registry.audit, medts.registry.refs\n"
        "directory = medts.registry.refs.resolve_bundle('models/small')\n"
        "assert not medts.registry.audit.audit_model(str(directory), 'sim000').failed_checks\n"
        "assert not {'dvc', 'gto', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("setting", ["url = s3://a\n    secret_access_key = hunter2", "url = https://me:hunter2@a/b"])
def test_release_does_not_commit_secret_in_dvc_config(project, medts, setting):
    run_git(project, "tag", "--delete", *TAGS)
    with Path(".dvc/config").open("a") as file:
        file.write(f"['remote \"unused\"']\n    {setting}\n")
    result = medts("release")
    assert ("small@v1.0.0  released" in result.out, "holds a secret" in result.err) == (True, True)
    assert "hunter2" not in "".join(run_git(project, "log", "--patch"))


def test_release_pushes_other_versions_when_one_is_lost(project, medts, tmp_path):
    get_dvc_object_path("small@v1.0.0", WEIGHTS).unlink()
    get_archived_path("small@v1.0.0", WEIGHTS).unlink()
    add_remote(project, tmp_path / "remote")
    assert medts("release").code == 0
    assert get_dvc_object_path("small@v1.1.0", WEIGHTS, tmp_path / "remote").exists()
