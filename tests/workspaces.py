"""Workspaces for tests, driven through the commands that users type."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

from ruamel.yaml import YAML

from medts.layout import Workspace

ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "DO_NOT_TRACK": "1",
}

DATASET_STAGES = ("download", "validate", "convert", "split", "windows")
EXPERIMENT_STAGES = ("train", "predict", "evaluate", "publish")


def make_tiny_params():
    """One dataset and one experiment that take a few seconds."""
    return {
        "datasets": {"eeg": {"source": {"name": "simulated_eeg", "subjects": 15, "seconds": 4}}},
        "own_datasets": {},
        "experiments": {"small": {"dataset": "eeg", "model": "compact_classifier", "training": {"epochs": 2}}},
    }


def parse_executed_stages(output):
    return re.findall(r"Running stage '(.+)'", output)


@dataclass
class Project:
    root: Path
    environment: dict = field(default_factory=ENVIRONMENT.copy, repr=False)

    @classmethod
    def create(cls, root, preset="demo", mirror=None, params=None):
        command = ["medts", "init", root, "--preset", preset, *(["--mirror", mirror] if mirror else [])]
        subprocess.run(command, env=ENVIRONMENT, check=True, capture_output=True)
        project = cls(root)
        if params:
            project.write_params(params)
        return project

    @property
    def paths(self):
        return Workspace(self.root)

    @property
    def metrics(self):
        return json.loads((self.root / "reports" / "metrics.json").read_text())

    def read_params(self):
        return YAML(typ="safe").load(self.root / "params.yaml")

    def write_params(self, params):
        YAML(typ="safe").dump(params, self.root / "params.yaml")

    def copy(self, folder):
        return replace(self, root=shutil.copytree(self.root, folder, symlinks=True))

    def run(self, *command, check=True, **variables):
        """Run a command in the workspace. Its `stdout` holds standard error too."""
        output = {"text": True, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        result = subprocess.run(command, cwd=self.root, env=self.environment | variables, **output)
        assert not (check and result.returncode), result.stdout
        return result

    def repro(self, *targets):
        """Run `dvc repro`, and give the stages that ran."""
        return parse_executed_stages(self.run("dvc", "repro", *targets).stdout)

    def run_stages(self, *stages):
        """Run stages in this process, for every dataset or experiment: far quicker than through DVC."""
        from medts.stages.outputs import claim_outputs  # Not at the top: the CUDA tests import this on Python 3.12.

        claim_outputs(self.paths, "configure")
        import_module("medts.stages.configure").run(self.paths)
        contents = json.loads(self.paths.contents.read_text())
        for stage in stages:
            for name in contents["datasets" if stage in DATASET_STAGES else "experiments"]:
                claim_outputs(self.paths, stage, name)
                import_module(f"medts.stages.{stage}").run(self.paths, name)
