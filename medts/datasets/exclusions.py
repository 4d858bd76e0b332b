"""Resolve `split.exclude` to subjects and recordings, under every spelling and in every copy."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from medts.datasets.checks import Requirements
from medts.datasets.source import OUTSIDE_COHORT, Entry, ValidationIssue
from medts.datasets.split_history import DatasetHistory
from medts.datasets.subject_ids import SpellingIndex
from medts.errors import ConfigError


class UnknownExclusionError(ConfigError):
    """An entry of `split.exclude` matches nothing in the dataset or in its history."""


@dataclass(frozen=True)
class Exclusions:
    """The effect of `split.exclude`. `medts.datasets.summaries.Identities` describes the fields."""

    subjects: set[str]
    signals: set[str]
    record_entries: dict[str, set[str]]
    findings: list[ValidationIssue]  # One per excluded recording.


def find_listed_entries(entries: Sequence[Entry], exclude: Sequence[str]) -> list[Entry]:
    """Return the `entries` whose subject or record is named in `exclude`."""
    subjects, records = set(), set()
    for _, matched_subjects, matched_records in _match_names(exclude, entries):
        subjects |= matched_subjects
        records |= matched_records
    return [entry for entry in entries if entry.subject in subjects or entry.record in records]


def resolve_exclusions(
    entries: Sequence[Entry], requirements: Requirements, signal_by_record: Mapping[str, str], history: DatasetHistory
) -> Exclusions:
    """Return everything that `requirements.exclude` covers in `entries` and in `history`.

    A subject who has a recording of an excluded subject is taken for the same person, and is excluded entirely. An
    entry that names a recording excludes that recording and its copies, which `signal_by_record` identifies.

    Raises
    ------
    UnknownExclusionError
        If an entry of `requirements.exclude` has never matched a subject or a recording.
    """

    def get_signals(records: Iterable[str]) -> set[str]:
        return {signal_by_record[record] for record in records if record in signal_by_record}

    recorded_ids = SpellingIndex(history.subject_signals)
    subjects: set[str] = set()
    subject_signals: set[str] = set()
    record_entries, unknown_names = {}, []
    for name, matched_subjects, matched_records in _match_names(requirements.exclude, entries):
        recorded_subjects = recorded_ids.find_spellings(name)
        subjects |= matched_subjects | recorded_subjects
        subject_signals.update(*(history.subject_signals[subject] for subject in recorded_subjects))
        if matched_records or name in history.record_entries:
            record_entries[name] = get_signals(matched_records) | history.record_entries.get(name, set())
        elif not matched_subjects and not recorded_subjects:
            unknown_names.append(name)
    if unknown_names:
        raise UnknownExclusionError(
            f"split.exclude: no subject or recording of this dataset is, or was, called "
            f"{', '.join(map(repr, unknown_names))}. Correct or remove the entry."
        )

    listed_entries = set(find_listed_entries(entries, requirements.exclude))
    listed_signals = subject_signals.union(
        get_signals(entry.record for entry in listed_entries), *record_entries.values()
    )
    present_ids = SpellingIndex({entry.subject for entry in entries})
    if history.channel_lists - {tuple(sorted(requirements.channels or ()))}:
        # A recorded signal may not match the same file on the present channels, so exclude whoever had it.
        subjects.update(*map(present_ids.find_spellings, _find_subjects_by_signal(history, subject_signals)))
    while True:
        subject_signals |= get_signals(entry.record for entry in entries if entry.subject in subjects)
        matching_subjects = {
            entry.subject for entry in entries if signal_by_record.get(entry.record) in subject_signals
        }
        if matching_subjects <= subjects:
            break
        subjects |= matching_subjects
    subjects |= {
        subject
        for subject in _find_subjects_by_signal(history, subject_signals)
        if not present_ids.find_spellings(subject)
    }

    issues = []
    for entry in entries:
        if entry in listed_entries:
            issues.append(ValidationIssue(OUTSIDE_COHORT, "listed in split.exclude", entry.record))
        elif signal_by_record.get(entry.record) in listed_signals:
            issues.append(
                ValidationIssue(OUTSIDE_COHORT, "has the signal of a recording in split.exclude", entry.record)
            )
        elif entry.subject in subjects:
            issues.append(
                ValidationIssue(
                    OUTSIDE_COHORT, "its subject has, or had, a recording of an excluded subject", entry.record
                )
            )
    return Exclusions(subjects, subject_signals | listed_signals, record_entries, issues)


def _find_subjects_by_signal(history: DatasetHistory, signals: set[str]) -> list[str]:
    """Return each subject ID under which `history` has recorded one of `signals`."""
    return [subject for subject, recorded_signals in history.subject_signals.items() if recorded_signals & signals]


def _match_names(names: Sequence[str], entries: Sequence[Entry]) -> Iterator[tuple[str, set[str], set[str]]]:
    """Yield each of `names` with the subjects and the records of `entries` that it matches.

    A subject matches under any spelling. A record matches under another spelling only if nothing else matches.
    """
    if not names:
        return
    subject_ids = SpellingIndex({entry.subject for entry in entries})
    record_ids = SpellingIndex(entry.record for entry in entries)
    for name in dict.fromkeys(names):
        subjects, records = subject_ids.find_spellings(name), record_ids.find_spellings(name)
        if subjects or name in records:
            records &= {name}
        yield name, subjects, records
