"""What a dataset's splits have recorded about its subjects. `medts.registry.history_store` stores and transfers it.

A history consists of sets that only grow. Histories that diverged therefore merge by union, in any order.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, Self

from pydantic import Field

from medts.datasets.split_config import Partitions, SplitConfig
from medts.datasets.subject_ids import SpellingIndex, normalise_subject_id
from medts.datasets.summaries import Cohort, Identities
from medts.options import Options

type SignalsBySubject = Mapping[str, set[str]]


class PartitionAssignment(Options):
    """`places.json`: the partition of every subject ever assigned under `split`. It was the only history in 0.2.0."""

    split: SplitConfig
    parts: dict[str, int]
    """Empty for the methods `listed` and `benchmark`."""

    @classmethod
    def from_history(cls, split: SplitConfig, history: DatasetHistory) -> Self:
        """Return the highest partition of each subject that `history` has recorded under `split`."""
        if split.method in ("listed", "benchmark"):
            return cls(split=split, parts={})
        subjects = history.assignments[split.history_key].subjects
        return cls(split=split, parts={subject: max(subjects[subject]) for subject in sorted(subjects)})

    def serialise(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"


class Assignments(Options):
    """The partitions that each subject ID, and each signal, has had under one split configuration.

    Signals have entries of their own so that a recording listed under the wrong subject affects only that subject.
    """

    subjects: dict[str, set[int]] = Field(default_factory=dict)
    signals: dict[str, set[int]] = Field(default_factory=dict)


class DatasetHistory(Options):
    """`split-history.json`: one immutable version of a dataset's history."""

    format: Literal[1] = 1
    names: set[str] = Field(default_factory=set)
    """The names that the dataset has had."""
    ancestors: set[str] = Field(default_factory=set)
    """The IDs of the versions that this one includes."""
    class_lists: set[tuple[str, ...]] = Field(default_factory=set)
    channel_lists: set[tuple[str, ...]] = Field(default_factory=set)
    """The sorted channels of each cohort. Signals are comparable only between cohorts with the same channels."""
    subject_signals: dict[str, set[str]] = Field(default_factory=dict)
    """The signals of every subject ever found, whether used or excluded."""
    record_subjects: dict[str, set[str]] = Field(default_factory=dict)
    """The subject IDs under which each record name has appeared."""
    record_entries: dict[str, set[str]] = Field(default_factory=dict)
    """The signals of every entry of `split.exclude` that has named a recording."""
    assignments: dict[str, Assignments] = Field(default_factory=dict)
    """By `SplitConfig.history_key`."""

    @classmethod
    def from_assignment_file(cls, assignment: PartitionAssignment) -> Self:
        """Convert `assignment`, the content of a `places.json`, to a history without signals."""
        subjects = {subject: {partition} for subject, partition in assignment.parts.items()}
        return cls(
            subject_signals={subject: set() for subject in subjects},
            assignments={assignment.split.history_key: Assignments(subjects=subjects)},
        )

    @classmethod
    def merge(cls, histories: Sequence[DatasetHistory]) -> Self:
        """Return the union of `histories`."""
        assignments = {}
        for key in {key for history in histories for key in history.assignments}:
            tables = [history.assignments[key] for history in histories if key in history.assignments]
            assignments[key] = Assignments(
                subjects=_merge_sets(table.subjects for table in tables),
                signals=_merge_sets(table.signals for table in tables),
            )
        return cls(
            names={name for history in histories for name in history.names},
            ancestors={version_id for history in histories for version_id in history.ancestors},
            class_lists={classes for history in histories for classes in history.class_lists},
            channel_lists={channels for history in histories for channels in history.channel_lists},
            subject_signals=_merge_sets(history.subject_signals for history in histories),
            record_subjects=_merge_sets(history.record_subjects for history in histories),
            record_entries=_merge_sets(history.record_entries for history in histories),
            assignments=assignments,
        )

    def serialise(self) -> bytes:
        """Return JSON whose bytes depend on the content alone, because their MD5 identifies the version."""
        return json.dumps(self.model_dump(), default=sorted, sort_keys=True, separators=(",", ":")).encode() + b"\n"

    def add_split(
        self, name: str, cohort: Cohort, identities: Identities, split: SplitConfig, partitions: Partitions
    ) -> DatasetHistory:
        """Return this history with one more run of the split stage for the dataset `name`.

        The run assigned `partitions` under `split` to the subjects that `cohort` and `identities` describe.
        The other configurations learn the present IDs and signals of their subjects too. Otherwise a change of each,
        in separate runs, would leave no identifier by which to restore them.
        """
        signals_by_subject = identities.group_signals(used_only=True)
        other_keys = self.assignments.keys() - {split.history_key}
        partitions_by_key = {key: self.find_partitions(key, signals_by_subject) for key in other_keys}
        partitions_by_key[split.history_key] = partitions
        run_history = DatasetHistory(
            names={name},
            class_lists={cohort.classes},
            channel_lists={tuple(sorted(cohort.channels or ()))},
            subject_signals=identities.group_signals(used_only=False),
            record_subjects={recording.record: {recording.subject} for recording in identities.recordings},
            record_entries=_merge_sets([identities.record_entries]),
            assignments={
                key: Assignments(subjects=_merge_sets([table]), signals=_map_signals(signals_by_subject, table))
                for key, table in partitions_by_key.items()
            },
        )
        return DatasetHistory.merge([self, run_history])

    def link_by_record_name(self, identities: Identities, channels: Sequence[str] | None) -> DatasetHistory:
        """Return this history with each signal in `identities` added to the absent subjects who had its record name.

        This recognises new IDs when signals cannot, because none was recorded on `channels`. Version 0.2.0 recorded
        no signals or record names, but named a subject after its file if the sheet stated none.
        """
        if tuple(sorted(channels or ())) in self.channel_lists:
            return self
        absent_subjects = self.subject_signals.keys() - {recording.subject for recording in identities.recordings}
        signals_by_subject: dict[str, set[str]] = {}
        for recording in identities.recordings:
            file_stem = recording.record.removesuffix(".gz").rpartition(".")[0]
            for subject in absent_subjects & self.record_subjects.get(recording.record, {file_stem}):
                if recording.signal:
                    signals_by_subject.setdefault(subject, set()).add(recording.signal)
        if not signals_by_subject:
            return self
        assignments = {
            key: Assignments(signals=_map_signals(signals_by_subject, table.subjects))
            for key, table in self.assignments.items()
        }
        return DatasetHistory.merge([self, DatasetHistory(subject_signals=signals_by_subject, assignments=assignments)])

    def find_partitions(self, history_key: str, signals_by_subject: SignalsBySubject) -> Partitions:
        """Return the partitions under `history_key` of each subject in `signals_by_subject` with a known ID or signal.

        Two subjects of one cohort may have the same normalised ID, such as `7` and `007`, or the same signal, if
        `checks.strict` is false. Once recorded, they do not inherit partitions from each other.
        """
        assignments = self.assignments.get(history_key, Assignments())
        recorded_ids, present_ids = SpellingIndex(assignments.subjects), SpellingIndex(signals_by_subject)
        subject_counts = Counter(signal for signals in signals_by_subject.values() for signal in signals)
        partitions_by_subject = {}
        for subject, signals in signals_by_subject.items():
            spellings = recorded_ids.find_spellings(subject)
            if subject in spellings:
                spellings -= present_ids.find_spellings(subject) - {subject}
                signals = {signal for signal in signals if subject_counts[signal] == 1}
            partitions = {partition for spelling in spellings for partition in assignments.subjects[spelling]}
            partitions.update(*(assignments.signals.get(signal, ()) for signal in signals))
            if partitions:
                partitions_by_subject[subject] = partitions
        return partitions_by_subject

    def match_subjects(self, subject_ids: Iterable[str], signals_by_subject: SignalsBySubject) -> dict[str, set[str]]:
        """Map each of `subject_ids` to the present subjects with that ID, else with that spelling or those signals.

        An ID that is neither in `signals_by_subject` nor recorded is omitted. One that is only recorded maps to an
        empty set.
        """
        recorded_ids, present_ids = SpellingIndex(self.subject_signals), SpellingIndex(signals_by_subject)
        subjects_by_signal = _merge_sets(
            dict.fromkeys(signals, (subject,)) for subject, signals in signals_by_subject.items()
        )
        matches = {}
        for subject_id in subject_ids:
            if subject_id in signals_by_subject:
                matches[subject_id] = {subject_id}
            elif spellings := present_ids.find_spellings(subject_id):
                matches[subject_id] = spellings
            elif spellings := recorded_ids.find_spellings(subject_id):
                signals = _collect_signals({spelling: self.subject_signals[spelling] for spelling in spellings})
                matches[subject_id] = {subject for signal in signals for subject in subjects_by_signal.get(signal, ())}
        return matches


