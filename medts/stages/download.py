"""Download a dataset's raw files into the workspace, or list the files of a local source."""

import json
import shutil
from pathlib import Path

from medts.datasets.summaries import Provenance
from medts.datasets.table import load_source
from medts.errors import ConfigError
from medts.hashing import compute_tree_sha256
from medts.layout import Workspace
from medts.privacy import require_ignored_by_git


def run(workspace: Workspace, name: str) -> None:
    """Fetch the dataset `name` of `workspace`, and write its provenance."""
    paths = workspace.dataset(name)
    source = load_source(paths.source_plan)
    mirror = json.loads(workspace.mirror_plan.read_bytes())
    mirrored = bool(mirror) and not source.local and not source.about.simulated
    mirror_directory = workspace.root / Path(mirror).expanduser() if mirrored else None
    if mirror_directory and not mirror_directory.is_dir():
        raise ConfigError(
            f"params.yaml: mirror: expected a directory at {mirror}, found none. Correct the path, link a mirror with "
            "`medts init . --mirror DIRECTORY`, or set `mirror: null` to download the data."
        )
    if source.local:
        require_ignored_by_git(workspace.root, [getattr(source, key) for key in ("recordings", "labels")])
    scratch = workspace.scratch / "downloads" / source.name
    shutil.rmtree(paths.raw, ignore_errors=True)
    for directory in (paths.raw, scratch):
        directory.mkdir(parents=True, exist_ok=True)
    source.fetch(paths.raw, mirror_directory, scratch)
    hashes = compute_tree_sha256(paths.raw) | source.hashes_outside_raw()
    Provenance(about=source.about, mirrored=mirrored, sha256=hashes).save(paths.provenance)
