"""An own-data workspace whose pipeline runs in the test process."""

import sys
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from dvc.repo import Repo

from tests.own.files import noise, write_edf
from tests.workspaces import DATASET_STAGES, EXPERIMENT_STAGES, Project

SUBJECT_IDS = [f"patient{number:02}" for number in range(1, 11)]
TRAINING_SUBJECT, VALIDATION_SUBJECTS, TEST_SUBJECTS = SUBJECT_IDS[4], SUBJECT_IDS[:2], SUBJECT_IDS[2:4]
GIT_IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@localhost")


def create_study(root: Path, model: str = "compact_classifier") -> Project:
    """Create a workspace with the dataset `clinic` and the experiment `small`."""
    source = {"name": "folder", "task": "classification", "recordings": "recordings", "labels": "labels.csv"}
    split = {"method": "listed", "subjects": {"validation": VALIDATION_SUBJECTS, "test": TEST_SUBJECTS}}
    experiment = {"dataset": "clinic", "model": model, "training": {"epochs": 1, "steps_per_epoch": 2, "batch_size": 4}}
    if model == "compact_classifier":
        experiment["model_options"] = {"widths": [4, 8]}
    params = {"own_datasets": {"clinic": {"source": source, "split": split}}, "experiments": {"small": experiment}}
    project = Project.create(root, params=params)
    rows = ["file,subject,label"]
    for index, subject_id in enumerate(SUBJECT_IDS):
        label, gain = ("high", 3) if index % 2 else ("low", 1)
        for visit in "ab":
            file_name = f"visit{index}{visit}.edf"
            write_edf(root / "recordings" / file_name, gain * noise(file_name))
            rows.append(f"{file_name},{subject_id},{label}")
    (root / "labels.csv").write_text("\n".join([*rows, ""]))
    return project


def run_pipeline(project: Project) -> None:
    """Run every stage and record it in `dvc.lock`, which gives the state after `dvc repro` in less time."""
    import_path = sys.path.copy()
    with chdir(project.root):
        try:
            project.run_stages(*DATASET_STAGES, *EXPERIMENT_STAGES)
        finally:  # A stage's imports do not outlive it.
            sys.path[:] = import_path
            for module_name in [name for name in sys.modules if name.partition(".")[0] in ("nets", "helpers")]:
                del sys.modules[module_name]
        import_module("medts.stages.report").run(project.paths)
        with Repo() as repo:
            repo.commit(force=True)


def retrain(project: Project, seed: int) -> None:
    params = project.read_params()
    params["experiments"]["small"]["seeds"] = [seed]
    project.write_params(params)
    run_pipeline(project)


def run_git(project: Project, *arguments: object) -> list[str]:
    return project.run("git", *GIT_IDENTITY, *map(str, arguments)).stdout.splitlines()


def set_remote(project: Project, directory: Path, level: str = "repo") -> None:
    with Repo(str(project.root)) as repo, repo.config.edit(level) as config:
        config["core"]["remote"] = "store"
        config["remote"]["store"] = {"url": str(directory)}


def clone_workspace(project: Project, directory: Path, *options: str) -> Project:
    """Clone through a bare repository, as through a git server, so that the clone cannot read the origin's cache."""
    server = directory.with_suffix(".git")
    run_git(project, "clone", "--mirror", ".", server)
    run_git(project, "clone", *options, server.as_uri(), directory)
    return Project(directory)
