"""Options for reading a local source, set in `params.yaml` or as flags of `medts inspect`."""

import re
from typing import Literal

from pydantic import PositiveFloat, field_validator

from medts.options import Options

TimeUnit = Literal["s", "ms", "samples"]


class Columns(Options):
    """The header of each column, if it is not a default one. An empty string declares the column absent."""

    file: str | None = None
    """The column of file or record names."""
    subject: str | None = None
    """The column of subject IDs."""
    label: str | None = None
    """The column of classes."""
    channel: str | None = None
    """In a table of waves, the column of leads."""
    wave: str | None = None
    """In a table of waves, the column of wave types: P, QRS or T."""
    onset: str | None = None
    """In a table of waves, the column of onsets. In a label sheet, '' states that no column holds intervals."""
    peak: str | None = None
    """In a table of waves, the column of peaks."""
    offset: str | None = None
    """In a table of waves, the column of offsets."""


class FolderOptions(Options):
    columns: Columns = Columns()
    """The sheet's headers, if they are not the default ones."""
    worksheet: str | None = None
    """The worksheet to read, if a workbook has several tables."""
    encoding: str | None = None
    """The encoding of a CSV sheet that is not Unicode, such as cp1250, if the guess is wrong."""
    subject_pattern: str | None = None
    """A regular expression that finds the subject in a file's path: its first group, or else the whole match."""
    rename_channels: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it
    """The true name of each channel that has a placeholder for one, such as II for ECG1."""
    rate_hz: PositiveFloat | None = None
    """The sampling rate of signals saved as .npy, or as CSV with no time column."""
    time_unit: TimeUnit | None = None
    """The unit of the times in a table of waves, if its header does not state it."""
    annotator: str | None = None
    """The suffix of the WFDB annotation files to use, if there are several sets."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"expected an encoding such as cp1250 or shift_jis, found {encoding!r}") from None
        return encoding

    @field_validator("subject_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"expected a regular expression, found {pattern!r} ({error})") from None
        return pattern
