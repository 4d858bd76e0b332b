"""A stage that a test steers through files: `toy_stage.py NAME INPUT`, under the same guard as the real ones."""

import subprocess
import sys
import time
from pathlib import Path

from medts.console import handle_command_errors
from medts.layout import Workspace
from medts.stages.guard import guard_stage

if __name__ == "__main__":
    name, source = sys.argv[1:]
    hold, codes, output = Path(f"{name}.hold"), Path(f"{name}.exit"), Path(f"{name}.out")
    with handle_command_errors(), guard_stage(Workspace(Path())):
        text = Path(source).read_text().strip()
        output.write_text("half")
        child = subprocess.Popen(["sleep", "600"])
        with Path("started.log").open("a") as log:
            log.write(f"{name}\n")
        sys.stderr.write(f"{name} is at work on [bold]\x1b[2J\n")
        while hold.exists():
            time.sleep(0.05)
        child.kill()
        if codes.exists() and (remaining := codes.read_text().split()):
            codes.write_text(" ".join(remaining[1:]))
            sys.exit(int(remaining[0]))
        output.write_text(f"{text} {name}")
