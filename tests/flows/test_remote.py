import pytest

from tests.flows.services import HTTP, filter_running, find_free_port, is_responding, read_locked_hashes, wait_until
from tests.workspaces import make_tiny_params

pytestmark = pytest.mark.slow


def clone(project, folder):
    project.run("git", "add", "--all")
    project.run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--message", "Start")
    project.run("git", "clone", ".", folder)
    return type(project)(folder)


def use_remote(project, url, **options):
    project.run("dvc", "remote", "add", "--default", "store", url)
    with (project.root / ".dvc" / "config").open("a") as config:
        config.writelines(f"    {name} = {value}\n" for name, value in options.items())


@pytest.fixture
def gpu_worker(flows, server):
    def gpu_worker(project):
        worker = flows(project, "start", "gpu")
        worker.wait_for(lambda: server.call("GET", "/work_pools/gpu")["status"] == "READY")
        return worker

    return gpu_worker


@pytest.fixture
def s3(start, toy):
    """The options of a DVC remote for `s3://store` on loopback."""
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    start(toy, "moto_server", "--host", "127.0.0.1", "--port", str(port)).wait_for(lambda: is_responding(url))
    HTTP.put(f"{url}/store").raise_for_status()
    return {"endpointurl": url, "access_key_id": "test", "secret_access_key": "test", "region": "us-east-1"}


def test_worker_trains_uncommitted_experiment_with_directory_remote(built, flows, gpu_worker, tmp_path):
    use_remote(built, tmp_path / "store")
    second = clone(built, tmp_path / "a clone")
    params = make_tiny_params()
    params["experiments"]["small"]["seeds"] = [7]
    built.write_params(params)
    flows(built, "deploy").finish()
    worker = gpu_worker(second)

    output = flows(built, "rebuild", "--remote").finish()
    assert "small seed 7: trained" in worker.output
    assert "small seed 7: trained" not in output
    weights = [project.paths.experiment("small").weights(7, 0).read_bytes() for project in (built, second)]
    assert weights[0] == weights[1]
    assert built.run("dvc", "status", "--json").stdout.strip() == "{}"
    assert not second.paths.dataset("eeg").window_files("test", 0).signals.exists()
    assert not second.run("git", "status", "--porcelain").stdout


def test_worker_trains_with_s3_remote_and_restarted_coordinator_reuses_job(
    toy, s3, flows, server, gpu_worker, tmp_path
):
    use_remote(toy, "s3://store", **s3)
    toy.repro("train-b")
    second = clone(toy, tmp_path / "a clone")
    second.write("started.log", "")
    second.hold("train-a")
    flows(toy, "deploy").finish()
    worker = gpu_worker(second)

    killed = flows(toy, "rebuild", "--remote")
    worker.wait_for(lambda: second.started)
    killed.stop()
    flow = flows(toy, "rebuild", "--remote")
    flow.wait_for(lambda: "Waiting for the pool gpu" in flow.output)
    second.release_stages()
    flow.finish()
    assert len(server.runs("train")) == 1
    assert (toy.started, second.started) == (["prepare", "score-a", "train-b"], ["train-a"])
    assert toy.read("score-a.out") == "first prepare train-a score-a"


def test_coordinator_never_trains_after_remote_failure(toy, flows, server, gpu_worker, tmp_path):
    def failure():
        return flows(toy, "rebuild", "--remote").finish(succeeds=False)

    assert "needs a DVC remote" in failure()
    use_remote(toy, tmp_path / "store")
    toy.repro("train-b")
    second = clone(toy, tmp_path / "a clone")
    second.write("started.log", "")
    flows(toy, "deploy").finish()
    assert "the pool gpu has no worker" in failure()
    assert len(server.runs("train", "CANCELLED")) == 1

    worker = gpu_worker(second)
    second.write("code/model.py", "width = 2")
    assert "the worker and the coordinator differ in code" in failure()
    assert not second.started

    second.write("code/model.py", "width = 1")
    second.hold("train-a")
    flow = flows(toy, "rebuild", "--remote")
    flow.wait_for(lambda: second.started)
    processes = worker.descendants("toy_stage.py")
    flow.process.terminate()
    assert processes
    wait_until(lambda: not filter_running(processes))

    second.release_stages()
    second.run("dvc", "remote", "modify", "store", "url", tmp_path / "another store")
    assert "the DVC remote has no result" in failure()
    assert "train-a" not in {*toy.started, *read_locked_hashes(toy)}
