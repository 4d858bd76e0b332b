"""Real servers and workers on loopback, and ways to watch them."""

import json
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from ruamel.yaml import YAML

TIMEOUT_S = 300
HTTP = httpx.Client(timeout=TIMEOUT_S, trust_env=False)


def wait_until(condition):
    """Give the first true value of `condition()`."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.25)
    return value


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_responding(url):
    with suppress(httpx.TransportError):
        return HTTP.get(url).is_success


def filter_running(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def read_locked_hashes(project):
    """The hashes of each stage's outputs in `dvc.lock`."""
    lock = project.root / "dvc.lock"
    stages = YAML(typ="safe").load(lock)["stages"] if lock.exists() else {}
    return {name: {out["path"]: out["md5"] for out in stage["outs"]} for name, stage in stages.items()}


class Command:
    """A command in the background."""

    def __init__(self, command, folder, environment, logs):
        with tempfile.NamedTemporaryFile(dir=logs, suffix=".log", delete=False) as log:
            self.process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
        self.log = Path(log.name)
        self.seen = set()

    @property
    def output(self):
        return self.log.read_text()

    def descendants(self, *words):
        """Those whose command line has these words. All are remembered, so that `stop` finds them once orphaned."""
        found = []
        with suppress(psutil.NoSuchProcess):
            for child in self.process.children(recursive=True):
                self.seen.add(child)
                with suppress(psutil.NoSuchProcess):
                    found += [child] * all(word in child.cmdline() for word in words)
        return found

    def wait_for(self, condition):
        """Like `wait_until`, but fails as soon as this command has ended."""

        def check_condition():
            running, value = self.process.poll() is None, condition()
            assert value or running, self.output
            return value

        return wait_until(check_condition)

    def finish(self, succeeds=True):
        assert (self.process.wait(TIMEOUT_S) == 0) == succeeds, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def stop(self):
        self.descendants()
        for process in (self.process, *self.seen):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class Server:
    """Prefect's REST API."""

    def __init__(self, url):
        self.url = url

    def call(self, method, path, **body):
        def answer():
            response = HTTP.request(method, self.url + path, json=body)
            return response.status_code != 503 and response  # SQLite is busy

        response = wait_until(answer).raise_for_status()
        return response.json() if response.content else None

    def find(self, kind, **filters):
        return self.call("POST", f"/{kind}/filter", **filters)

    def deployment(self, flow):
        (found,) = self.find("deployments", flows={"name": {"any_": [flow]}})
        return found

    def trigger(self, flow):
        return self.call("POST", f"/deployments/{self.deployment(flow)['id']}/create_flow_run")

    def runs(self, flow, *states):
        """Oldest first."""
        in_states = {"state": {"type": {"any_": states}}} if states else {}
        return self.find("flow_runs", flows={"name": {"any_": [flow]}}, flow_runs=in_states, sort="START_TIME_ASC")

    def wait_for_final_state(self, run):
        """Wait for the run's last state."""

        def state():
            found = self.call("GET", f"/flow_runs/{run['id']}")["state_type"]
            return found in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and found

        return wait_until(state)

    def cancel(self, run):
        self.call("POST", f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})

    def log(self, run):
        return "\n".join(line["message"] for line in self.find("logs", logs={"flow_run_id": {"any_": [run["id"]]}}))

    def tasks(self, run):
        return {
            task["name"]: task["state_type"] for task in self.find("task_runs", flow_runs={"id": {"any_": [run["id"]]}})
        }

    def tables(self, run):
        found = self.find("artifacts", artifacts={"flow_run_id": {"any_": [run["id"]]}})
        return {one["key"]: json.loads(one["data"]) for one in found if one["type"] == "table"}

    def delete_all(self):
        for kind, key in (("deployments", "id"), ("flow_runs", "id"), ("work_pools", "name")):
            while found := self.find(kind):
                for one in found:
                    self.call("DELETE", f"/{kind}/{one[key]}")
