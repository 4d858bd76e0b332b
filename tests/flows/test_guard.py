"""The stage runner protects plain `dvc repro`, with no Prefect."""

from contextlib import closing

import pytest
from zc.lockfile import LockFile

from tests.flows.services import filter_running, read_locked_hashes, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def running_dvc(toy, start):
    toy.hold("prepare")
    dvc = start(toy, "dvc", "repro", "prepare")
    dvc.wait_for(lambda: toy.started)
    return dvc


@pytest.mark.parametrize("path", ["source.txt", "code/model.py", "code/added.py"])
def test_guard_stage_fails_when_input_changes(toy, running_dvc, path):
    toy.write(path, "other")
    toy.release_stages()
    assert f"{path}: changed while prepare ran" in running_dvc.finish(succeeds=False)
    assert not read_locked_hashes(toy)


def test_guard_stage_ignores_bytecode_and_unrelated_files(toy, running_dvc):
    (toy.root / "code" / "__pycache__").mkdir()
    toy.write("code/__pycache__/model.pyc", "")
    toy.write("notes.txt", "")
    toy.release_stages()
    running_dvc.finish()
    assert list(read_locked_hashes(toy)) == ["prepare"]


def test_dvc_repro_rejects_concurrent_run(toy, running_dvc, start):
    assert "is busy" in start(toy, "dvc", "repro").finish(succeeds=False)
    toy.release_stages()
    running_dvc.finish()
    assert (toy.started, list(read_locked_hashes(toy))) == (["prepare"], ["prepare"])


def test_guard_stage_waits_for_repository_lock(toy, running_dvc):
    with closing(LockFile(toy.root / ".dvc" / "tmp" / "lock")):  # as a long `dvc push` holds it
        toy.release_stages()
        running_dvc.wait_for(lambda: "waits for another DVC command" in running_dvc.output)
    running_dvc.finish()
    assert list(read_locked_hashes(toy)) == ["prepare"]


def test_guard_stage_kills_stage_and_children_when_dvc_exits(toy, running_dvc):
    processes = running_dvc.descendants()
    assert len(processes) >= 2
    running_dvc.process.kill()
    running_dvc.process.wait()
    wait_until(lambda: not filter_running(processes))
    assert not read_locked_hashes(toy)

    toy.release_stages()
    assert toy.repro("prepare") == ["prepare"]
    assert toy.read("prepare.out") == "first prepare"


def test_stages_run_with_hardlink_lock(toy):
    toy.run("dvc", "config", "core.hardlink_lock", "true")
    (toy.root / ".dvc" / "tmp" / "lock").unlink(missing_ok=True)
    assert toy.repro("train-a") == ["prepare", "train-a"]
    assert toy.repro("train-a") == []