def find_lineage(histories: Sequence[DatasetHistory], name: str) -> list[DatasetHistory]:
    """Return the `histories` of the dataset `name` under all its names, on any branch."""
    names = {name}
    while True:
        lineage = [history for history in histories if history.names & names]
        if all(history.names <= names for history in lineage):
            return lineage
        names.update(*(history.names for history in lineage))


def merge_related_histories(
    histories: Sequence[DatasetHistory],
    name: str,
    signals_by_subject: SignalsBySubject,
    classes: tuple[str, ...] | None,
    configured_names: Collection[str],
) -> DatasetHistory:
    """Merge the `histories` that apply to the dataset `name`.

    These are its lineage and, if it is new to its recordings, the history of the dataset that it was renamed or copied
    from. After that, another dataset decides only the partition of a subject who comes from it: two datasets may label
    the same recordings differently, and then need different splits.

    Parameters
    ----------
    signals_by_subject
        The present cohort.
    classes
        The dataset's classes, which a copy has in common with its original. None matches any classes.
    configured_names
        The datasets in `params.yaml`. Any other name in `histories` may be a former name of this dataset.
    """
    lineage = DatasetHistory.merge(find_lineage(histories, name))
    present_signals, recorded_signals = _collect_signals(signals_by_subject), _collect_signals(lineage.subject_signals)

    def has_common_signals(history: DatasetHistory) -> bool:
        return not present_signals.isdisjoint(_collect_signals(history.subject_signals))

    def has_common_classes(history: DatasetHistory) -> bool:
        return classes is None or not history.class_lists or classes in history.class_lists

    configured_histories = [history for other in configured_names for history in find_lineage(histories, other)]
    active_names = {other for history in configured_histories for other in history.names}
    removed_histories = [history for history in histories if not history.names & active_names]
    sibling_histories = [
        history for history in configured_histories if has_common_classes(history) and name not in history.names
    ]

    if lineage.names and (not recorded_signals or recorded_signals & present_signals):
        return _import_new_subjects(lineage, [*removed_histories, *sibling_histories], signals_by_subject)
    renamed_histories = list(filter(has_common_signals, removed_histories))
    if not renamed_histories and not lineage.names:  # 0.2.0 recorded no signals, and they depend on the channels.
        candidates = filter(has_common_classes, removed_histories)
        renamed_histories = [history for history in candidates if _has_mostly_common_ids(history, signals_by_subject)]
    if renamed_histories:
        renamed = DatasetHistory.merge([lineage, *renamed_histories])
        lineage = DatasetHistory.merge(find_lineage([renamed, *histories], min(renamed.names)))
        return _import_new_subjects(lineage, sibling_histories, signals_by_subject)
    copied_histories = [
        history.model_copy(update={"names": set(), "ancestors": set()})
        for history in filter(has_common_signals, sibling_histories)
    ]
    return DatasetHistory.merge([lineage, *copied_histories])


