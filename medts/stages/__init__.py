"""One function per DVC stage: `run(workspace, name)` reads the plan and its inputs, and writes files."""
