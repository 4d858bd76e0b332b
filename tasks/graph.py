"""Ask DVC for the graph in `dvc.yaml`, and for its stale stages."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.repo import Repo, lock_repo

from tasks.errors import FlowError


@dataclass(frozen=True)
class Stage:
    name: str
    upstream: tuple[str, ...] = ()
    outputs: tuple[Path, ...] = ()
    uses_device: bool = False
    """From `meta.device`: the stage uses a GPU, or else a core for each torch thread."""
    portable: bool = False
    """From `meta.portable`: a remote run sends it to the `gpu` pool."""


@contextmanager
def open_locked_repository() -> Iterator[Repo]:
    """Yield the workspace's DVC repository, locked against other DVC commands."""
    try:
        with Repo(_wait_for_lock=True) as repo, lock_repo(repo):
            yield repo
    except DvcException as error:
        raise FlowError(f"DVC: {error}") from None


def find_due_stages() -> dict[str, Stage]:
    """Return the stale stages and their descendants in topological order. No stage may be running."""
    with open_locked_repository() as repo:
        stale, graph = repo.status(), repo.index.graph
        due: dict[str, Stage] = {}
        for stage in TopologicalSorter(graph.adj).static_order():
            upstream, meta = tuple(parent.addressing for parent in graph.adj[stage]), stage.meta or {}
            if stage.addressing in stale or due.keys() & upstream:
                outputs = tuple(Path(out.fs_path) for out in stage.outs)
                due[stage.addressing] = Stage(
                    stage.addressing, upstream, outputs, bool(meta.get("device")), bool(meta.get("portable"))
                )
    return due
