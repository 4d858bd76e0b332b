"""Report training progress as log lines, which suit both a file and a terminal."""

import logging
import time

from medts.training.job import EpochRecord

log = logging.getLogger(__name__)

LOG_INTERVAL_S = 5


def format_duration(duration_s: float) -> str:
    """Format `duration_s` in seconds below 100 s, in minutes below 100 min, and otherwise in hours."""
    if duration_s < 100:
        return f"{duration_s:.0f} s"
    if duration_s < 6000:
        return f"{duration_s / 60:.0f} min"
    return f"{duration_s / 3600:.1f} h"


class ProgressLogger:
    """Logs the progress of the run `name` from `initial_step`, which is non-zero after resuming, to `total_steps`."""

    def __init__(self, name: str, initial_step: int, total_steps: int, may_stop_early: bool) -> None:
        self.name = name
        self.initial_step = initial_step
        self.total_steps = total_steps
        self.estimate_qualifier = "at most" if may_stop_early else "about"
        self.start_s = self.first_step_end_s = self.last_log_s = time.monotonic()

    def log_step(self, step: int, history: list[EpochRecord]) -> None:
        """Log `step`, the last epoch of `history` and the remaining time, at most once per `LOG_INTERVAL_S`."""
        now_s = time.monotonic()
        timed_step_count = step - self.initial_step - 1  # The first step is not timed, since it may compile.
        if timed_step_count == 0:
            self.first_step_end_s = self.last_log_s = now_s
        elif now_s - self.last_log_s >= LOG_INTERVAL_S:
            self.last_log_s = now_s
            remaining_s = (self.total_steps - step) * (now_s - self.first_step_end_s) / timed_step_count
            status = f"step {step} of {self.total_steps}"
            if history:
                status += f", loss {history[-1].loss:.3f}, validation {history[-1].validation_score:.3f}"
            log.info("%s: %s; %s %s left", self.name, status, self.estimate_qualifier, format_duration(remaining_s))

    def log_summary(self, best_epoch: EpochRecord) -> None:
        """Log the elapsed time, and the number and validation score of `best_epoch`."""
        log.info(
            "%s: trained in %.1f s; best epoch %d, validation %.4f",
            self.name,
            time.monotonic() - self.start_s,
            best_epoch.epoch,
            best_epoch.validation_score,
        )
