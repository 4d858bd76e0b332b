"""Process many recordings, reporting each invalid one and continuing with the rest."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from medts.console import escape_unprintable
from medts.errors import DataError

_SILENT_PREFIXES = ("part of", "the same file as", "not a recording; it goes with", "hidden", "output of medts")
"""Prefixes of the file descriptions from `find_recordings` that are not reported."""


class RecordingBatch:
    """The recordings in `paths`, which are files or directories. A listed file that is no recording is a failure."""

    def __init__(self, paths: Sequence[Path]) -> None:
        from medts.signals.readers import find_recordings

        self.recordings, other_files = find_recordings(paths)
        self.failure_count = 0
        explicit_paths = set(paths)
        for path, description in other_files.items():
            if description.startswith(_SILENT_PREFIXES):
                continue
            if path in explicit_paths:
                self._report_failure(f"{path}: {description}")
            else:
                print(escape_unprintable(f"skipped: {path}: {description}"), file=sys.stderr)
        if not self.recordings:
            raise DataError(escape_unprintable(f"expected recordings, found none in {', '.join(map(str, paths))}."))

    def process_recordings(self, function: Callable[[Path], None]) -> None:
        """Call `function` on the path of each recording, and report each `DataError` on stderr."""
        for path in self.recordings:
            try:
                function(path)
            except DataError as error:
                self._report_failure(str(error))

    def raise_if_failed(self) -> None:
        if self.failure_count:
            raise DataError(f"{self.failure_count} of the files could not be used.")

    def _report_failure(self, message: str) -> None:
        self.failure_count += 1
        print(escape_unprintable(f"error: {message}"), file=sys.stderr)
