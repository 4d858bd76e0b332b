"""Apply the validation rules to a dataset profile, and record the reason for each exclusion."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from medts.datasets.checks import Rule, RuleEvaluator, build_rules
from medts.datasets.measuring import RecordingStatistics
from medts.datasets.profiling import DatasetProfile
from medts.datasets.source import OUTSIDE_COHORT, Entry, ValidationIssue
from medts.datasets.summaries import Expectation, ValidationSummary
from medts.errors import DataError


def evaluate_rules_directly(rules: Sequence[Rule], columns: Mapping[str, Sequence[float]]) -> list[list[int]]:
    """Return the indices in `columns` that violate each of `rules`, without Great Expectations, for dry runs."""
    return [
        [
            index
            for index, value in enumerate(columns[rule.column])
            if not (math.isnan(value) or rule.is_satisfied(value))
        ]
        for rule in rules
    ]


@dataclass(frozen=True)
class ValidationResult:
    """The valid recordings of a dataset, all issues, and their counts."""

    used: list[RecordingStatistics]
    findings: list[ValidationIssue]
    validation: ValidationSummary

    @property
    def exclusions(self) -> list[ValidationIssue]:
        return [issue for issue in self.findings if issue.action == "excluded" and issue.record]

    @property
    def failures(self) -> list[ValidationIssue]:
        """The exclusions that neither a protocol nor `split.exclude` requested."""
        return [issue for issue in self.exclusions if issue.check != OUTSIDE_COHORT]

    def check_exclusion_limit(self, max_excluded_share: float) -> None:
        """Raise `DataError` if no recording is valid, or the invalid fraction exceeds `max_excluded_share`."""
        if not self.validation.found:
            raise DataError("no recording was found. `medts inspect PATH` describes each file.")
        exclusions, failures = self.exclusions, self.failures
        invalid_count = len({issue.record for issue in failures})
        if self.used and invalid_count <= max_excluded_share * (invalid_count + len(self.used)):
            return
        examples = {issue.check: issue for issue in reversed(failures or exclusions)}
        counts = Counter(issue.check for issue in failures or exclusions).most_common()
        raise DataError(
            f"{invalid_count} of {self.validation.found} recordings are invalid and {len(self.used)} are usable; "
            f"checks.max_excluded_share is {max_excluded_share:.0%}."
            + "".join(
                f"\n  {count} × {check}, such as {examples[check].record}: {examples[check].detail}"
                for check, count in counts
            )
        )


def validate_recordings(
    profile: DatasetProfile, evaluate_rules: RuleEvaluator = evaluate_rules_directly
) -> ValidationResult:
    """Validate the recordings of `profile`, using `evaluate_rules` to find the rule violations."""
    recordings = profile.recordings
    readable = [statistics for statistics in recordings if not statistics.problem]
    uncalibrated_count = sum(statistics.uncalibrated for statistics in readable)
    rules = build_rules(profile.requirements, mostly_calibrated=2 * uncalibrated_count < len(readable))
    _mark_duplicates(readable)
    columns = {rule.column: [getattr(statistics, rule.column) for statistics in recordings] for rule in rules}
    violations = evaluate_rules(rules, columns)
    issues = [
        *profile.findings,
        *(issue for statistics in recordings for issue in statistics.findings),
        *_report_gaps(readable),
    ]
    for rule, indices in zip(rules, violations, strict=True):
        for index in indices:
            statistics = recordings[index]
            detail = rule.message_template.format_map(vars(statistics))
            issues.append(
                ValidationIssue(rule.check, detail, statistics.entry.record, "excluded" if rule.excludes else "noted")
            )
    subjects = {entry.record: entry.subject for entry in profile.catalogue.entries}
    issues = [replace(issue, subject=issue.subject or subjects.get(issue.record or "")) for issue in issues]
    excluded_records = {issue.record for issue in issues if issue.action == "excluded"} & subjects.keys()
    valid_recordings = [statistics for statistics in recordings if statistics.entry.record not in excluded_records]
    expectations = tuple(
        Expectation(
            check=rule.check,
            description=rule.description,
            checked=len(recordings if rule.message_template == "{problem}" else readable),
            failed=len(indices),
        )
        for rule, indices in zip(rules, violations, strict=True)
    )
    validation = ValidationSummary(
        found=len(profile.catalogue.entries),
        used=len(valid_recordings),
        excluded=len(excluded_records),
        partial=profile.catalogue.partial,
        expectations=expectations,
    )
    return ValidationResult(valid_recordings, issues, validation)


def _mark_duplicates(recordings: Sequence[RecordingStatistics]) -> None:
    """Mark all but the first copy of each signal, or every copy if they disagree on subject or label."""
    groups_by_fingerprint = defaultdict(list)
    for statistics in recordings:
        if statistics.flat_share < 1 and statistics.missing_share < 1:
            groups_by_fingerprint[statistics.fingerprint].append(statistics)
    for first, *duplicates in (group for group in groups_by_fingerprint.values() if len(group) > 1):
        for duplicate in duplicates:
            _mark_duplicate_pair(duplicate, first.entry)
        identity = first.entry.subject, first.label
        conflicts = [duplicate for duplicate in duplicates if (duplicate.entry.subject, duplicate.label) != identity]
        if conflicts:
            _mark_duplicate_pair(first, conflicts[0].entry)


def _mark_duplicate_pair(statistics: RecordingStatistics, other_entry: Entry) -> None:
    statistics.is_duplicate = 1
    statistics.duplicate_record = f"{other_entry.record} (subject {other_entry.subject})"


def _report_gaps(recordings: Sequence[RecordingStatistics]) -> Iterator[ValidationIssue]:
    for statistics in recordings:
        if statistics.missing_share > 0:
            missing_percent = 100 * statistics.missing_share
            detail = f"{missing_percent:.2g}% of channel {statistics.missing_channel} is invalid or unrecorded"
            yield ValidationIssue("gaps", detail, statistics.entry.record, "noted")
