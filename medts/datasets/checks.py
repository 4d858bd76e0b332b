"""Validation rules. Each rule bounds one field of `RecordingStatistics`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

from medts.options import Options
from medts.signals.input_checks import (
    Checks,
    Rule,
    build_format_rules,
    build_fraction_rules,
    build_unit_rule,
    get_min_duration_s,
)
from medts.signals.preprocessing import Preprocessing, Task

__all__ = ["Checks", "Requirements", "Rule", "RuleEvaluator", "build_rules"]


class Requirements(Options):
    """The parameters that validation depends on. Filters are omitted, so changing one does not rerun validation."""

    task: Task
    checks: Checks
    channels: tuple[str, ...] | None
    min_rate_hz: float
    min_duration_s: float
    windows: Preprocessing
    """The preprocessing, with `highpass_hz` and `lowpass_hz` unset."""
    exclude: tuple[str, ...]

    @classmethod
    def from_parameters(
        cls, task: Task, checks: Checks, preprocessing: Preprocessing, exclude: tuple[str, ...] = ()
    ) -> Self:
        """Derive the requirements of `task` from a dataset's `checks`, `preprocessing` and `exclude` list."""
        return cls(
            task=task,
            checks=checks,
            channels=preprocessing.channels,
            min_rate_hz=checks.get_min_rate_hz(preprocessing),
            min_duration_s=get_min_duration_s(task, preprocessing),
            windows=preprocessing.model_copy(update={"highpass_hz": None, "lowpass_hz": None}),
            exclude=exclude,
        )


RuleEvaluator = Callable[[Sequence[Rule], Mapping[str, Sequence[float]]], list[list[int]]]
"""Returns, for each rule, the indices of the values in its column that violate it. NaN (not measured) passes."""


def build_rules(requirements: Requirements, mostly_calibrated: bool) -> list[Rule]:
    """Return the rules that enforce `requirements`.

    An uncalibrated recording is excluded only in classification, and only if the cohort is `mostly_calibrated`.
    """
    checks = requirements.checks
    requires_calibration = requirements.task == "classification" and mostly_calibrated and not checks.keep_uncalibrated
    if requirements.task == "classification":
        label_rule = Rule(
            "label", "bad_label", "The label is one of the classes", "has no usable label ({label})", high=0
        )
    else:
        label_rule = Rule(
            "annotation order",
            "invalid_wave_count",
            "Wave marks are in order, and inside the recording",
            "{invalid_wave_count} waves are out of order or outside the recording, "
            "the first at {first_invalid_wave_s:.2f} s",
            high=0,
            excludes=checks.strict,
        )
    return [
        Rule("unreadable", "unreadable", "The files are complete and readable", "{problem}", high=0),
        Rule("channels", "lacks_channels", "The required channels are present", "{problem}", high=0),
        *build_format_rules(requirements.min_rate_hz, requirements.min_duration_s),
        *build_fraction_rules(checks),
        Rule(
            "no window",
            "windowless",
            "The recording yields at least one window",
            "yields no window: {window_problem}",
            high=0,
            excludes=checks.strict,
        ),
        build_unit_rule(excludes=checks.strict and requires_calibration),
        label_rule,
        Rule(
            "duplicate",
            "is_duplicate",
            "No other recording has the same signal",
            "has the same signal as {duplicate_record}",
            high=0,
            excludes=checks.strict,
        ),
    ]
