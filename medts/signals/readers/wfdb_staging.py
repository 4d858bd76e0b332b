"""Access to the wfdb library for records that it cannot open under their own names.

PTB-XL+ prefixes the names in a header with a directory, and the PhysioNet Challenges of 2020 and 2021 append `.mat` to
the record name. wfdb rejects both, and it interprets `::` in a path as a chain of URLs.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_RECORD_LINE_FIELD_COUNT = 6  # name, signal count, rate, length, time and date
_VALID_RECORD_NAME = re.compile(r"[-\w]+(/\d+)?")


def normalise_header(text: str) -> str:
    """Return the header `text` with bare file names and a valid record line, or unchanged if it has both."""
    lines = text.split("\n")
    indices = [index for index, line in enumerate(lines) if is_specification_line(line)]
    if not indices or lines[indices[0]].lstrip().startswith("{"):  # wfdb also reads a JSON encoding
        return text
    record_index, *body_indices = indices
    for index in body_indices:
        lines[index] = re.sub(r"^\s*\S*[/\\]", "", lines[index])

    record_name, *fields = lines[record_index].split()
    has_segment_lines = all(re.fullmatch(r"\s*[^\s.]+\s+\d+\s*", lines[index]) for index in body_indices)
    segment_count = re.search(r"/\d+$", record_name) if has_segment_lines else None
    is_valid_name = _VALID_RECORD_NAME.fullmatch(record_name) and (segment_count or "/" not in record_name)
    if not is_valid_name or len(fields) >= _RECORD_LINE_FIELD_COUNT:
        # No reader uses the record name, the time or the date.
        record_name = f"record{segment_count[0]}" if segment_count else "record"
        lines[record_index] = " ".join([record_name, *fields[:3]])
    return "\n".join(lines)


@contextmanager
def stage_record(header_path: Path, signal_file_names: tuple[str, ...] = ()) -> Iterator[Path]:
    """Yield a header path that wfdb can open: `header_path`, or a temporary normalised copy.

    The copy has a symbolic link to each of `signal_file_names` beside it, so no samples are copied.
    """
    text = header_path.read_bytes().decode("latin-1")
    normalised_text = normalise_header(text)
    if normalised_text == text and "::" not in str(header_path.absolute()):
        yield header_path
        return
    with TemporaryDirectory(prefix="medts-") as directory:
        staged_path = Path(directory, "record.hea")
        staged_path.write_bytes(normalised_text.encode("latin-1"))
        for name in set(signal_file_names):
            Path(directory, name).symlink_to(header_path.absolute().with_name(name))
        yield staged_path


def is_specification_line(line: str) -> bool:
    """Return whether `line` is neither blank nor a comment."""
    return line.removeprefix("\xef\xbb\xbf").strip()[:1] not in ("", "#")