def _import_new_subjects(
    lineage: DatasetHistory, other_histories: Sequence[DatasetHistory], signals_by_subject: SignalsBySubject
) -> DatasetHistory:
    """Add to `lineage` the partitions that `other_histories` gave the signals of subjects who are new to it."""
    recorded_ids = SpellingIndex(lineage.subject_signals)
    new_subjects = {
        subject: signals for subject, signals in signals_by_subject.items() if not recorded_ids.find_spellings(subject)
    }
    new_signals = _collect_signals(new_subjects) - _collect_signals(lineage.subject_signals)
    imported_histories = [
        DatasetHistory(assignments={key: Assignments(signals={signal: table.signals[signal] for signal in signals})})
        for history in other_histories
        for key, table in history.assignments.items()
        if (signals := new_signals & table.signals.keys())
    ]
    return DatasetHistory.merge([lineage, *imported_histories]) if imported_histories else lineage


def _has_mostly_common_ids(history: DatasetHistory, subject_ids: Iterable[str]) -> bool:
    recorded_keys = set(map(normalise_subject_id, history.subject_signals))
    present_keys = set(map(normalise_subject_id, subject_ids))
    return 2 * len(recorded_keys & present_keys) > min(len(recorded_keys), len(present_keys))


def _map_signals(signals_by_subject: SignalsBySubject, partitions: Partitions) -> dict[str, set[int]]:
    """Return, for each signal, the `partitions` of the subjects who have it."""
    subjects = signals_by_subject.keys() & partitions.keys()
    return _merge_sets(dict.fromkeys(signals_by_subject[subject], partitions[subject]) for subject in subjects)


def _collect_signals(signals_by_subject: SignalsBySubject) -> set[str]:
    return {signal for signals in signals_by_subject.values() for signal in signals}


def _merge_sets[T](mappings: Iterable[Mapping[str, Iterable[T]]]) -> dict[str, set[T]]:
    """Return the union of the values of each key in `mappings`."""
    merged: dict[str, set[T]] = defaultdict(set)
    for mapping in mappings:
        for key, values in mapping.items():
            merged[key].update(values)
    return dict(merged)
