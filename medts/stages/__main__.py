"""`python -m medts.stages STAGE [NAME]`: the command that `dvc.yaml` runs, in a workspace's root.

Under DVC the name comes from the stage's address, such as `train@small`, so that no shell ever reads it.
"""

import os
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from medts.console import handle_command_errors, reduce_garbage_collection
from medts.layout import Workspace
from medts.stages.outputs import claim_outputs


def main(stage: str, *names: str) -> None:
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # or it reads every installed package's entry points
    workspace = Workspace(Path())
    with ExitStack() as stack:
        if address := os.environ.get("DVC_STAGE"):
            from medts.stages.guard import guard_stage

            stack.enter_context(guard_stage(workspace))
            names = tuple(address.split("@", 1)[1:])
        claim_outputs(workspace, stage, *names)
        import_module(f"medts.stages.{stage}").run(workspace, *names)


if __name__ == "__main__":
    reduce_garbage_collection()
    with handle_command_errors():
        main(*sys.argv[1:])
