"""The files that each stage writes, and the check that no other file is at a stage's output paths."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

from medts.layout import Workspace
from medts.ownership import OutputFormat, require_owned

# Stage -> each of its `outs` in `dvc.yaml` -> glob patterns of the files in that directory, or none for a single file.
type OutputTable = dict[str, dict[str, tuple[str, ...]]]

WORKSPACE_OUTPUTS: OutputTable = {
    "configure": {
        "plan": (
            *("contents.json", "mirror.json", "experiments/*.json"),
            *(f"datasets/*/{name}.json" for name in ("source", "checks", "split", "preprocessing")),
        )
    },
    "report": {"reports/index.html": (), "reports/metrics.json": (), "reports/curves": ("*.csv",)},
}
DATASET_OUTPUTS: OutputTable = {
    "download": {"data/{}/raw": ("**/files.zip", "files.json"), "data/{}/provenance.json": ()},
    "validate": {
        "data/{}/validated": (
            *("recordings.parquet", "labels.parquet", "waves.parquet", "findings.parquet"),
            *("cohort.json", "validation.json", "identities.json"),
        )
    },
    "convert": {"data/{}/signals": ("part[0-9]*.parquet",)},
    "split": {"data/{}/splits.parquet": (), "data/{}/places.json": (), "data/{}/split-history.json": ()},
    "windows": {
        "data/{}/windows": ("shape.json", "*/fold*/index.parquet", "*/fold*/signals.npy", "*/fold*/targets.npy")
    },
}
EXPERIMENT_OUTPUTS: OutputTable = {
    "train": {"runs/{}/trained": ("seed*-fold*.safetensors", "history.parquet", "summary.json", "blueprint.json")},
    "predict": {"runs/{}/predictions": ("predictions.parquet", "features.parquet")},
    "evaluate": {"runs/{}/evaluation": ("scores.json", "details.json", "draws.npy")},  # Format 1 has draws.npy.
    "publish": {
        "models/{}": ("README.md", "SHA256SUMS", "manifest.json", "weights.safetensors"),
        "runs/{}/manifest.json": (),
        "runs/{}/subjects.parquet": (),
    },
}
OUTPUTS = WORKSPACE_OUTPUTS | DATASET_OUTPUTS | EXPERIMENT_OUTPUTS

INTERNAL_DIRECTORIES = {
    output.format("*"): patterns
    for stage in ("validate", "convert", "windows", "train", "predict", "evaluate")
    for output, patterns in OUTPUTS[stage].items()
}
"""The output directories without `persist`. `.dvcignore` hides every other file in them from DVC."""

TEMPORARY_FILE = re.compile(r".*\.(part|partial)|\.tmp\w+|\..*\.tmp")
"""The name of a file that medts, safetensors or DVC is writing, or was writing when it was killed."""
FILE_MANAGER_FILES = (".DS_Store", "Thumbs.db")


def claim_outputs(workspace: Workspace, stage: str, name: str = "") -> None:
    """Check the outputs of all stages, then record that those of `stage` belong to medts.

    The check covers all stages because DVC deletes an output without `persist` before its own stage starts. `name` is
    the stage's dataset or experiment. `configure` checks the others itself, once it has parsed their names.
    """
    outputs = _expand_outputs({stage: OUTPUTS[stage]}, [name])
    _require_owned_files(workspace, outputs)
    if stage != "configure" and workspace.contents.exists():
        contents = json.loads(workspace.contents.read_bytes())
        require_owned_outputs(workspace, contents["datasets"], contents["experiments"])
    for output in outputs:
        _record_claim(workspace, output)


def require_owned_outputs(workspace: Workspace, dataset_names: Iterable[str], experiment_names: Iterable[str]) -> None:
    """Raise `ConfigError` if a stage of these datasets or experiments would delete a file that medts did not write."""
    outputs = _expand_outputs(WORKSPACE_OUTPUTS, [""])
    outputs |= _expand_outputs(DATASET_OUTPUTS, dataset_names) | _expand_outputs(EXPERIMENT_OUTPUTS, experiment_names)
    _require_owned_files(workspace, outputs)


def is_in_internal_directory(relative_path: Path) -> bool:
    """Return whether `relative_path` is, or is inside, a match of `INTERNAL_DIRECTORIES`."""
    paths = (relative_path, *relative_path.parents)
    return any(path.full_match(pattern) for path in paths for pattern in INTERNAL_DIRECTORIES)


def _expand_outputs(table: OutputTable, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the file patterns of each output in `table`, by its path for each of `names`."""
    return {
        output.format(name): patterns
        for name in names
        for outputs in table.values()
        for output, patterns in outputs.items()
    }


def _require_owned_files(workspace: Workspace, outputs: dict[str, tuple[str, ...]]) -> None:
    """A file belongs to medts if a stage has written its output before, and if the stage writes that file name."""
    read_locked_outputs = cache(partial(_read_locked_outputs, workspace))
    for output, patterns in outputs.items():
        output_path = workspace.root / output
        correction = f"{output} is the output of a stage. Move the file, or rename the dataset or experiment."
        if not (files := list(_list_files(output_path))):
            continue
        if not _get_claim_path(workspace, output).exists():
            if output in read_locked_outputs():  # Pulled, restored from the run cache, or from an earlier version.
                _record_claim(workspace, output)
            else:
                require_owned(files, lambda _: False, correction)
        require_owned(files, partial(_is_stage_file, output_path, patterns), correction)


def _is_stage_file(output_path: Path, patterns: tuple[str, ...], file: Path) -> bool:
    if file == output_path:
        return not patterns
    if TEMPORARY_FILE.fullmatch(file.name):
        return True
    if file.suffix == ".csv" and not OutputFormat.LEARNING_CURVE.matches(file):
        return False
    return any(map(file.relative_to(output_path).full_match, patterns))


def _list_files(output_path: Path) -> Iterator[Path]:
    """Yield `output_path` if it is a file, or else the files below it. A link to a directory counts as a file."""
    if output_path.is_file():
        yield output_path
    for directory, _, file_names in output_path.walk():
        yield from (directory / name for name in sorted(file_names) if name not in FILE_MANAGER_FILES)


def _read_locked_outputs(workspace: Workspace) -> set[str]:
    """Return the paths of all outputs in `dvc.lock`."""
    from ruamel.yaml import YAML

    lock_path = workspace.root / "dvc.lock"
    if not lock_path.exists():
        return set()
    stages = YAML(typ="safe").load(lock_path)["stages"]
    return {output["path"] for stage in stages.values() for output in stage.get("outs", ())}


def _get_claim_path(workspace: Workspace, output: str) -> Path:
    return workspace.scratch / "outputs" / f"{quote(output, safe='')}.claim"


def _record_claim(workspace: Workspace, output: str) -> None:
    """A claim outlasts the entry in `dvc.lock`, which a failed stage lacks and which git can rewind."""
    claim_path = _get_claim_path(workspace, output)
    claim_path.parent.mkdir(parents=True, exist_ok=True)
    claim_path.touch()
