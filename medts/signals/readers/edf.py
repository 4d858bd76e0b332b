"""EDF, EDF+ and BDF (https://www.edfplus.info/specs). The header's patient and recording fields are never decoded.

The layout is parsed here because edfio loads a BDF entirely, and both it and MNE close the gaps of an EDF+D.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from medts.errors import DataError
from medts.signals.digital import Scale
from medts.signals.readers import gaps
from medts.signals.readers.stored import (
    MAX_CHANNELS,
    Channel,
    ScaledLoader,
    Stored,
    check_limit,
    check_size,
    make_placeholder_name,
)
from medts.signals.readers.text import decode_text
from medts.signals.recording import UNCALIBRATED
from medts.signals.units import standardise_unit

_BLOCK_BYTES = 256  # of the header: one block for the file, then one for each signal
_RANGE_FIELDS = ("physical minimum", "physical maximum", "digital minimum", "digital maximum")
_FIELD_BYTES = {
    "label": 16,
    "sensor": 80,
    "unit": 8,
    **dict.fromkeys(_RANGE_FIELDS, 8),
    "filter": 80,
    "sample count": 8,
}
_VERSIONS = (b"0 ", b"0\0", b"\xffBIOSEMI")
_ANNOTATION_LABELS = ("EDF Annotations", "BDF Annotations")
_RECORD_ONSET = re.compile(rb"[+-]\d+(\.\d*)?(?=[\x14\x15])")
_ONSET_TOLERANCE_S = 0.0015  # writers round a record's onset, often to the millisecond


@dataclass(frozen=True)
class _Header:
    signals: list[dict[str, str]]
    byte_ranges: list[slice]  # each signal's bytes in a data record
    sample_bytes: int
    record_count: int
    record_duration_s: float
    is_discontinuous: bool

    def get_record_offset(self, record_index: int) -> int:
        """Return the byte offset in the file of the data record at `record_index`."""
        return _BLOCK_BYTES * (len(self.signals) + 1) + record_index * self.byte_ranges[-1].stop


class _SignalLayout(NamedTuple):
    channel: Channel
    byte_range: slice
    scale: Scale


def open_file(path: Path) -> Stored:
    """Open the EDF or BDF file at `path`. The pauses of a discontinuous file become NaN."""
    header = _read_header(path)
    layouts = [layout for index in range(len(header.signals)) if (layout := _parse_signal(header, index))]
    if not layouts:
        raise DataError("it contains no signal, only annotations or dummy channels")
    if header.record_duration_s <= 0:
        raise DataError(f"expected a data record to last more than 0 s, found {header.record_duration_s:g}")

    def read_counts(channel_indices: Sequence[int], start: int, stop: int) -> list[NDArray[np.integer]]:
        start_offset, stop_offset = header.get_record_offset(start), header.get_record_offset(stop)
        check_size(path, stop_offset)
        records = np.fromfile(path, np.uint8, stop_offset - start_offset, offset=start_offset).reshape(stop - start, -1)
        return [
            _decode_samples(records[:, layouts[index].byte_range].ravel(), header.sample_bytes)
            for index in channel_indices
        ]

    load = ScaledLoader(read_counts, [layout.scale for layout in layouts])
    channels = [layout.channel for layout in layouts]
    stored = Stored(channels, header.record_count, 1 / header.record_duration_s, load)
    if not header.is_discontinuous:
        return stored
    first_records, onsets = _find_segment_starts(path, header)
    segments = gaps.split_segments(load, first_records, onsets, header.record_count)
    return gaps.join_segments(channels, segments, stored.frame_rate_hz)


def _read_header(path: Path) -> _Header:
    with path.open("rb") as file:
        fixed_header = file.read(_BLOCK_BYTES)
        is_recognised = fixed_header.startswith(_VERSIONS) or _has_consistent_size(fixed_header)
        if len(fixed_header) < _BLOCK_BYTES or not is_recognised:
            raise DataError("it does not begin with an EDF or BDF header" if fixed_header else "the file is empty")
        signal_count = _parse_integer(_decode_field(fixed_header[252:256]), "number of signals", minimum=1)
        check_limit("channels", signal_count, MAX_CHANNELS)
        check_size(path, header_bytes := _BLOCK_BYTES * (signal_count + 1))
        fields = {
            name: [_decode_field(file.read(byte_count)) for _ in range(signal_count)]
            for name, byte_count in _FIELD_BYTES.items()
        }

    sample_bytes = 3 if _is_bdf(fixed_header, path) else 2
    signal_byte_counts = [
        sample_bytes * _parse_integer(text, "sample count", minimum=0) for text in fields["sample count"]
    ]
    declared_record_count = _parse_integer(_decode_field(fixed_header[236:244]), "number of data records", minimum=-1)
    check_size(path, header_bytes + declared_record_count * sum(signal_byte_counts))
    return _Header(
        signals=[dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)],
        byte_ranges=[
            slice(stop - byte_count, stop)
            for byte_count, stop in zip(signal_byte_counts, np.cumsum(signal_byte_counts).tolist(), strict=True)
        ],
        sample_bytes=sample_bytes,
        # An interrupted recorder leaves the declared count at -1.
        record_count=(path.stat().st_size - header_bytes) // max(1, sum(signal_byte_counts)),
        record_duration_s=_parse_number(_decode_field(fixed_header[244:252]), "duration of a data record"),
        is_discontinuous=fixed_header[192:197] in (b"EDF+D", b"BDF+D"),
    )


def _has_consistent_size(fixed_header: bytes) -> bool:
    """Return whether the stated header size matches the stated signal count.

    This identifies a header whose version field is invalid: Emotiv's software writes a date there.
    """
    header_bytes, signal_count = (field.strip(b" \0") for field in (fixed_header[184:192], fixed_header[252:256]))
    if not (header_bytes.isdigit() and signal_count.isdigit()):
        return False
    return int(header_bytes) == _BLOCK_BYTES * (int(signal_count) + 1)


def _is_bdf(fixed_header: bytes, path: Path) -> bool:
    """Return whether samples have 24 bits, from the version, the reserved field or else the suffix of `path`."""
    if fixed_header[1:8] == b"BIOSEMI" or fixed_header[192:].startswith((b"24BIT", b"BDF+")):
        return True
    return not fixed_header.startswith(_VERSIONS) and path.suffix.lower() == ".bdf"


@lru_cache(maxsize=4096)  # most fields are equal across the files of a study
def _decode_field(field: bytes) -> str:
    """Decode a header `field`. The standard specifies ASCII, but writers also use UTF-8, Latin-1 and NUL padding."""
    field = field.partition(b"\0")[0].strip()
    return field.decode() if field.isascii() else decode_text(field)  # ASCII skips the slow encoding detection


@lru_cache(maxsize=4096)
def _parse_number(text: str, field_name: str) -> float:
    if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?\d?)?", text, re.ASCII):
        raise DataError(f"its header is corrupt: the {field_name} is not a number")
    if not math.isfinite(number := float(text.replace(",", "."))):
        raise DataError(f"its header is corrupt: the {field_name} is infinite")
    return number


def _parse_integer(text: str, field_name: str, minimum: int) -> int:
    if (number := _parse_number(text, field_name)) < minimum or not number.is_integer():
        raise DataError(f"its header is corrupt: the {field_name} is {number:g}, not an integer of at least {minimum}")
    return int(number)


def _parse_signal(header: _Header, index: int) -> _SignalLayout | None:
    """Return the layout of the signal at `index` in `header`, or None for an annotation or dummy channel."""
    fields, byte_range = header.signals[index], header.byte_ranges[index]
    if fields["label"] in _ANNOTATION_LABELS or byte_range.start == byte_range.stop:
        return None
    physical_min, physical_max, digital_min, digital_max = (
        _parse_number(fields[name], f"{name} of signal {index + 1}") for name in _RANGE_FIELDS
    )
    if digital_min == digital_max:
        return None
    unit, unit_factor = standardise_unit(fields["unit"])
    gain = unit_factor * (physical_max - physical_min) / (digital_max - digital_min)
    offset = unit_factor * physical_min - gain * digital_min
    if physical_min == physical_max:
        unit, gain, offset = UNCALIBRATED, 1.0, 0.0
    sample_count = (byte_range.stop - byte_range.start) // header.sample_bytes
    channel = Channel(
        fields["label"] or make_placeholder_name(index), unit, sample_count, has_gain=physical_min != physical_max
    )
    return _SignalLayout(channel, byte_range, Scale(gain, offset))


def _decode_samples(data: NDArray[np.uint8], sample_bytes: int) -> NDArray[np.integer]:
    """Decode `data` as little-endian signed integers of `sample_bytes` (2 or 3) bytes."""
    if sample_bytes == 2:
        return data.view("<i2")
    return data[2::3].view(np.int8).astype(np.int32) << 16 | data[1::3].astype(np.int32) << 8 | data[::3]


def _find_segment_starts(path: Path, header: _Header) -> tuple[list[int], list[float]]:
    """Return the index of the first data record of each contiguous segment, and its onset in record durations."""
    onsets_s = _read_record_onsets_s(path, header)
    pauses_s = np.diff(onsets_s) - header.record_duration_s
    if (overlaps := np.flatnonzero(pauses_s < -_ONSET_TOLERANCE_S)).size:
        raise DataError(f"data record {overlaps[0] + 2} starts before the one before it ends")
    first_records = [0, *(np.flatnonzero(pauses_s > _ONSET_TOLERANCE_S) + 1).tolist()]
    return first_records, ((onsets_s[first_records] - onsets_s[0]) / header.record_duration_s).tolist()


def _read_record_onsets_s(path: Path, header: _Header) -> NDArray[np.float64]:
    """Read the onset of each data record from the first annotation channel."""
    annotation_indices = [index for index, fields in enumerate(header.signals) if fields["label"] in _ANNOTATION_LABELS]
    if not annotation_indices:
        raise DataError("it is marked discontinuous, but has no annotation channel with the onsets of its records")
    byte_range = header.byte_ranges[annotation_indices[0]]
    onsets_s = np.empty(header.record_count)
    with path.open("rb", buffering=0) as file:
        for record_index in range(header.record_count):
            file.seek(header.get_record_offset(record_index) + byte_range.start)
            if not (onset := _RECORD_ONSET.match(file.read(byte_range.stop - byte_range.start))):
                raise DataError(f"it is marked discontinuous, but data record {record_index + 1} has no onset")
            onsets_s[record_index] = float(onset[0])
    return onsets_s
