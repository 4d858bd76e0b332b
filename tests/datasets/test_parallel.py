"""Workers fork only from a process that has not imported Polars, so these tests run subprocesses."""

import subprocess
import sys

import pytest

from medts.datasets import parallel
from medts.datasets.checks import Checks, Requirements
from medts.datasets.table import parse_source
from medts.hashing import compute_tree_sha256
from medts.layout import Workspace
from medts.schemas import FINDINGS
from tests.own.files import noise
from tests.signals.writers import write_wfdb

SETUP_CODE = """
import os, time
from medts.datasets import parallel
parallel.SHARD_RECORDS = 4
os.process_cpu_count = lambda: {cpu_count}
"""
STAGES_CODE = """
from importlib import import_module
from medts.layout import RELATIVE_PATHS
for stage in ("download", "validate", "convert"):
    import_module(f"medts.stages.{stage}").run(RELATIVE_PATHS, "ecg")
"""


@pytest.mark.slow
def test_map_shards_writes_the_same_files_with_fork_forkserver_and_one_process(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(12):
        write_wfdb(tmp_path / "in" / f"r{number}", {"I": noise(number, 1, 600)[0].astype(int) * (number != 5)})
    (tmp_path / "in.csv").write_text("file,subject,label\n" + "".join(f"r{n},s{n},{n % 2}\n" for n in range(12)))
    source = parse_source({"name": "folder", "task": "classification", "recordings": "in", "labels": "in.csv"}, "")
    workspace = Workspace(tmp_path)
    paths = workspace.dataset("ecg")
    source.save(paths.source_plan)
    Requirements.from_parameters("classification", Checks(), source.protocol).save(paths.checks_plan)
    workspace.mirror_plan.write_text("null")

    def hash_outputs(cpu_count, preamble=""):
        code = preamble + SETUP_CODE.format(cpu_count=cpu_count) + STAGES_CODE
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
        return compute_tree_sha256(tmp_path / "data")

    assert hash_outputs(1) == hash_outputs(2) == hash_outputs(2, "import polars\n")
    assert FINDINGS.read(paths.findings).select("record", "check").rows() == [("r5.hea", "flat")]
    assert len(list(paths.signals.iterdir())) == 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="requires fork")
def test_map_shards_reports_a_killed_worker():
    code = SETUP_CODE.format(cpu_count=2) + "parallel.map_shards(lambda *_: os._exit(9), range(8))"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "MedtsError: a worker process was killed" in process.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="requires fork")
def test_map_shards_workers_exit_when_the_parent_is_killed():
    worker_code = "lambda *_: (os.write(1, b'busy\\n'), time.sleep(60))"
    code = SETUP_CODE.format(cpu_count=2) + f"parallel.map_shards({worker_code}, range(8))"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as stage:
        assert stage.stdout.readline() == stage.stdout.readline() == b"busy\n"
        stage.kill()
        stage.communicate(timeout=20)  # Blocks until every worker has closed the pipe.


def test_map_in_threads_preserves_order_and_bounds_prefetching():
    consumed_items = []
    for index, result in enumerate(parallel.map_in_threads(str, (consumed_items.append(n) or n for n in range(50)))):
        assert result == str(index)
        assert len(consumed_items) <= index + parallel.MAX_WORKERS + 1
