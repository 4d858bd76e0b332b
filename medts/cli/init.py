"""`medts init`."""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def init(
    directory: Path,
    /,
    *,
    preset: str = "demo",
    mirror: Path | None = None,
    upgrade: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Create a workspace.

    Parameters
    ----------
    directory
        The workspace's root directory.
    preset
        The `params.yaml` to start from: demo, delineator, own-data, ludb, ptbxl, medts-ttt-paper, r-u-net-paper or
        shipped-delineator.
    mirror
        A directory that contains `<dataset>.zip` or `<dataset>/`, and replaces the downloads.
    upgrade
        Upgrade an existing workspace to the installed medts. This replaces `dvc.yaml` and medts's flows and tasks.
    """
    from medts import scaffold

    if upgrade:
        backup_directory = scaffold.upgrade_workspace(directory, mirror)
        print(f"The workspace is upgraded. The files that were replaced are in {backup_directory}. Now run:")
    else:
        scaffold.create_workspace(directory, preset, mirror)
        print("The workspace is ready. Review params.yaml, then run:")
    print(f"  cd {shlex.quote(str(directory))} && dvc repro")
