import pytest
from joblib import cpu_count

from medts.console import RETRYABLE_EXIT_CODE
from tests.flows.services import filter_running, read_locked_hashes, wait_until
from tests.flows.toy import INPUTS

pytestmark = pytest.mark.slow


@pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")
def test_rebuild_runs_stages_in_parallel_and_rejects_second_run(toy, flows, server):
    toy.hold("train-a", "train-b")
    first = flows(toy, "rebuild")
    first.wait_for(lambda: toy.started == ["prepare", "train-a", "train-b"])
    (run,) = server.runs("rebuild")
    wait_until(lambda: r"train-b is at work on [bold]\x1b[2J" in server.log(run))
    assert "another run is at work here" in flows(toy, "rebuild").finish(succeeds=False)

    toy.release_stages()
    first.finish()
    assert toy.started == sorted(INPUTS)
    assert toy.run("dvc", "status", "--json").stdout.strip() == "{}"
    wait_until(lambda: server.tasks(run).items() >= dict.fromkeys(INPUTS, "COMPLETED").items())


def test_rebuild_retries_network_failure_and_skips_downstream_stages(toy, flows, server):
    toy.exit_with("prepare", RETRYABLE_EXIT_CODE)
    toy.exit_with("train-a", 1)
    assert "error: train-a failed, so score-a did not run" in flows(toy, "rebuild").finish(succeeds=False)
    assert toy.started == ["prepare", "prepare", "train-a", "train-b"]
    assert read_locked_hashes(toy).keys() == {"prepare", "train-b"}
    assert len(server.runs("rebuild", "FAILED")) == 1


def test_rebuild_leaves_no_process_when_killed(toy, flows):
    toy.hold("prepare")
    flow = flows(toy, "rebuild")
    flow.wait_for(lambda: toy.started)
    processes = flow.descendants()
    flow.process.kill()
    wait_until(lambda: not filter_running([flow.process, *processes]))
    assert toy.started == ["prepare"]
    assert not read_locked_hashes(toy)


def test_rebuild_without_server_skips_stage_with_unchanged_inputs(toy, start, prefect_homes):
    toy.repro()
    toy.write("started.log", "")
    toy.write("source.txt", "first\n")
    start(toy, "python", "-m", "flows.rebuild", PREFECT_HOME=str(prefect_homes / "own")).finish()
    assert toy.started == ["prepare"]
    assert start(toy, "python", "-m", "flows.rebuild").finish() == "Nothing is stale.\n"
