import pytest

from tests.flows.services import filter_running, read_locked_hashes, wait_until
from tests.workspaces import Project, make_tiny_params

pytestmark = pytest.mark.slow


def test_nightly_releases_and_weekly_detects_changed_byte(finished, flows, server, tmp_path):
    project = Project.create(tmp_path / "a study", params=make_tiny_params())
    settings = project.root / "prefect.yaml"
    settings.write_text(settings.read_text().replace('cron: "0 2 * * *"', "interval: 5"))
    flows(project, "deploy").finish()
    assert {pool["name"] for pool in server.find("work_pools")} == {"cpu", "gpu"}
    worker = flows(project, "start", "cpu")

    def completed_twice():
        assert not server.runs("nightly", "FAILED", "CRASHED"), worker.output
        return server.runs("nightly", "COMPLETED")[1:]

    worker.wait_for(completed_twice)
    server.call("POST", f"/deployments/{server.deployment('nightly')['id']}/pause_deployment")
    first, second, *_ = server.runs("nightly", "COMPLETED")
    assert server.runs("nightly", "CANCELLED"), "the runs that were due during the first"
    wait_until(lambda: server.tasks(first).keys() == {*read_locked_hashes(finished), "show results", "release"})
    wait_until(lambda: server.tasks(second).keys() == {"show results", "release"})
    shown = server.tables(first)
    assert shown["validation"][0] == {"dataset": "eeg", "check": "used at all", "checked": 15, "failed": 1}
    assert {row["score"]: row["test"] for row in shown["scores"]} == {
        score: round(project.metrics["small"][score], 4) for score in ("accuracy", "f1_macro", "auroc_macro")
    }

    assert server.wait_for_final_state(server.trigger("weekly")) == "COMPLETED", worker.output
    assert read_locked_hashes(project) == read_locked_hashes(finished)
    assert project.run("dvc", "status", "--json").stdout.strip() == "{}"
    assert project.run("git", "tag", "--list", "*@*").stdout.split() == ["small@v1.0.0"]

    splits = project.paths.dataset("eeg").splits
    md5 = read_locked_hashes(project)["split@eeg"]["data/eeg/splits.parquet"]
    for copy in (splits, project.root / ".dvc/cache/files/md5" / md5[:2] / md5[2:]):
        changed = b"X" + copy.read_bytes()[1:]
        copy.unlink()
        copy.write_bytes(changed)
    project.paths.dataset("eeg").shape.unlink()
    check = server.trigger("weekly")
    assert server.wait_for_final_state(check) == "FAILED"
    wait_until(lambda: server.tasks(check).keys() == {"check stored data", "audit releases"})
    wait_until(lambda: "windows/shape.json: is missing from the workspace" in server.log(check))
    assert "splits.parquet: has changed in the workspace" in server.log(check)
    assert "splits.parquet: has changed in DVC's cache" in server.log(check)


def test_train_resumes_after_kill_and_exits_on_cancellation(built, flows, server):
    params, before = make_tiny_params(), read_locked_hashes(built)["train@small"]
    params["experiments"]["small"]["training"] = {"epochs": 1_000_000, "patience": None}
    built.write_params(params)
    flows(built, "deploy").finish()
    worker = flows(built, "start", "cpu")

    def training():
        """DVC and all that it started."""
        (dvc,) = worker.descendants("repro", "train@small")
        return [dvc, *dvc.children(recursive=True)]

    run = server.trigger("nightly")
    worker.wait_for(lambda: list(built.paths.scratch.glob("checkpoints/**/*.pt")))
    assert "Due: train@small, predict@small" in worker.output, "the new plan leaves the dataset's stages alone"
    processes = training()
    assert processes[0].environ().items() >= {"DO_NOT_TRACK": "1", "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": "30"}.items()
    processes[0].kill()
    assert server.wait_for_final_state(run) == "FAILED"
    wait_until(lambda: not filter_running(processes))

    run = server.trigger("nightly")
    worker.wait_for(lambda: "resuming after epoch" in server.log(run))
    processes = worker.descendants()
    worker.process.kill()
    wait_until(lambda: not filter_running(processes))
    assert server.wait_for_final_state(run) in ("FAILED", "CRASHED")

    worker, run = flows(built, "start", "cpu"), server.trigger("nightly")
    worker.wait_for(lambda: "resuming after epoch" in server.log(run))
    processes = training()
    server.cancel(run)
    assert server.wait_for_final_state(run) == "CANCELLED"
    wait_until(lambda: not filter_running(processes))
    assert read_locked_hashes(built)["train@small"] == before
    assert not built.run("git", "tag").stdout


def test_nightly_reports_rejected_dataset_and_releases_finished_experiment(built, start, server):
    params = make_tiny_params()
    params["datasets"]["poor"] = params["datasets"]["eeg"] | {"checks": {"max_excluded_share": 0}}
    params["experiments"]["doomed"] = params["experiments"]["small"] | {"dataset": "poor"}
    built.write_params(params)
    nightly = "from flows.nightly import nightly; nightly(return_state=True)"
    assert "validate@poor failed, so" in start(built, "python", "-c", nightly, PREFECT_API_URL=server.url).finish()
    (run,) = server.runs("nightly", "FAILED")
    shown = server.tables(run)
    assert [row["failed"] for row in shown["validation"] if row["dataset"] == "poor"] == [1]
    assert {row["experiment"] for row in shown["scores"]} == {"small"}
    assert built.run("git", "tag", "--list", "*@*").stdout.split() == ["small@v1.0.0"]


def test_deploy_requires_server(toy, start):
    assert "PREFECT_API_URL is not set" in start(toy, "python", "-m", "flows.deploy").finish(succeeds=False)
