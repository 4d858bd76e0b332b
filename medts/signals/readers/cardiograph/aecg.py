"""HL7 annotated ECG (aECG). Representative beats are in `derivedSeries` elements, which are not read."""

import re
from datetime import UTC, datetime
from xml.etree.ElementTree import Element

import numpy as np

from medts.errors import DataError
from medts.signals.channel_types import ChannelType
from medts.signals.channels import canonicalise_channel
from medts.signals.digital import Scale
from medts.signals.readers.cardiograph.waveforms import Waveform, WaveformGroup, parse_number
from medts.signals.readers.stored import Channel
from medts.signals.units import standardise_unit

_LEAD_PREFIX = "MDC_ECG_LEAD_"
_TIME_CODES = ("TIME_ABSOLUTE", "TIME_RELATIVE")
_SECONDS_PER_UNIT = {"s": 1, "ms": 1e-3, "us": 1e-6}
_TIMESTAMP = re.compile(r"(\d{12})(\d\d(?:\.\d+)?)?([+-]\d{4})?")


def read_groups(root: Element) -> list[WaveformGroup]:
    """Return a group for each `sequenceSet` of each rhythm series."""
    sequence_sets = [
        (series, sequence_set)
        for series in root.iterfind("component/series")
        if _get_code(series) != "REPRESENTATIVE_BEAT"
        for sequence_set in series.iterfind("component/sequenceSet")
    ]
    groups = []
    for series, sequence_set in sequence_sets:
        sequences = sequence_set.findall("component/sequence")
        time_sequence = next((sequence for sequence in sequences if _get_code(sequence) in _TIME_CODES), None)
        if time_sequence is None:
            raise DataError(f"a sequenceSet states no sampling rate: expected a sequence {' or '.join(_TIME_CODES)}")
        interval_s = _parse_duration_s(time_sequence, "increment", is_positive=True)
        # The time of a single set is not needed, and de-identification often makes it invalid.
        onset_s = _parse_onset_s(series, time_sequence) if len(sequence_sets) > 1 else 0
        waveforms = [_read_waveform(sequence) for sequence in sequences if sequence is not time_sequence]
        if len({len(waveform.counts) for waveform in waveforms}) > 1:
            raise DataError("the leads of a sequenceSet have different numbers of digits; export it again")
        groups.append(WaveformGroup(waveforms, round(1 / interval_s, 6), onset_s))
    return groups


def _get_attribute(parent: Element, path: str, name: str) -> str:
    element = parent.find(path)
    return "" if element is None else element.get(name, "").strip()


def _get_code(element: Element) -> str:
    return _get_attribute(element, "code", "code").upper()


def _parse_duration_s(time_sequence: Element, tag: str, *, is_positive: bool = False) -> float:
    value, unit = (_get_attribute(time_sequence, f"value/{tag}", name) for name in ("value", "unit"))
    if (seconds_per_unit := _SECONDS_PER_UNIT.get(unit or "s")) is None:
        raise DataError(f"the unit of the time sequence's {tag} is invalid: expected s, ms or us")
    return seconds_per_unit * parse_number(value, f"the time sequence's {tag}", is_positive=is_positive)


def _parse_onset_s(series: Element, time_sequence: Element) -> float:
    """Return the time of the first sample. A relative time counts from the start of `series`."""
    if _get_code(time_sequence) == "TIME_ABSOLUTE":
        return _parse_timestamp_s(_get_attribute(time_sequence, "value/head", "value"))
    series_start = _get_attribute(series, "effectiveTime/low", "value")
    return (_parse_timestamp_s(series_start) if series_start else 0) + _parse_duration_s(time_sequence, "head")


def _parse_timestamp_s(timestamp: str) -> float:
    if not (match := _TIMESTAMP.fullmatch(timestamp)):
        raise DataError("the start time of a sequenceSet is invalid: expected the form YYYYMMDDhhmmss.sss")
    return datetime.strptime(match[1], "%Y%m%d%H%M").replace(tzinfo=UTC).timestamp() + float(match[2] or 0)


def _read_waveform(sequence: Element) -> Waveform:
    code = _get_code(sequence)
    name = canonicalise_channel(code.removeprefix(_LEAD_PREFIX))
    try:
        counts = np.array(sequence.findtext("value/digits", "").split(), np.float64)
    except ValueError:
        counts = np.empty(0)
    if not counts.size:
        raise DataError(f"the digits of lead {name} are missing or invalid: expected numbers in the file itself")
    scale_unit = _get_attribute(sequence, "value/scale", "unit")
    unit, scale_factor = standardise_unit(scale_unit)
    origin_factor = standardise_unit(_get_attribute(sequence, "value/origin", "unit") or scale_unit)[1]
    gain = parse_number(_get_attribute(sequence, "value/scale", "value"), f"the scale of lead {name}")
    origin = parse_number(_get_attribute(sequence, "value/origin", "value") or 0, f"the origin of lead {name}")
    channel = Channel(name, unit, declared_type=ChannelType.ECG if code.startswith(_LEAD_PREFIX) else None)
    return Waveform(channel, counts, Scale(gain * scale_factor, origin * origin_factor))
