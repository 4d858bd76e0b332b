"""The failed and skipped stages of a rebuild, which determine the outputs on disk that are current."""

import json
from dataclasses import dataclass
from pathlib import Path

from medts.layout import Workspace
from tasks.errors import FlowError
from tasks.graph import Stage


@dataclass(frozen=True)
class RebuildResult:
    workspace: Workspace
    failed: list[Stage]
    skipped: list[Stage]
    """The stages downstream of a failed stage."""

    def list_validated_datasets(self) -> list[str]:
        """Return the datasets whose `validate` stage ran, whether it passed or failed."""
        names = self._read_planned_names("datasets")
        return [name for name in names if _is_current_output(self.workspace.dataset(name).findings, self.skipped)]

    def list_finished_experiments(self) -> list[str]:
        """Return the experiments whose bundle is current."""
        names = self._read_planned_names("experiments")
        return [
            name
            for name in names
            if _is_current_output(self.workspace.experiment(name).bundle, self.failed + self.skipped)
        ]

    def require_success(self) -> None:
        if self.failed:
            consequence = f", so {_join_stage_names(self.skipped)} did not run" if self.skipped else ""
            raise FlowError(f"{_join_stage_names(self.failed)} failed{consequence}")

    def _read_planned_names(self, section: str) -> list[str]:
        contents_path = self.workspace.contents
        return json.loads(contents_path.read_bytes())[section] if contents_path.exists() else []


def _is_current_output(path: Path, unfinished_stages: list[Stage]) -> bool:
    return path.exists() and not any(
        path.is_relative_to(output) for stage in unfinished_stages for output in stage.outputs
    )


def _join_stage_names(stages: list[Stage]) -> str:
    return ", ".join(stage.name for stage in stages)
