"""The checks on a recording's signal. Validation, `medts inspect` and prediction evaluate the same rules."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from medts.errors import ChannelError, DataError
from medts.options import Options
from medts.signals.channel_types import ChannelInfo, ChannelType
from medts.signals.preprocessing import Preprocessing, Task
from medts.signals.quality import Quality, compute_channel_statistics
from medts.signals.recording import MILLIVOLTS, Stream

log = logging.getLogger(__name__)

MAX_SWING_MV = 100
"""Upper bound on the typical half-second range of any biosignal."""
SWING_RANGES_MV = {ChannelType.EEG: (0.002, 2), ChannelType.ECG: (0.02, 20), ChannelType.UNKNOWN: (0.002, 20)}
"""Plausible half-second ranges. EEG and ECG each span a factor of 1,000, so a wrong SI prefix is out of range."""
NOISE_TESTED_TYPES = (ChannelType.EEG, ChannelType.ECG, ChannelType.UNKNOWN)
"""A valid signal of another type, such as EMG, can have a flat spectrum."""
MIN_NOISY_CHANNEL_FRACTION = 0.25
"""Fewer noisy channels do not fail a recording: muscle activity makes single channels of valid recordings white."""
MIN_WARNING_FRACTION = 0.05
"""Prediction logs a warning for a channel that is missing, flat, clipped or noise for a larger fraction of the time."""


class Checks(Options):
    """The thresholds of a dataset. Each bundle stores those that it was trained with."""

    strict: bool = True
    """Exclude flat, clipped, noisy, gappy, uncalibrated and repeated recordings. A benchmark only notes them."""
    min_rate_hz: PositiveFloat | None = None
    """The lowest sampling rate. Default: 40% of the windows' rate."""
    max_flat_share: float = Field(0.5, ge=0, le=1)
    """The share of a channel's time that may be constant."""
    max_clipped_share: float = Field(0.05, ge=0, le=1)
    """The share of a channel's samples that may sit at its limits."""
    max_missing_share: float = Field(0.5, ge=0, le=1)
    """The share of a channel's samples that may be invalid or unrecorded."""
    max_noise_share: float = Field(0.5, ge=0, le=1)
    """The share of a channel's time that may be white noise. It must be exceeded in a quarter of the channels."""
    swing_range_mv: tuple[NonNegativeFloat, PositiveFloat] | None = None
    """The plausible peak-to-peak range of a channel in half a second, as [min, max]. Default: by channel type."""
    keep_uncalibrated: bool = False
    """Keep recordings of unknown scale beside calibrated ones. Every model of the dataset then ignores amplitude."""
    max_excluded_share: float = Field(0.2, ge=0, le=1)
    """Validation fails if a larger share of the recordings is excluded for faults."""

    @model_validator(mode="after")
    def _validate_swing_range(self) -> Self:
        if self.swing_range_mv and self.swing_range_mv[0] >= self.swing_range_mv[1]:
            raise ValueError(f"expected swing_range_mv as [min, max] with min < max, found {list(self.swing_range_mv)}")
        return self

    def get_min_rate_hz(self, preprocessing: Preprocessing) -> float:
        return self.min_rate_hz or 0.4 * preprocessing.rate_hz

    def get_fraction_limits(self) -> dict[str, float]:
        """Return the limit on each of `Quality.fractions`."""
        return {
            "missing": self.max_missing_share,
            "flat": self.max_flat_share,
            "clipped": self.max_clipped_share,
            "noise": self.max_noise_share,
        }


@dataclass(frozen=True)
class Rule:
    """Bounds on the field `column` of a recording's statistics."""

    check: str
    column: str
    description: str
    message_template: str  # formatted with the recording's statistics
    low: float = -math.inf
    high: float = math.inf
    excludes: bool = True

    def is_satisfied(self, value: float) -> bool:
        return self.low <= value <= self.high


@dataclass(kw_only=True)
class SignalStatistics:
    """The columns of the signal rules. Each fraction is that of the channel named beside it. NaN means not measured."""

    rate_hz: float = math.nan
    duration_s: float = math.nan
    missing_share: float = math.nan
    missing_channel: str = ""
    flat_share: float = math.nan
    flat_channel: str = ""
    clipped_share: float = math.nan
    clipped_channel: str = ""
    noise_share: float = math.nan
    noise_channel: str = ""
    uncalibrated: int = 0  # 1 if a unit is unknown or an amplitude is implausible
    has_implausible_amplitude: bool = False
    unit_problem: str = ""


