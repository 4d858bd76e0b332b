"""`python -m flows.start server|cpu|gpu`: Prefect's own commands, with telemetry off and nothing installed."""

import os

from cyclopts import App

app = App(name="python -m flows.start", help="Start the Prefect server, or a worker.")


@app.command
def server(*, port: int = 4200) -> None:
    """Start the server on 127.0.0.1, with its SQLite database in PREFECT_HOME."""
    _exec_prefect("server", "start", "--host", "127.0.0.1", "--port", str(port))


@app.command
def cpu() -> None:
    """Start the worker that runs the schedules, on the machine that holds the workspace."""
    _exec_worker("cpu")


@app.command
def gpu() -> None:
    """Start a worker that trains in this clone, one run at a time."""
    _exec_worker("gpu", "--limit", "1")


def _exec_worker(pool: str, *options: str) -> None:
    _exec_prefect(
        "worker", "start", "--pool", pool, "--install-policy", "never", "--no-create-pool-if-not-found", *options
    )


def _exec_prefect(*arguments: str) -> None:
    os.execvp("prefect", ["prefect", "--no-prompt", *arguments])


if __name__ == "__main__":
    app()
