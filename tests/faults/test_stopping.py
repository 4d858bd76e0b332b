"""A stage that is stopped part-way says why, loses nothing finished, and gives the same files at the next run."""

import os
import resource
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest

from medts.console import handle_command_errors
from tests.faults.outputs import hash_outputs, list_file_sizes, read_stage_outputs
from tests.workspaces import DATASET_STAGES, EXPERIMENT_STAGES, make_tiny_params, parse_executed_stages

pytestmark = pytest.mark.slow

STAGES = [
    "configure",
    *(f"{stage}@eeg" for stage in DATASET_STAGES),
    *(f"{stage}@small" for stage in EXPERIMENT_STAGES),
    "report",
]


def test_dvc_repro_resumes_after_each_stage_is_killed_during_write(finished, workspace):
    project, made = workspace(params=make_tiny_params()), read_stage_outputs(finished)
    project.environment = finished.environment
    (temporary := project.paths.scratch).mkdir()
    path = os.pathsep.join(filter(None, [str(Path(__file__).with_name("limited")), os.environ.get("PYTHONPATH")]))
    for number, stage in enumerate(STAGES):
        limit = max(list_file_sizes(finished, made[stage])) // 2
        trap = {"PYTHONPATH": path, "TMPDIR": str(temporary), "KILL_STAGE": stage, "KILL_AT_BYTES": str(limit)}
        result = project.run("dvc", "repro", check=False, **trap)
        assert f"failed to reproduce '{stage}'" in result.stdout
        assert "Traceback" not in result.stdout
        assert limit in list_file_sizes(
            project, [*made[stage], *(f"{path}.partial" for path in made[stage]), temporary]
        )
        assert parse_executed_stages(result.stdout) == STAGES[max(number - 1, 0) : number + 1]
    assert project.repro() == ["report"]
    for paths in made.values():
        assert hash_outputs(project, paths) == hash_outputs(finished, paths)


@contextmanager
def limit_file_size(size):
    """No file can grow past this."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("address", STAGES)
def test_stage_reports_full_disk_for_each_output_file(finished, study, address, capsys, monkeypatch):
    monkeypatch.chdir(study.root)
    stage, *names = address.split("@")
    run, paths = import_module(f"medts.stages.{stage}").run, read_stage_outputs(finished)[address]
    run(study.paths, *names)  # this process may have other threads, and so other last digits, than DVC's had
    whole = hash_outputs(study, paths)
    for size in sorted(set(list_file_sizes(study, paths))):
        with pytest.raises(SystemExit, match="1"), handle_command_errors(), limit_file_size(size - 1):
            run(study.paths, *names)
        assert "error: cannot write: File too large. Make room" in capsys.readouterr().err
    run(study.paths, *names)
    assert hash_outputs(study, paths) == whole


def test_diverging_loss_fails_only_its_experiment(study):
    given = make_tiny_params()
    wild = {"dataset": "eeg", "model": "compact_classifier", "training": {"epochs": 1, "learning_rate": 1e30}}
    study.write_params(given | {"experiments": given["experiments"] | {"wild": wild}})
    result = study.run("dvc", "repro", "--keep-going", check=False)
    assert "error: wild seed 0" in result.stdout
    assert "learning_rate" in result.stdout
    assert "Traceback" not in result.stdout
    assert parse_executed_stages(result.stdout) == ["configure", "train@wild"]

    wild["training"]["learning_rate"] = 0.01
    study.write_params(given | {"experiments": given["experiments"] | {"wild": wild}})
    assert study.repro("train") == ["configure", "train@wild"]
