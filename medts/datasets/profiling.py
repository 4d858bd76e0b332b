"""Profile every recording of a source. `medts.datasets.validation` then selects the valid ones."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from medts.datasets.checks import Requirements
from medts.datasets.cohort_channels import measure_cohort
from medts.datasets.exclusions import Exclusions, find_listed_entries, resolve_exclusions
from medts.datasets.measuring import RecordingStatistics, measure_entry
from medts.datasets.parallel import map_in_processes
from medts.datasets.source import Catalogue, Entry, Source, ValidationIssue
from medts.datasets.split_history import DatasetHistory
from medts.datasets.summaries import Identities, RecordingIdentity

type HistoryLoader = Callable[[Mapping[str, set[str]]], DatasetHistory]
"""Returns the history of a dataset, given the signals of each of its present subjects."""


@dataclass(frozen=True)
class DatasetProfile:
    """The catalogue of a dataset, with the statistics of its recordings."""

    catalogue: Catalogue
    requirements: Requirements  # with the channels resolved
    recordings: list[RecordingStatistics]  # the entries that neither metadata nor split.exclude excludes
    findings: list[ValidationIssue]  # the catalogue's, and the exclusions from split.exclude
    signal_by_record: dict[str, str]
    exclusions: Exclusions

    def build_identities(self, used_records: Collection[str]) -> Identities:
        """Return the identifiers of all recordings, of which `used_records` passed validation."""
        exclusions = self.exclusions
        return Identities(
            recordings=_identify_entries(self.catalogue.entries, self.signal_by_record, used_records),
            excluded_subjects=tuple(sorted(exclusions.subjects)),
            excluded_records=tuple(str(issue.record) for issue in exclusions.findings),
            excluded_signals=tuple(sorted(exclusions.signals)),
            record_entries={name: tuple(sorted(signals)) for name, signals in exclusions.record_entries.items()},
        )


def profile_dataset(
    source: Source, raw: Path, requirements: Requirements, load_history: HistoryLoader | None = None
) -> DatasetProfile:
    """Measure the recordings of `source` in `raw` that are not excluded.

    `load_history` is called only if `requirements.exclude` has entries. Without it, each entry must match a present
    recording.
    """
    catalogue = source.catalogue(raw)
    listed_entries = find_listed_entries(catalogue.entries, requirements.exclude)
    skipped_records = {issue.record for issue in catalogue.findings if issue.action == "excluded"}
    skipped_records.update(entry.record for entry in listed_entries)
    entries = [entry for entry in catalogue.entries if entry.record not in skipped_records]

    channels, recordings = measure_cohort(source, raw, entries, requirements)
    requirements = requirements.model_copy(update={"channels": channels})
    if requirements.task == "classification":
        classes = source.about.classes
        for statistics in recordings:
            is_known_label = statistics.label is not None and (not classes or statistics.label in classes)
            statistics.bad_label = int(not statistics.problem and not is_known_label)

    signal_by_record = _get_signals(recordings)
    history = DatasetHistory()
    if listed_entries:  # Only their fingerprints are used, to find copies.
        measure = partial(measure_entry, source, raw, requirements, with_montage=False)
        signal_by_record |= _get_signals(map_in_processes(measure, listed_entries))
    if requirements.exclude and load_history:
        identities = Identities(recordings=_identify_entries(catalogue.entries, signal_by_record, ()))
        history = load_history(identities.group_signals(used_only=False)).link_by_record_name(identities, channels)
    exclusions = resolve_exclusions(catalogue.entries, requirements, signal_by_record, history)
    excluded_records = {issue.record for issue in exclusions.findings}
    recordings = [statistics for statistics in recordings if statistics.entry.record not in excluded_records]
    return DatasetProfile(
        catalogue, requirements, recordings, [*catalogue.findings, *exclusions.findings], signal_by_record, exclusions
    )


def _get_signals(recordings: Iterable[RecordingStatistics]) -> dict[str, str]:
    """Return the hexadecimal fingerprint of each record. Signals that are flat or missing throughout all collide."""
    return {
        statistics.entry.record: statistics.fingerprint.hex()
        for statistics in recordings
        if statistics.flat_share < 1 and statistics.missing_share < 1
    }


def _identify_entries(
    entries: Sequence[Entry], signal_by_record: Mapping[str, str], used_records: Collection[str]
) -> tuple[RecordingIdentity, ...]:
    return tuple(
        RecordingIdentity(entry.record, entry.subject, signal_by_record.get(entry.record), entry.record in used_records)
        for entry in entries
    )