def get_min_duration_s(task: Task, preprocessing: Preprocessing) -> float:
    """Return the length of a window, or at most 1 s in delineation, where windows are padded."""
    window_s = preprocessing.window_samples / preprocessing.rate_hz
    return window_s if task == "classification" else min(window_s, 1)


def build_format_rules(min_rate_hz: float, min_duration_s: float) -> list[Rule]:
    """Build the rules that need only a recording's header."""
    return [
        Rule(
            "rate",
            "rate_hz",
            f"The rate is at least {min_rate_hz:g} Hz",
            f"the sampling rate is {{rate_hz:g}} Hz; expected at least {min_rate_hz:g} Hz (checks.min_rate_hz)",
            low=min_rate_hz,
        ),
        Rule(
            "length",
            "duration_s",
            f"It lasts at least {min_duration_s:.3g} s",
            f"the duration is {{duration_s:.3g}} s; expected at least {min_duration_s:.3g} s",
            low=min_duration_s - 1e-9,
        ),
    ]


def build_fraction_rules(checks: Checks) -> list[Rule]:
    """Build a rule for each of `Quality.fractions`."""
    return [
        Rule(
            check,
            f"{check}_share",
            f"At most {limit:.0%} of any channel is {check}"
            if check != "noise"
            else f"Under {MIN_NOISY_CHANNEL_FRACTION:.0%} of the channels are over {limit:.0%} white noise",
            f"channel {{{check}_channel}} is {{{check}_share:.0%}} {check}; the limit is {limit:.0%}",
            high=limit,
            excludes=checks.strict,
        )
        for check, limit in checks.get_fraction_limits().items()
    ]


def build_unit_rule(*, excludes: bool) -> Rule:
    description = "The unit is a voltage, of a plausible size"
    return Rule("units", "uncalibrated", description, "{unit_problem}", high=0, excludes=excludes)


def measure_quality(stream: Stream) -> Quality:
    """Measure `stream`, and zero each fraction that does not indicate a defect in a channel of that type."""
    quality = compute_channel_statistics(stream)
    for index, channel_type in enumerate(stream.channel_types):
        if channel_type not in NOISE_TESTED_TYPES:
            quality.fractions["noise"][index] = 0
        if channel_type is ChannelType.STIM:  # a trigger is constant between events
            quality.fractions["flat"][index] = quality.fractions["clipped"][index] = 0
    return quality


def summarise_signal(stream: Stream, quality: Quality, checks: Checks, task: Task) -> SignalStatistics:
    """Reduce `quality`, which has a value per channel of `stream`, to the columns of the signal rules."""
    statistics = SignalStatistics(rate_hz=stream.rate_hz, duration_s=stream.duration_s)
    for check, fractions in quality.fractions.items():
        index = fractions.argmax()
        if check == "noise":
            index = np.argsort(-fractions, kind="stable")[math.ceil(MIN_NOISY_CHANNEL_FRACTION * len(fractions)) - 1]
        setattr(statistics, f"{check}_share", float(fractions[index]))
        setattr(statistics, f"{check}_channel", stream.channels[index])
    if amplitude_problem := _find_amplitude_problem(stream, quality, checks, task):
        statistics.has_implausible_amplitude = True
        statistics.unit_problem = f"uncalibrated: {amplitude_problem}"
    elif unknown_units := [channel.name for channel in stream.channel_info if channel.unit != MILLIVOLTS]:
        statistics.unit_problem = f"uncalibrated: channel {unknown_units[0]} has no known unit of voltage"
    statistics.uncalibrated = int(bool(statistics.unit_problem))
    return statistics


