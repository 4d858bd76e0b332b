"""Versions of the split history: their IDs, their files in a git directory, and their references in git."""

import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from medts.datasets.split_history import DatasetHistory, PartitionAssignment
from medts.errors import ConfigError
from medts.layout import RELATIVE_PATHS, Workspace
from medts.registry.git import run_git

LOCK_FILE = "dvc.lock"
VERSION_ID = re.compile(r"^[\w-]+/[0-9a-f]{32}\b", re.MULTILINE)
"""`<dataset>/<MD5 of the content>`. The MD5 is also the version's address in DVC's cache and remote."""

_SUFFIX = ".json.gz"
_SPLIT_STAGE = re.compile(r"^  split(?:-own)?@([\w-]+):\n((?:    .*\n?)+)", re.MULTILINE)


@dataclass(frozen=True)
class HistoryVersion:
    """The content of a `split-history.json`, or of a `places.json` from 0.2.0."""

    dataset: str
    content: bytes

    @cached_property
    def id(self) -> str:
        return f"{self.dataset}/{hashlib.md5(self.content, usedforsecurity=False).hexdigest()}"

    @cached_property
    def parsed_content(self) -> DatasetHistory | PartitionAssignment | None:
        """None if `content` is in neither format."""
        for model in (DatasetHistory, PartitionAssignment):
            with suppress(ValidationError):
                return model.model_validate_json(self.content)
        return None

    @cached_property
    def history(self) -> DatasetHistory:
        """The parsed `content`, with this version added to its `names` and `ancestors`."""
        history = self.parsed_content or DatasetHistory()
        if isinstance(history, PartitionAssignment):
            history = DatasetHistory.from_assignment_file(history)
        return history.model_copy(
            update={"names": {*history.names, self.dataset}, "ancestors": {*history.ancestors, self.id}}
        )


class VersionDirectory:
    """An append-only directory of versions, inside the git directory but not in any git object.

    No checkout, reset, `git clean` or DVC command changes it, and all branches and worktrees share it.
    """

    def __init__(self, root: Path) -> None:
        self.path = root / RELATIVE_PATHS.scratch / "split-history"
        if is_in_git(root):
            git_directory = run_git(root, "rev-parse", "--git-common-dir")
            self.path = root / git_directory / "medts" / run_git(root, "rev-parse", "--show-prefix") / "split-history"

    def list_ids(self) -> list[str]:
        """Return the IDs of the stored versions, newest first."""
        paths = sorted(self.path.glob(f"*/*{_SUFFIX}"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
        return [f"{path.parent.name}/{path.name.removesuffix(_SUFFIX)}" for path in paths]

    def read_version(self, version_id: str) -> HistoryVersion | None:
        """Return the version `version_id`, or None if its file is absent or corrupt."""
        with suppress(FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
            return verify_version(version_id, gzip.decompress((self.path / f"{version_id}{_SUFFIX}").read_bytes()))
        return None

    def write_version(self, version: HistoryVersion) -> None:
        if not self.read_version(version.id):
            write_atomically(self.path / f"{version.id}{_SUFFIX}", gzip.compress(version.content, compresslevel=1))


def verify_version(version_id: str, content: bytes) -> HistoryVersion | None:
    """Return `content` as a version, or None if its MD5 is not that of `version_id`."""
    version = HistoryVersion(version_id.partition("/")[0], content)
    return version if version.id == version_id else None


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f"{path.name}.partial")
    with partial_path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial_path.replace(path)


def is_in_git(root: Path) -> bool:
    """Return whether `root` is the top of a git work tree, or a DVC repository inside one."""
    directories = [root, *root.resolve().parents] if (root / ".dvc").is_dir() else [root]
    return any((directory / ".git").exists() for directory in directories)


def find_main_root(workspace: Workspace) -> Path:
    """Return the root of `workspace`, or of its parent if it is a temporary copy made by `dvc exp run --temp`."""
    dvc_root = Path(os.environ.get("DVC_ROOT", workspace.root))
    return (
        dvc_root if workspace.root.resolve().is_relative_to((dvc_root / ".dvc" / "tmp").resolve()) else workspace.root
    )


def find_local_origins(root: Path) -> Iterator[VersionDirectory]:
    """Yield the version directory of each git remote of `root` that is a work tree on this machine."""
    for remote in run_git(root, "remote").split() if is_in_git(root) else ():
        with suppress(ConfigError, OSError):  # The versions of an unreadable origin are reported as missing.
            origin_root = root / run_git(root, "remote", "get-url", remote).removeprefix("file://").removesuffix(
                "/.git"
            )
            if is_in_git(origin_root):
                yield VersionDirectory(origin_root)


@dataclass(frozen=True)
class VersionReferences:
    """The IDs of the versions that a workspace knows to exist, newest first."""

    history_ids: list[str]
    places_ids: list[str]  # Of each places.json that 0.2.0 wrote.

    @classmethod
    def parse(cls, text: str) -> "VersionReferences":
        """Find the references in any concatenation of `dvc.lock` files and history indexes.

        Regular expressions replace a YAML parser, which takes about 0.1 s for each commit's `dvc.lock`.
        """
        history_ids, places_ids = VERSION_ID.findall(text), []
        for name, stage_text in _SPLIT_STAGE.findall(text):
            paths = RELATIVE_PATHS.dataset(name)
            if md5 := _find_output_md5(stage_text, paths.split_history):
                history_ids.append(f"{name}/{md5}")
            elif md5 := _find_output_md5(stage_text, paths.places):
                places_ids.append(f"{name}/{md5}")
        return cls(list(dict.fromkeys(history_ids)), list(dict.fromkeys(places_ids)))

    @classmethod
    def read_working_tree(cls, workspace: Workspace) -> "VersionReferences":
        paths = (workspace.root / LOCK_FILE, workspace.history_index)
        return cls.parse("\n".join(path.read_text(encoding="utf-8") for path in paths if path.exists()))

    @classmethod
    def read_commits(cls, root: Path) -> "VersionReferences":
        """Read the commits of all branches, tags, stashes and DVC experiments."""
        if not is_in_git(root):
            return cls([], [])
        paths = (LOCK_FILE, RELATIVE_PATHS.history_index.as_posix())
        objects = run_git(root, "rev-list", "--all", "--full-history", "--objects", "--", *paths).splitlines()
        blob_ids = [line.split()[0] for line in objects if line.endswith(paths)]
        return cls.parse(run_git(root, "show", *blob_ids) if blob_ids else "")


def _find_output_md5(stage_text: str, path: Path) -> str | None:
    match = re.search(rf"- path: {re.escape(path.as_posix())}\n(?: +hash: md5\n)? +md5: '?([0-9a-f]{{32}})", stage_text)
    return match[1] if match else None
