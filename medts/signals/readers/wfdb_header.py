"""WFDB headers. The plainest kind, which large cohorts have, is read here 30 times faster than wfdb reads the rest."""

import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from medts.errors import DataError
from medts.signals.digital import Scale
from medts.signals.readers.stored import MAX_CHANNELS, MAX_HEADER_BYTES, Channel, check_limit, make_placeholder_name
from medts.signals.readers.wfdb_staging import is_specification_line, normalise_header, stage_record
from medts.signals.recording import UNCALIBRATED
from medts.signals.units import standardise_unit

MAX_SEGMENTS = 20_000
DEFAULT_GAIN = 200

_RECORD_LINE = re.compile(r"[-\w]+ (\d{1,4}) ([1-9]\d{0,5}(?:\.\d{1,6})?) (\d{1,15})(?: [!-~]+){0,2} ?\r?\n", re.ASCII)
_SIGNAL_LINE = re.compile(
    r"""^(?:
        ([-\w]+\.\w+)[ ]16(?:x1)?(?:\+(\d{1,9}))?[ ]                      # file, format and byte offset
        (-?\d{1,9}(?:\.\d*)?)(?:\((-?\d{1,9})\))?(?:/([!-~]+))?[ ]        # gain, baseline and unit
        \d\d?[ ](-?\d{1,9})[ ]-?\d{1,9}[ ](-?\d{1,9})[ ]0[ ]              # zero, first value and checksum
        ([!-~][ -~]*)\r?$                                                 # name
        | (?!\#|\r?$).                                                    # anything else but a comment
    )""",
    re.ASCII | re.MULTILINE | re.VERBOSE,
)


class Line(NamedTuple):
    """The fields of a signal line, except those that vary between the records of a cohort."""

    channel: Channel
    scale: Scale
    format: str
    offset_bytes: int
    skew: int


class Header(NamedTuple):
    """A parsed header. It has either `segments`, or a line, a file and an optional checksum per signal."""

    signals: int  # the declared count
    rate_hz: float
    frames: int | None
    lines: tuple[Line, ...] = ()
    files: tuple[str, ...] = ()
    checksums: tuple[int | None, ...] = ()  # None where absent or 0, which writers use for "not computed"
    segments: tuple[tuple[str, int], ...] | None = None  # (name, frame count)


def read_header(path: Path) -> Header:
    """Read the WFDB header at `path`, after checking its size and its line count."""
    check_limit("bytes of header", size := path.stat().st_size, MAX_HEADER_BYTES)
    if not size:
        raise DataError(f"the header {path.name} is empty")
    with path.open("rb", buffering=0) as file:
        text = file.read(size).decode("latin-1")
    if header := parse_plain(text):
        return header
    line_count = sum(map(is_specification_line, text.split("\n")))
    check_limit("signals or segments", line_count - 1, MAX_SEGMENTS)  # before wfdb spends seconds on them
    return parse_plain(normalise_header(text)) or parse_any(path)


def parse_plain(text: str) -> Header | None:
    """Decline, unless every signal has format 16 and every field is given, with single spaces between."""
    if not (record := _RECORD_LINE.match(text)) or not 0 < int(record[1]) <= MAX_CHANNELS:
        return None
    if len(rows := _SIGNAL_LINE.findall(text, record.end())) != int(record[1]):
        return None
    files, offsets, gains, baselines, units, zeros, checksums, names = zip(*rows, strict=True)
    if not all(files):
        return None
    lines = _build_plain_lines(names, units, gains, baselines, zeros, offsets)
    expected_checksums = tuple([int(checksum) or None for checksum in checksums])
    return Header(len(rows), float(record[2]), int(record[3]), lines, files, expected_checksums)


@lru_cache(maxsize=64)
def _build_plain_lines(*columns: tuple[str, ...]) -> tuple[Line, ...]:
    return tuple(
        Line(
            *_build_channel(index, name, unit or "mV", float(gain), int(baseline or zero), 1), "16", int(offset or 0), 0
        )
        for index, (name, unit, gain, baseline, zero, offset) in enumerate(zip(*columns, strict=True))
    )


def parse_any(path: Path) -> Header:
    import wfdb  # takes a third of a second

    with stage_record(path) as staged_path:
        wfdb_header = wfdb.read_header(staged_path)
    header = Header(wfdb_header.n_signals, wfdb_header.fs, wfdb_header.n_frames)
    if isinstance(wfdb_header, wfdb.MultiSegmentHeader):
        check_limit("segments", len(wfdb_header.segments), MAX_SEGMENTS)
        return header._replace(segments=tuple((segment.name, segment.n_frames) for segment in wfdb_header.segments))
    check_limit("channels", len(wfdb_header.signals), MAX_CHANNELS)
    lines = (
        Line(
            *_build_channel(
                index,
                signal.name or "",
                signal.units,
                signal.adc_gain,
                signal.baseline or 0,
                signal.samples_per_frame or 1,
            ),
            signal.format,
            signal.byte_offset or 0,
            signal.skew or 0,
        )
        for index, signal in enumerate(wfdb_header.signals)
    )
    return header._replace(
        lines=tuple(lines),
        files=tuple(signal.file_name for signal in wfdb_header.signals),
        checksums=tuple(signal.checksum or None for signal in wfdb_header.signals),
    )


def _build_channel(
    index: int, name: str, unit: str, gain: float | None, baseline: int, samples_per_frame: int
) -> tuple[Channel, Scale]:
    unit, factor = standardise_unit(unit) if gain else (UNCALIBRATED, 1)
    scale = Scale(offset=-baseline, divisor=(gain or DEFAULT_GAIN) / factor)
    return Channel(name.strip() or make_placeholder_name(index), unit, samples_per_frame, has_gain=bool(gain)), scale
