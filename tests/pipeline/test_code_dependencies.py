"""A stage in `dvc.yaml` depends on the code that it runs, so that an edit or an upgrade makes it stale."""

import pkgutil
import sys
import threading
from collections import defaultdict
from contextlib import chdir, contextmanager
from importlib import import_module
from pathlib import Path
from traceback import walk_stack

import pytest
from ruamel.yaml import YAML

from medts.scaffold import PACKAGE, TEMPLATE
from tests.own.files import noise
from tests.workspaces import DATASET_STAGES, EXPERIMENT_STAGES, Project, make_tiny_params

pytestmark = pytest.mark.slow

PLUMBING = (
    *("medts/console.py", "medts/datasets/parallel.py", "medts/errors.py", "medts/expansion.py"),
    *("medts/extent.py", "medts/hashing.py", "medts/layout.py", "medts/options.py", "medts/schemas.py"),
    *("medts/ownership.py", "medts/privacy.py", "medts/stages/outputs.py"),
    *("medts/registry/git.py", "medts/registry/history_store.py", "medts/registry/history_versions.py"),
)
"""These compute no result, so an edit to one must not cost a training."""
SPLIT_CHECK = tuple(f"medts/datasets/{name}.py" for name in ("split_config", "split_history", "subject_ids"))
"""`train` runs these only to reject a stale split."""
GRAPH = YAML(typ="safe").load(TEMPLATE / "dvc.yaml")["stages"]
DEPENDENCIES = {
    name: [path for path in stage.get("do", stage)["deps"] if path.startswith("medts/")]
    for name, stage in GRAPH.items()
}


@contextmanager
def tracing(files):
    """Note the file of each function that is called, other than the checks that pydantic repeats on reading."""

    package = str(PACKAGE)

    def note(frame, *_):
        file = frame.f_code.co_filename
        is_new = file.startswith(package) and file not in files
        if is_new and not any("pydantic" in caller.f_code.co_filename for caller, _ in walk_stack(frame)):
            files.add(file)

    sys.settrace(note)
    threading.settrace(note)
    try:
        yield
    finally:
        sys.settrace(None)
        threading.settrace(None)


@pytest.fixture(scope="module")
def code_run(tmp_path_factory):
    """The files of medts that each stage runs, on EDF, WFDB and CSV files and in both tasks."""
    for module in pkgutil.walk_packages([str(PACKAGE)], "medts."):
        import_module(module.name)
    project, given = Project(tmp_path_factory.mktemp("traced")), make_tiny_params()
    given["datasets"]["ecg"] = {"source": {"name": "simulated_ecg", "subjects": 5, "seconds": 4}}
    source = {"name": "folder", "task": "classification", "recordings": "files", "labels": "labels.csv", "rate_hz": 250}
    given["own_datasets"]["own"] = {"source": source}
    brief = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 2}
    given["experiments"]["small"]["training"] = brief
    given["experiments"]["waves"] = {
        "dataset": "ecg",
        "model": "compact_delineator",
        "method": "mean_teacher",
        "training": brief,
    }
    project.write_params(given)
    (project.root / "files").mkdir()
    for number in range(10):
        rows = "".join(f"{a:.1f},{b:.1f}\n" for a, b in noise(number).T)
        (project.root / "files" / f"r{number}.csv").write_text(f"Fz (uV),Cz (uV)\n{rows}")
    (project.root / "labels.csv").write_text(
        "file,subject,label\n" + "".join(f"r{n}.csv,{n},{n % 2}\n" for n in range(10))
    )

    steps = [("configure", "configure", ())]
    for stage in DATASET_STAGES:
        steps += [(stage, stage, [name]) for name in given["datasets"]]
        steps += [("scan" if stage == "download" else f"{stage}-own", stage, ["own"])]
    steps += [(stage, stage, [name]) for stage in EXPERIMENT_STAGES for name in given["experiments"]]
    files = defaultdict(set)
    with chdir(project.root):
        for address, stage, names in (*steps, ("report", "report", ())):
            with tracing(files[address]):
                import_module(f"medts.stages.{stage}").run(project.paths, *names)
    return {address: {Path(file).relative_to(PACKAGE.parent) for file in found} for address, found in files.items()}


@pytest.mark.parametrize("stage", GRAPH)
def test_stage_deps_cover_executed_code(stage, code_run):
    covered = (*DEPENDENCIES[stage], *PLUMBING, *(SPLIT_CHECK if stage == "train" else ()))
    missing = sorted(str(file) for file in code_run[stage] if not any(map(file.is_relative_to, covered)))
    assert code_run[stage]
    assert not missing, f"add to the deps of {stage}: {' '.join(missing)}"


def test_stage_deps_exist():
    assert [path for paths in DEPENDENCIES.values() for path in paths if not (PACKAGE.parent / path).exists()] == []


@pytest.mark.parametrize("stage", GRAPH)
def test_configure_depends_on_code_of_each_stage_whose_outputs_dvc_deletes(stage):
    is_persistent = all(isinstance(output, dict) for output in GRAPH[stage].get("do", GRAPH[stage])["outs"])
    unwatched_paths = [
        path for path in DEPENDENCIES[stage] if not any(map(Path(path).is_relative_to, DEPENDENCIES["configure"]))
    ]
    assert is_persistent or not unwatched_paths
