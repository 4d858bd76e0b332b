"""Validate every recording with Great Expectations, and write the tables of recordings, labels, waves and issues."""

import logging
from dataclasses import fields
from functools import partial

from medts.datasets.checks import Requirements
from medts.datasets.exclusions import UnknownExclusionError
from medts.datasets.expectations import start_rule_evaluator
from medts.datasets.measuring import RecordingStatistics
from medts.datasets.profiling import profile_dataset
from medts.datasets.source import Entry
from medts.datasets.summaries import Cohort
from medts.datasets.table import load_source
from medts.datasets.validation import validate_recordings
from medts.errors import DataError
from medts.layout import DatasetPaths, Workspace
from medts.registry.history_store import HistoryStore, load_exclusion_history
from medts.schemas import FINDINGS, LABELS, RECORDINGS, WAVE_CLASSES, WAVES

log = logging.getLogger(__name__)

MAX_LOGGED_ISSUES = 100


def run(workspace: Workspace, name: str) -> None:
    """Validate the dataset `name` of `workspace`."""
    paths = workspace.dataset(name)
    with start_rule_evaluator() as evaluate_rules:
        source = load_source(paths.source_plan)
        load_history = partial(load_exclusion_history, workspace, name)
        try:
            profile = profile_dataset(source, paths.raw, Requirements.load(paths.checks_plan), load_history)
        except UnknownExclusionError:
            HistoryStore(workspace).require_complete(name)  # An unreachable version may have recorded the entry.
            raise
        requirements, result = profile.requirements, validate_recordings(profile, evaluate_rules)
    counts, valid_recordings = result.validation, result.used
    FINDINGS.write(FINDINGS.frame([vars(issue) for issue in result.findings]), paths.findings)
    log.info("%s: %d found = %d used + %d excluded", name, counts.found, counts.used, counts.excluded)
    for issue in [*profile.exclusions.findings[:MAX_LOGGED_ISSUES], *result.failures[:MAX_LOGGED_ISSUES]]:
        log.info("  %s: %s", issue.record, issue.detail)
    result.check_exclusion_limit(requirements.checks.max_excluded_share)

    classes: tuple[str, ...] = WAVE_CLASSES
    if requirements.task == "classification":
        classes = source.about.classes or tuple(sorted({str(statistics.label) for statistics in valid_recordings}))
        if len(classes) < 2:
            raise DataError(f"{name}: expected at least two classes among the usable recordings, found {classes[0]!r}.")
    Cohort(
        task=requirements.task,
        classes=classes,
        channels=requirements.channels,
        benchmark_cuts=source.about.benchmark_cuts,
    ).save(paths.cohort)
    counts.save(paths.validation)
    profile.build_identities({statistics.entry.record for statistics in valid_recordings}).save(paths.identities)
    _write_tables(paths, valid_recordings, requirements)


def _write_tables(paths: DatasetPaths, valid_recordings: list[RecordingStatistics], requirements: Requirements) -> None:
    entries = {
        field.name: [getattr(statistics.entry, field.name) for statistics in valid_recordings]
        for field in fields(Entry)
    }
    columns = entries | {
        "channels": [
            requirements.channels if requirements.task == "classification" else statistics.channels
            for statistics in valid_recordings
        ],
        "rate_hz": [statistics.rate_hz for statistics in valid_recordings],
        "samples": [statistics.samples for statistics in valid_recordings],
        "calibrated": [not statistics.uncalibrated for statistics in valid_recordings],
        "missing_share": [statistics.missing_share for statistics in valid_recordings],
        "labelled": [statistics.label is not None or bool(statistics.waves) for statistics in valid_recordings],
    }
    recordings, labels = (table.frame({name: columns[name] for name in table.fields}) for table in (RECORDINGS, LABELS))
    RECORDINGS.write(recordings.sort("subject", "record"), paths.recordings)
    LABELS.write(labels, paths.labels)
    waves = [
        {"record": statistics.entry.record, **wave._asdict()}
        for statistics in valid_recordings
        for wave in statistics.waves
    ]
    WAVES.write(WAVES.frame(waves), paths.waves)
