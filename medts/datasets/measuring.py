"""Open a recording and compute the statistics that the validation rules bound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from medts.datasets.checks import Requirements
from medts.datasets.examples import has_any_window
from medts.datasets.source import OUTSIDE_COHORT, Entry, Source, ValidationIssue
from medts.errors import ChannelError, DataError
from medts.schemas import ANNOTATED
from medts.signals.channels import canonicalise_channel, match_channels
from medts.signals.default_channels import Montage, build_montage, select_default_channels
from medts.signals.input_checks import (
    SignalStatistics,
    build_fraction_rules,
    measure_quality,
    reject_bad_channels,
    summarise_signal,
)
from medts.signals.quality import Quality
from medts.signals.recording import Stream
from medts.signals.resampling import compute_resampled_length
from medts.signals.waves import Wave

MAX_WAVE_OVERLAP_S = 0.04


@dataclass
class RecordingStatistics(SignalStatistics):
    """The statistics of one recording. Defaults satisfy every `Rule`, so an unreadable file violates only one."""

    entry: Entry
    channels: tuple[str, ...] = ()
    montage: Montage = ()  # All channels of the file; set only while default channels are being selected.
    samples: int = 0
    waves: list[Wave] = field(default_factory=list)
    findings: list[ValidationIssue] = field(default_factory=list)
    fingerprint: bytes = b""
    problem: str = ""
    unreadable: int = 0
    lacks_channels: int = 0
    windowless: int = 0
    window_problem: str = ""
    label: str | None = None
    bad_label: int = 0
    invalid_wave_count: int = 0
    first_invalid_wave_s: float = math.nan
    is_duplicate: int = 0
    duplicate_record: str = ""


def measure_entry(
    source: Source, raw: Path, requirements: Requirements, entry: Entry, *, with_montage: bool
) -> RecordingStatistics:
    """Measure `entry` on `requirements.channels`, or on its default input channels if that tuple is empty.

    `source` reads it from the directory `raw`. With `with_montage`, the result also has the metadata of all channels of
    the file.
    """
    statistics = RecordingStatistics(entry, label=entry.label)
    try:
        channels = requirements.channels
        if with_montage or channels == ():
            stream = source.open(raw, entry.path, None)
            montage = build_montage(stream.channel_info)
            if with_montage:
                statistics.montage = montage
            channels = channels or select_default_channels([montage]) or None
            if channels and tuple(map(canonicalise_channel, stream.channels)) != channels:
                stream = source.open(raw, entry.path, channels)
            statistics.findings += [
                ValidationIssue(
                    "bad channel", f"channel {channel.name} is marked bad and is not used", entry.record, "noted"
                )
                for channel in montage
                if channel.is_bad and channels and channel.name not in channels
            ]
        else:
            stream = source.open(raw, entry.path, channels)
        _measure_stream(statistics, source, raw, requirements, stream)
    except DataError as error:
        statistics.problem = source.shareable(str(error))
        if isinstance(error, ChannelError):
            statistics.lacks_channels = 1
        else:
            statistics.unreadable = 1
    return statistics


def _measure_stream(
    statistics: RecordingStatistics, source: Source, raw: Path, requirements: Requirements, stream: Stream
) -> None:
    """Populate `statistics` from `stream`."""
    record = statistics.entry.record
    if not stream.samples:
        raise DataError(f"{record}: contains no samples")
    if requirements.task == "delineation":
        stream, quality = _select_valid_leads(statistics, source, raw, requirements, stream)
    else:
        reject_bad_channels(stream.channel_info, record)
        quality = measure_quality(stream)
    statistics.channels, statistics.samples, statistics.fingerprint = (
        stream.channels,
        stream.samples,
        quality.fingerprint,
    )
    vars(statistics).update(vars(summarise_signal(stream, quality, requirements.checks, requirements.task)))
    if reason := source.screen(stream):
        statistics.findings.append(ValidationIssue(OUTSIDE_COHORT, reason, record))
        return
    reason = _get_no_window_reason(statistics, requirements)
    if reason and not has_any_window(stream, requirements.windows, requirements.task):
        statistics.windowless, statistics.window_problem = 1, reason


def _get_no_window_reason(statistics: RecordingStatistics, requirements: Requirements) -> str | None:
    """Return why the recording may yield no window; None if it certainly yields one or another rule excludes it."""
    exceeds_missing_limit = (
        requirements.checks.strict and statistics.missing_share > requirements.checks.max_missing_share
    )
    if (
        exceeds_missing_limit
        or statistics.duration_s < requirements.min_duration_s - 1e-9
        or statistics.rate_hz < requirements.min_rate_hz
    ):
        return None
    if (windows := requirements.windows).align == "beats":
        return "no heartbeat was found outside its gaps" if statistics.missing_share else "no heartbeat was found"
    if statistics.missing_share:
        return "every window overlaps a gap"
    resampled_count = compute_resampled_length(
        statistics.samples, statistics.rate_hz, windows.rate_hz, windows.resampling
    )
    min_sample_count = 2 * windows.window_samples if windows.align == "middle" else windows.window_samples
    if requirements.task == "classification" and resampled_count < min_sample_count:
        return f"it has {resampled_count} samples once resampled, too few for a window aligned to its {windows.align}"
    return None


def _select_valid_leads(
    statistics: RecordingStatistics, source: Source, raw: Path, requirements: Requirements, stream: Stream
) -> tuple[Stream, Quality]:
    """Read the waves into `statistics`, and return `stream` restricted to its valid ECG leads, with their quality.

    If every lead fails a quality rule, all are retained so that the rules report the failure.
    """
    entry = statistics.entry

    def select_leads(stream: Stream, leads: Sequence[str]) -> Stream:
        if not leads:
            raise ChannelError(f"{entry.record}: has no usable ECG lead; found {', '.join(stream.channels)}")
        match_channels(leads, stream.channels, entry.record)  # Rejects duplicate lead names.
        return stream if tuple(leads) == stream.channels else source.open(raw, entry.path, leads)

    annotations = source.annotations(
        raw, entry, stream if requirements.channels is None else source.open(raw, entry.path, None)
    )
    channels = [channel for channel in stream.channel_info if requirements.channels or channel.may_be_ecg]
    leads = [channel.name for channel in channels]
    exclusion_reasons = {lead: reason for lead, reason in annotations.rejected.items() if lead in leads}
    exclusion_reasons |= {channel.name: "marked bad" for channel in channels if channel.is_bad}
    if all(channel.is_bad for channel in channels):
        reject_bad_channels(channels, entry.record)
    stream = select_leads(stream, [lead for lead in leads if lead not in exclusion_reasons])
    quality = measure_quality(stream)
    invalid_leads = {
        lead: f"{fraction:.0%} {rule.check}"
        for rule in build_fraction_rules(requirements.checks)
        for lead, fraction in zip(stream.channels, quality.fractions[rule.check], strict=True)
        if rule.excludes and not rule.is_satisfied(fraction)
    }
    if 0 < len(invalid_leads) < len(stream.channels):
        exclusion_reasons |= invalid_leads
        stream = select_leads(stream, [lead for lead in stream.channels if lead not in invalid_leads])
        quality = measure_quality(stream)
    statistics.findings += [
        ValidationIssue("lead", f"lead {lead} excluded: {reason}", entry.record, "noted")
        for lead, reason in exclusion_reasons.items()
    ]
    statistics.waves = [wave for wave in annotations.waves if wave.channel in (None, *stream.channels)]
    if invalid_times_s := _find_invalid_waves(statistics.waves, stream.duration_s + 1 / stream.rate_hz):
        statistics.invalid_wave_count, statistics.first_invalid_wave_s = len(invalid_times_s), min(invalid_times_s)
    return stream, quality


def _find_invalid_waves(waves: Sequence[Wave], duration_s: float) -> list[float]:
    """Return the start times of `waves` that are out of order, exceed `duration_s`, or overlap the previous wave."""
    times_s: list[float] = []
    for channel in {wave.channel for wave in waves}:
        marks = sorted(wave.marks_s for wave in waves if wave.channel == channel and wave.wave != ANNOTATED)
        times_s += [wave_marks[0] for wave_marks in marks if np.any(np.diff([0, *wave_marks, duration_s]) < 0)]
        times_s += [
            wave_marks[0]
            for previous_marks, wave_marks in pairwise(marks)
            if wave_marks[0] < previous_marks[-1] - MAX_WAVE_OVERLAP_S
        ]
    return times_s
