"""The exception hierarchy. A message names the file, the expected value, the actual value and the correction."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RESTORE_HINT = "To restore it, delete it and give its path to `dvc checkout`."
"""The correction for a corrupt stage output. DVC misses corruption that preserves the size and modification time."""


class MedtsError(Exception):
    """An error that the user can correct. Commands print it without a traceback."""


class ConfigError(MedtsError):
    """A parameter or an argument is misspelt, missing or out of range."""


class DataError(MedtsError):
    """A recording, a label sheet or a stored file cannot be used."""


class ChannelError(DataError):
    """A recording lacks a required channel, or has two channels that match it."""


class DownloadError(MedtsError):
    """A transfer failed or was incomplete. A retry may succeed."""


class TrainingError(MedtsError):
    """Training cannot start or continue."""


@contextmanager
def translate_read_errors(path: Path, *exception_types: type[Exception]) -> Iterator[None]:
    """Convert `exception_types`, raised while reading the stage output at `path`, to `DataError`."""
    try:
        yield
    except exception_types:
        raise DataError(f"{path}: is corrupt. {RESTORE_HINT}") from None
