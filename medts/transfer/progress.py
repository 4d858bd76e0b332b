"""Report download progress on stderr."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

LOG_INTERVAL_S = 30

ProgressCallback = Callable[[int, int | None], None]
"""The arguments are the completed count and the total count, or None if the total is unknown."""

log = logging.getLogger(__name__)


@contextmanager
def track_progress(title: str, unit: str) -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar labelled `title`.

    If stderr is not a terminal, as under a scheduler, it logs the count in `unit` every `LOG_INTERVAL_S` instead.
    """
    console = Console(stderr=True)
    last_log_time = time.monotonic()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress_bar:
        task_id = progress_bar.add_task(title, total=None)

        def report_progress(completed: int, total: int | None) -> None:
            nonlocal last_log_time
            progress_bar.update(task_id, completed=completed, total=total)
            if progress_bar.disable and time.monotonic() - last_log_time >= LOG_INTERVAL_S:
                last_log_time = time.monotonic()
                log.info("%s: %s of %s %s", title, f"{completed:,}", f"{total:,}" if total else "?", unit)

        yield report_progress
