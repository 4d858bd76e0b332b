"""A workspace of generated recordings, whose stages run in this process, with real git and DVC."""

import shutil
import subprocess
from contextlib import chdir
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from io import BytesIO
from pathlib import Path

import numpy as np
from dvc.repo import Repo

from medts import scaffold
from medts.registry.history_store import push_history, write_history_index
from medts.registry.storage import Storage
from medts.schemas import LABELS, SPLITS
from medts.stages.outputs import claim_outputs
from tests.own.files import noise
from tests.workspaces import EXPERIMENT_STAGES, Project

GIT_IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@localhost")


@cache
def make_recording(person, visit=0):
    """Return a .npy file whose signal is unique to `person` and `visit`."""
    buffer = BytesIO()
    np.save(buffer, noise((person, visit), samples=500).astype(np.float32))
    return buffer.getvalue()


@dataclass
class Study:
    """A person is an integer. The tests track people, whereas medts sees only their IDs and signals."""

    root: Path
    subject_ids: dict = field(default_factory=dict)  # By person.
    visits: dict = field(default_factory=dict)  # By person; another value replaces the person's recording.
    copies: dict = field(default_factory=dict)  # Subject ID -> the person whose recording is also listed under it.
    dataset: str = "mine"
    split_config: dict = field(default_factory=dict)
    preprocessing: dict = field(default_factory=dict)
    other_datasets: dict = field(default_factory=dict)  # Name -> its keys besides `source`.
    experiments: dict = field(default_factory=dict)

    @classmethod
    def create(cls, root):
        scaffold.create_workspace(root, "own-data")
        return cls(root)

    @property
    def project(self):
        return Project(self.root)

    @property
    def paths(self):
        return self.project.paths.dataset(self.dataset)

    def add_people(self, people):
        self.subject_ids |= {person: f"pt{person:03}" for person in people}

    def write_inputs(self):
        shutil.rmtree(self.root / "recordings", ignore_errors=True)
        (self.root / "recordings").mkdir()
        rows = [(f"{person}.npy", subject, person) for person, subject in self.subject_ids.items()]
        rows += [(f"{person}.copy.npy", subject, person) for subject, person in self.copies.items()]
        for file_name, _, person in rows:
            (self.root / "recordings" / file_name).write_bytes(make_recording(person, self.visits.get(person, 0)))
        lines = [f"{file_name},{subject},class{person % 2}\n" for file_name, subject, person in rows]
        (self.root / "labels.csv").write_text("file,subject,label\n" + "".join(lines))
        source = {"name": "folder", "task": "classification", "recordings": "recordings", "labels": "labels.csv"}
        datasets = {
            self.dataset: {"split": self.split_config, "preprocessing": self.preprocessing},
            **self.other_datasets,
        }
        own_datasets = {
            name: {"source": source | {"rate_hz": 250}, **deepcopy(keys)} for name, keys in datasets.items()
        }
        self.project.write_params({"own_datasets": own_datasets, "experiments": self.experiments})

    def run_stages(self, *stages):
        self.write_inputs()
        with chdir(self.root):
            claim_outputs(self.project.paths, "configure")
            self.project.run_stages()
            for stage in stages:
                for name in self.experiments if stage in EXPERIMENT_STAGES else (self.dataset, *self.other_datasets):
                    self.run_stage(stage, name)

    def run_stage(self, stage, name):
        claim_outputs(self.project.paths, stage, name)
        import_module(f"medts.stages.{stage}").run(self.project.paths, name)

    def run_split(self):
        """Run the stages up to `split`, and return `read_splits()`."""
        self.run_stages("download", "validate", "split")
        return self.read_splits()

    def read_splits(self, dataset=None):
        """Return the split of each (fold, person)."""
        paths = self.project.paths.dataset(dataset or self.dataset)
        rows = SPLITS.read(paths.splits).join(LABELS.read(paths.labels), on="subject").select("fold", "record", "split")
        return {(fold, int(record.partition(".")[0])): split_name for fold, record, split_name in rows.iter_rows()}

    def run_git(self, *arguments):
        command = ["git", *GIT_IDENTITY, *map(str, arguments)]
        return subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True).stdout

    def run_dvc(self, method, *arguments, **options):
        with chdir(self.root), Repo(str(self.root)) as repo:
            return getattr(repo, method)(*arguments, **options)

    def lock_split(self):
        """Record the split stage in `dvc.lock` and DVC's cache, as `dvc repro` does after running it."""
        self.run_dvc("commit", f"split-own@{self.dataset}", force=True)

    def commit_files(self):
        self.run_git("add", "--all")
        self.run_git("commit", "--allow-empty", "--message", "Update")

    def push_release_history(self):
        """Commit and push the history as `medts release` does."""
        write_history_index(self.project.paths)
        self.commit_files()
        with Repo(str(self.root)) as repo:
            push_history(self.project.paths, Storage(repo))

    def add_remote(self, directory):
        directory.mkdir(exist_ok=True)
        with (self.root / ".dvc" / "config").open("a") as file:
            file.write(f"    remote = shared\n['remote \"shared\"']\n    url = {directory}\n")

    def clone(self, root, *, other_machine=False):
        """Clone the workspace. With `other_machine`, the clone cannot read the origin's files."""
        self.run_git("clone", "--quiet", self.root, root)
        clone = replace(deepcopy(self), root=root)
        if other_machine:
            clone.run_git("remote", "set-url", "origin", root / "unmounted")
        scaffold.create_workspace(root, "own-data")
        return clone


def find_leaks(earlier_splits, later_splits):
    """Return each (fold, person) that `earlier_splits` holds out and `later_splits` trains."""
    return sorted(key for key, name in earlier_splits.items() if name != "train" and later_splits.get(key) == "train")
