"""One stage, described so that a worker can run it in a clone of the workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import Self

from pydantic import BaseModel
from ruamel.yaml import YAML

from medts.hashing import compute_fingerprint
from medts.layout import Workspace
from tasks.errors import FlowError
from tasks.graph import Stage, open_locked_repository


class Job(BaseModel):
    stage: str
    files: dict[str, str]
    """The content of the files that may have uncommitted edits, so that the clone need not be up to date."""
    stored: list[str]
    """The inputs that come from the DVC remote. Those of `train` contain no test data."""
    inputs: dict[str, str]
    """DVC's hash of every input, code included."""

    @classmethod
    def from_stage(cls, stage: Stage) -> Self:
        with open_locked_repository() as repo:
            outputs = [Path(out.fs_path) for name in stage.upstream for out in repo.stage.get_target(name).outs]
            lock = _extract_lock_entries(stage.upstream)
        inputs = _hash_inputs(stage.name)
        editable_paths = [Path("dvc.yaml"), Path("params.yaml"), *sorted(Path("nets").rglob("*.py"))]
        return cls(
            stage=stage.name,
            files={path.as_posix(): path.read_text(encoding="utf-8") for path in editable_paths} | {"dvc.lock": lock},
            stored=[path for path in inputs if any(map(Path(path).absolute().is_relative_to, outputs))],
            inputs=inputs,
        )

    @property
    def key(self) -> str:
        """A hash of the stage and its inputs, which is equal for two jobs with equal outputs."""
        return compute_fingerprint(self.stage, self.inputs)[:16]

    def get_marker_path(self, workspace: Workspace) -> Path:
        """Return the path of a file that exists in `workspace` only if that workspace submitted this job."""
        return workspace.scratch / "sent" / self.key

    @contextmanager
    def install_files(self) -> Iterator[None]:
        """Write `files` into the clone, and restore its own on exit so that `git pull` still works."""
        paths = {Path(name): text for name, text in self.files.items()}
        if external_paths := [path for path in paths if not path.resolve().is_relative_to(Path.cwd())]:
            raise FlowError(f"{external_paths[0]}: a job may only hold files of the workspace")
        original_contents = {path: path.read_bytes() for path in paths if path.exists()}
        try:
            for path, text in paths.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
            yield
        finally:
            for path in paths:
                if path in original_contents:
                    path.write_bytes(original_contents[path])
                else:
                    path.unlink(missing_ok=True)

    def require_same_inputs(self) -> None:
        """Raise `FlowError` if the worker's input hashes differ: the coordinator could not restore the result."""
        actual_hashes = _hash_inputs(self.stage)
        if changed_paths := [path for path in self.inputs if actual_hashes.get(path) != self.inputs[path]]:
            raise FlowError(
                f"{self.stage}: the worker and the coordinator differ in {', '.join(changed_paths)}. "
                "Install the same medts on both, and update the worker's clone."
            )


def _hash_inputs(stage: str) -> dict[str, str]:
    with open_locked_repository() as repo:
        return {dep.def_path: str(dep.get_hash().value) for dep in repo.stage.get_target(stage).deps}


def _extract_lock_entries(stages: tuple[str, ...]) -> str:
    """Return the `dvc.lock` entries of `stages`. The full file can exceed Prefect's parameter size limit."""
    yaml, text = YAML(typ="safe"), StringIO()
    locked = yaml.load(Path("dvc.lock"))["stages"] if stages else {}
    yaml.dump({"schema": "2.0", "stages": {name: locked[name] for name in stages}}, text)
    return text.getvalue()