def _find_amplitude_problem(stream: Stream, quality: Quality, checks: Checks, task: Task) -> str | None:
    """Describe a channel whose amplitude indicates a wrong unit, or return None.

    Delineation and non-strict checks tolerate a defective channel, so there all channels must be out of range, or one
    must exceed `MAX_SWING_MV`.
    """
    tolerates_channel = task == "delineation" or not checks.strict
    problems, tested_count = [], 0
    swings = zip(stream.channel_info, quality.swing.tolist(), quality.upper_swing.tolist(), strict=True)
    for channel, swing_mv, upper_swing_mv in reversed(list(swings)):
        if channel.unit != MILLIVOLTS or channel.type is ChannelType.STIM or upper_swing_mv == 0:
            continue
        tested_count += 1
        min_mv, max_mv = checks.swing_range_mv or SWING_RANGES_MV.get(channel.type, (0, MAX_SWING_MV))
        if swing_mv <= max_mv and upper_swing_mv >= min_mv:
            continue
        problem = (
            f"channel {channel.name} has a typical swing of {swing_mv:.3g} mV; expected an amplitude of {min_mv:g} to "
            f"{max_mv:g} mV (checks.swing_range_mv), so the unit in the file is probably wrong"
        )
        if not tolerates_channel or swing_mv > max(max_mv, MAX_SWING_MV):
            return problem
        problems.append(problem)
    return problems[0] if problems and len(problems) == tested_count else None


def reject_bad_channels(channels: Sequence[ChannelInfo], source_name: str) -> None:
    """Raise `ChannelError` if the file or its sidecar marks any of `channels` as bad."""
    if bad_names := [channel.name for channel in channels if channel.is_bad]:
        raise ChannelError(f"{source_name}: a required channel is marked bad in the file: {', '.join(bad_names)}")


def check_input(
    stream: Stream, checks: Checks, preprocessing: Preprocessing, *, task: Task, uses_amplitude: bool, source_name: str
) -> None:
    """Raise `DataError` if a model must not predict on `stream`. The message names each failed check.

    Parameters
    ----------
    stream
        The model's input channels, before resampling.
    checks, preprocessing, task
        The settings that the model was trained with.
    uses_amplitude
        Whether the model's output depends on the scale of its input. If not, a channel's unit may be unknown.
    source_name
        The prefix of each message.
    """
    reject_bad_channels(stream.channel_info, source_name)
    format_rules = build_format_rules(checks.get_min_rate_hz(preprocessing), get_min_duration_s(task, preprocessing))
    _enforce_rules(format_rules, SignalStatistics(rate_hz=stream.rate_hz, duration_s=stream.duration_s), source_name)

    quality = measure_quality(stream)
    statistics = summarise_signal(stream, quality, checks, task)
    if task == "classification":
        fractions = quality.fractions
        rules = _build_classifier_rules(checks, quality)
        requires_plausible_amplitude = checks.strict and not checks.keep_uncalibrated
    else:
        # A delineator reports missing, flat and noisy intervals in `not_analysed`, which leaves clipping. Saturation
        # for a full block counts as flat. As in training, one valid lead is sufficient.
        fractions = {"clipped": quality.fractions["clipped"] - quality.fractions["flat"]}
        best_index = fractions["clipped"].argmin()
        statistics.clipped_share = float(fractions["clipped"][best_index])
        statistics.clipped_channel = stream.channels[best_index]
        rules = [rule for rule in build_fraction_rules(checks) if rule.check == "clipped"]
        requires_plausible_amplitude = False
    if uses_amplitude:
        statistics.unit_problem += ". This model uses amplitude: state the correct unit in the file"
    if uses_amplitude or (requires_plausible_amplitude and statistics.has_implausible_amplitude):
        rules.append(build_unit_rule(excludes=True))
    _enforce_rules(rules, statistics, source_name)

    for check, channel_fractions in fractions.items():
        pairs = zip(stream.channels, channel_fractions, strict=True)
        if affected := [f"{name} {fraction:.0%}" for name, fraction in pairs if fraction > MIN_WARNING_FRACTION]:
            log.warning("warning: %s: %s for part of the time: %s", source_name, check, ", ".join(affected))


def _build_classifier_rules(checks: Checks, quality: Quality) -> list[Rule]:
    """Build the fraction rules. Even non-strict checks reject a recording whose channels are all flat or all noise."""
    return [
        replace(rule, excludes=True)
        if rule.check in ("flat", "noise") and not rule.is_satisfied(quality.fractions[rule.check].min())
        else rule
        for rule in build_fraction_rules(checks)
    ]


def _enforce_rules(rules: list[Rule], statistics: SignalStatistics, source_name: str) -> None:
    values = vars(statistics)
    failed_rules = [rule for rule in rules if rule.excludes and not rule.is_satisfied(values[rule.column])]
    if failed_rules:
        causes = ". ".join(f"{rule.check}: {rule.message_template.format_map(values)}" for rule in failed_rules)
        raise DataError(f"{source_name}: {causes}.")
