"""Translate any exception in a reader to a `DataError` that names the file."""

import errno
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from medts.errors import DataError

_RESOURCE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Suppress library warnings, and re-raise any exception as a `DataError` with the prefix `path`.

    Resource and import errors propagate unchanged. As a `DataError`, they would silently exclude a valid recording from
    its cohort.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:  # libraries raise arbitrary exception types on a corrupt file
        if isinstance(error, MemoryError | ImportError) or getattr(error, "errno", None) in _RESOURCE_ERRNOS:
            raise
        raise DataError(f"{path}: {_describe_error(error, path)}") from None


def _describe_error(error: Exception, path: Path) -> str:
    match error:
        case DataError():
            return str(error)
        case FileNotFoundError() if not path.exists():
            return "no such file"
        case FileNotFoundError(filename=str(missing_path)):
            return f"its companion file {Path(missing_path).name} is missing; keep a recording's files in one directory"
        case OSError(strerror=str(cause)):
            return f"it cannot be read: {cause.lower()}"
    # The text after a colon or a quote is often file content, which may identify the patient.
    summary = re.split(r"""[:'"\n]""", str(error), maxsplit=1)[0].strip() or type(error).__name__
    return f"it is corrupt, or not a {path.suffix} recording ({summary})"
