"""Logging, error messages and exit codes that all commands share."""

import atexit
import errno
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from medts import extras
from medts.errors import DownloadError, MedtsError

RETRYABLE_EXIT_CODE = 75
"""The exit code of a transient failure, which a scheduler may retry."""
DISK_FULL_MESSAGES = [os.strerror(error_code) for error_code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


def reduce_garbage_collection() -> None:
    """Skip most collections during imports and the one at exit, which take up to a second and free almost nothing."""

    def freeze_objects() -> None:
        if "triton" not in sys.modules:  # Triton prints a leak warning for each of its objects that is not collected.
            gc.freeze()

    gc.set_threshold(100_000)
    atexit.register(freeze_objects)


@contextmanager
def handle_command_errors() -> Iterator[None]:
    """Log to standard error, and convert a user-correctable exception to a message and an exit code."""
    # With the default spin count, the busy-waiting OpenMP threads of two concurrent commands starve each other.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    logger = logging.getLogger("medts")
    logger.handlers = [_EscapingHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if not (message := _format_error(error)):
            raise
        logger.error("error: %s", message)
        sys.exit(RETRYABLE_EXIT_CODE if isinstance(error, DownloadError) else 1)


def _format_error(error: Exception) -> str:
    """Return the message for `error`, or an empty string for a programming error, which keeps its traceback."""
    if reason := _find_disk_full_message(error):
        return f"cannot write: {reason}. Make room, here or in the temporary directory, and run it again."
    if isinstance(error, ModuleNotFoundError) and error.name and not error.name.startswith("medts."):
        return extras.format_missing_module_error(error.name)
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    return str(error) if isinstance(error, (MedtsError, OSError)) else ""


def _find_disk_full_message(error: BaseException) -> str:
    """Return the entry of `DISK_FULL_MESSAGES` that occurs in `error` or its context chain, or an empty string.

    Libraries raise different exception types for a full disk, but all include the operating system's message.
    """
    for message in DISK_FULL_MESSAGES:
        if message in str(error):
            return message
    return _find_disk_full_message(error.__context__) if error.__context__ else ""


class _EscapingHandler(logging.StreamHandler):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(escape_unprintable, super().format(record).split("\n")))


def escape_unprintable(text: str) -> str:
    """Escape the unprintable characters of `text`, so that it cannot send control sequences to the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
