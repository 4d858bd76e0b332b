"""A workspace's split history: load every reachable version, and raise an error if a known one is unreachable."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from medts.datasets.split_config import SplitConfig
from medts.datasets.split_history import DatasetHistory, SignalsBySubject, find_lineage, merge_related_histories
from medts.datasets.summaries import Cohort, Identities
from medts.errors import DataError, DownloadError
from medts.layout import Workspace
from medts.registry.history_versions import (
    VERSION_ID,
    HistoryVersion,
    VersionDirectory,
    VersionReferences,
    find_local_origins,
    find_main_root,
    write_atomically,
)
from medts.schemas import SPLITS

if TYPE_CHECKING:  # Importing DVC takes a second, and is needed only if a version is not on this machine.
    from medts.registry.history_remote import HistoryRemote
    from medts.registry.storage import Storage


class HistoryStore:
    """The versions of a workspace's split history. Only `save` writes.

    They are read from the git directory, from `data/`, and from git remotes on this machine. Any other version that a
    `dvc.lock` or a release refers to, in any commit, is fetched from DVC's cache or remote.

    Parameters
    ----------
    fetch_old_places
        Also fetch each `places.json` that 0.2.0 committed. `dvc gc` may have deleted those, so none is required.
    """

    def __init__(self, workspace: Workspace, *, fetch_old_places: bool = True) -> None:
        self.workspace = workspace
        self.versions: dict[str, HistoryVersion] = {}
        """By ID. A version may be omitted if a later version of the same dataset includes it."""
        self._root = find_main_root(workspace)
        self._directory = VersionDirectory(self._root)
        self._superseded_ids: set[str] = set()
        self._included_ids: set[str] = set()

        known_ids = []
        for directory in (self._directory, *find_local_origins(self._root)):
            for version_id in directory.list_ids():
                known_ids.append(version_id)
                if version_id not in self._superseded_ids:
                    self._add_version(directory.read_version(version_id))
        for version in _read_stage_outputs(workspace):
            self._add_version(version)

        working, committed = VersionReferences.read_working_tree(workspace), VersionReferences.read_commits(self._root)
        self._required_ids = list(dict.fromkeys([*working.history_ids, *committed.history_ids, *known_ids]))
        self._locked_places_ids = working.places_ids
        old_places_ids = [*working.places_ids, *committed.places_ids] if fetch_old_places else []
        self._remote_error: DownloadError | None = None
        for version_id in dict.fromkeys([*self._required_ids, *old_places_ids]):
            if version_id not in self._included_ids and version_id not in self._lost_ids and self._remote:
                self._add_version(self._remote.fetch_version(version_id))
                self._remote_error = self._remote.error

    def merge_related(
        self, name: str, signals_by_subject: SignalsBySubject, classes: tuple[str, ...] | None
    ) -> DatasetHistory:
        """Return the history that applies to the dataset `name`; see `merge_related_histories`."""
        histories = [version.history for version in self.versions.values()]
        if not find_lineage(histories, name):
            ignored_names = {
                other for other in self._configured_names if self._get_independence_marker(name, other).exists()
            }
            histories = [history for history in histories if not history.names & ignored_names]
        return merge_related_histories(histories, name, signals_by_subject, classes, self._configured_names)

    def build_version(self, name: str, history: DatasetHistory) -> HistoryVersion:
        """Return `history` as a version of the dataset `name`: an existing one, if it adds nothing to that."""
        for version in self.versions.values():
            if version.dataset == name and version.history == history:
                return version
        return HistoryVersion(name, history.serialise())

    def require_complete(self, name: str, recomputed: Iterable[HistoryVersion] = ()) -> None:
        """Raise `DataError` if a version that may concern the dataset `name` is known and cannot be reached.

        A version in `recomputed` is not missing: an unchanged cohort that was split only once gives the same bytes.
        The error is a `DownloadError` if the remote failed.
        """
        has_history = bool(find_lineage([version.history for version in self.versions.values()], name))
        places_ids = [
            version_id for version_id in self._locked_places_ids if not has_history or version_id.startswith(f"{name}/")
        ]
        resolved_ids = self._included_ids | self._lost_ids | {version.id for version in recomputed}
        other_names = self._configured_names - {name}
        missing_ids = [
            version_id
            for version_id in (*self._required_ids, *places_ids)
            if version_id not in resolved_ids and version_id.partition("/")[0] not in other_names
        ]
        if not missing_ids:
            return
        message = (
            f"{name}: the split history is incomplete, so former test subjects could enter training. In the workspace "
            "that made the versions below, run `dvc push` or `medts release`; here, configure the same DVC remote. "
            f"If they are permanently lost, add these lines to {self.workspace.lost_history.name}:\n"
        ) + "\n".join(missing_ids)
        if self._remote_error:
            raise DownloadError(f"{self._remote_error}\n{message}")
        raise DataError(message)

    def save(self, new_version: HistoryVersion | None = None) -> None:
        """Append the versions that were found elsewhere, and `new_version`, to the git directory."""
        for version in self.versions.values():
            self._directory.write_version(version)
        if new_version is None:
            return
        if not new_version.history.ancestors - {new_version.id} and new_version.id not in self.versions:
            # Datasets whose first splits run together ignore each other, or the result would depend on their order.
            split_names = {version.dataset for version in self.versions.values()}
            for other_name in self._configured_names - split_names - {new_version.dataset}:
                write_atomically(self._get_independence_marker(other_name, new_version.dataset), b"")
        self._directory.write_version(new_version)

    def _add_version(self, version: HistoryVersion | None) -> None:
        if version and version.id not in self._superseded_ids and version.parsed_content:
            self.versions[version.id] = version
            ancestors = version.history.ancestors
            self._included_ids |= ancestors
            self._superseded_ids.update(
                ancestor for ancestor in ancestors if ancestor.startswith(f"{version.dataset}/")
            )

    def _get_independence_marker(self, name: str, ignored_name: str) -> Path:
        return self._directory.path / name / f"ignores-{ignored_name}"

    @cached_property
    def _configured_names(self) -> set[str]:
        path = self.workspace.contents
        return set(json.loads(path.read_bytes())["datasets"]) if path.exists() else set()

    @cached_property
    def _lost_ids(self) -> set[str]:
        path = self.workspace.lost_history
        return set(VERSION_ID.findall(path.read_text(encoding="utf-8-sig"))) if path.exists() else set()

    @cached_property
    def _remote(self) -> "HistoryRemote | None":
        if not (self._root / ".dvc").is_dir() or not find_spec("dvc"):  # `medts inspect` runs without DVC.
            return None
        from dvc.repo import Repo

        from medts.registry.history_remote import HistoryRemote
        from medts.registry.storage import Storage

        return HistoryRemote(Storage(Repo(str(self._root))))


@contextmanager
def lock_history(workspace: Workspace) -> Iterator[None]:
    """Serialise updates, so that concurrent stages and experiments assign a new subject only once."""
    from filelock import FileLock

    with FileLock(VersionDirectory(find_main_root(workspace)).path / ".lock"):
        yield


def import_history(workspace: Workspace) -> HistoryStore:
    """Copy every reachable version, including the `places.json` files of 0.2.0, into the git directory."""
    with lock_history(workspace):
        store = HistoryStore(workspace)
        store.save()
    return store


def write_history_index(workspace: Workspace) -> Path | None:
    """Write the IDs of the latest versions to a file for a release to commit, and return its path.

    A clone thus learns of versions that no committed `dvc.lock` has, such as those of a discarded experiment. Without
    any version, write nothing and return None.
    """
    versions = import_history(workspace).versions
    included_ids = {ancestor for version in versions.values() for ancestor in version.history.ancestors - {version.id}}
    if not (latest_ids := sorted(versions.keys() - included_ids)):
        return None
    write_atomically(workspace.history_index, "".join(f"{version_id}\n" for version_id in latest_ids).encode())
    return workspace.history_index


def push_history(workspace: Workspace, storage: "Storage") -> None:
    """Send the latest versions, and those that any commit refers to, to the DVC remote."""
    from medts.registry.history_remote import HistoryRemote

    versions, directory = import_history(workspace).versions, VersionDirectory(workspace.root)
    committed_ids = VersionReferences.read_commits(workspace.root).history_ids
    older_versions = (directory.read_version(version_id) for version_id in committed_ids if version_id not in versions)
    HistoryRemote(storage).push_versions([*versions.values(), *filter(None, older_versions)])


def load_exclusion_history(workspace: Workspace, name: str, signals_by_subject: SignalsBySubject) -> DatasetHistory:
    """Return the history in which to look up the `split.exclude` entries of the dataset `name`."""
    return HistoryStore(workspace).merge_related(name, signals_by_subject, classes=None)


def require_current_split(workspace: Workspace, name: str) -> None:
    """Raise `DataError` if the dataset's `splits.parquet` trains a subject whom the history holds out.

    DVC can restore an old split, and regard it as up to date, after the history has gained a conflicting version. A
    remote worker has no split to check; the coordinator checks it before it publishes the model.
    """
    paths = workspace.dataset(name)
    if not all(path.exists() for path in (paths.split_plan, paths.identities, paths.splits)):
        return
    split, signals_by_subject = (
        SplitConfig.load(paths.split_plan),
        Identities.load(paths.identities).group_signals(used_only=True),
    )
    store = HistoryStore(workspace, fetch_old_places=False)
    history = store.merge_related(name, signals_by_subject, Cohort.load(paths.cohort).classes)
    rows = [(row["fold"], row["subject"], row["split"]) for row in SPLITS.read_arrow(paths.splits).to_pylist()]
    if leaked_subjects := split.find_leaked_subjects(
        rows, history.find_partitions(split.history_key, signals_by_subject)
    ):
        raise DataError(
            f"{paths.splits}: trains on {len(leaked_subjects)} subjects that another branch, clone or experiment held "
            f"out, such as {leaked_subjects[0]}. Delete this file and run `dvc repro` to split again."
        )


def _read_stage_outputs(workspace: Workspace) -> Iterator[HistoryVersion]:
    """Yield each dataset's `split-history.json`, or its `places.json` if it has none, as after 0.2.0."""
    for directory in sorted((workspace.root / "data").glob("*/")):
        paths = workspace.dataset(directory.name)
        for path in (paths.split_history, paths.places):
            if path.is_file():
                version = HistoryVersion(directory.name, path.read_bytes())
                if VERSION_ID.fullmatch(version.id):
                    yield version
                break
