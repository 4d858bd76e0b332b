"""`medts inspect`."""

import json
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from medts.console import escape_unprintable
from medts.datasets.own.options import FolderOptions
from medts.errors import ConfigError
from medts.options import get_by_name
from medts.signals.preprocessing import Task

if TYPE_CHECKING:
    from medts.datasets.own.inspection import Inspection


def inspect(
    paths: Annotated[list[Path] | None, Parameter(negative=())] = None,
    /,
    *,
    labels: Path | None = None,
    dataset: str | None = None,
    task: Task | None = None,
    channels: Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())] = None,
    show_all: Annotated[bool, Parameter(name="--all", negative=())] = False,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
    options: Annotated[FolderOptions | None, Parameter(name="*", group="Reading the folder", negative=())] = None,
) -> None:
    """List the contents of your files and the reason for each exclusion. Exits with 1 if validation would fail.

    Parameters
    ----------
    paths
        Recordings, or directories of them.
    labels
        A label sheet, a BIDS participants.tsv, a table of waves, or a directory of WFDB wave annotations.
    dataset
        In place of paths and options: one of this workspace's own_datasets, with its settings in params.yaml.
    task
        The task to validate the recordings for. Default: inferred from the labels, otherwise classification.
    channels
        The channels to use. Default: the good EEG or ECG channels of most recordings; in delineation, each ECG lead.
    show_all
        List every recording. Default: counts by cause, if the list does not fit on one screen.
    as_json
        Print everything as JSON.
    """
    from medts.datasets.own.inspection import inspect_paths

    if paths and not dataset:
        inspection = inspect_paths(paths, labels, options or FolderOptions(), task, channels)
    elif dataset and not (paths or labels or task or channels or options):
        inspection = _inspect_dataset(dataset)
    else:
        raise ConfigError("expected either files and directories to inspect, or --dataset NAME with no other settings.")
    if as_json:
        print(json.dumps(inspection, default=vars, indent=2))
    else:
        _print_inspection(inspection, show_all=show_all)
    if inspection.problem:
        raise SystemExit(1)


def _inspect_dataset(name: str) -> Inspection:
    from medts import params
    from medts.datasets.own.folder import Folder
    from medts.datasets.own.inspection import inspect_source
    from medts.layout import Workspace
    from medts.registry.history_store import load_exclusion_history

    load_history = partial(load_exclusion_history, Workspace(Path()), name)
    datasets = params.load_params(Workspace(Path()).params).datasets
    local_sources = {key: dataset.source for key, dataset in datasets.items() if isinstance(dataset.source, Folder)}
    return inspect_source(get_by_name("own dataset", name, local_sources), datasets[name].requirements, load_history)


def _print_inspection(inspection: Inspection, *, show_all: bool) -> None:
    from rich.console import Console
    from rich.segment import Segment, Segments

    from medts.cli.inspection_text import format_inspection

    console = Console()
    lines = format_inspection(inspection, console.width, show_all=show_all)
    for style, group in groupby(lines, key=attrgetter("style")):  # rich takes 50 µs to lay out a line
        text = "".join(f"{escape_unprintable(line.text)}\n" for line in group)
        console.print(Segments([Segment(text, console.get_style(style))]), crop=False)
