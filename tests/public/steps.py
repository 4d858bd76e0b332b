"""Apply the pipeline's steps to a source without running its stages."""

import numpy as np

from medts.datasets.splits import build_benchmark_table
from medts.schemas import LABELS
from medts.signals.windows import extract_windows


def get_included_entries(catalogue):
    excluded_records = {issue.record for issue in catalogue.findings if issue.action == "excluded"}
    return [entry for entry in catalogue.entries if entry.record not in excluded_records]


def build_cohort(source, raw_directory):
    """Return (subject, class index, split) for each subject of `source`, in catalogue order."""
    labels = LABELS.frame(
        [vars(entry) | {"labelled": True} for entry in get_included_entries(source.catalogue(raw_directory))]
    )
    splits = build_benchmark_table(labels, source.about.benchmark_cuts).select("subject", "label", "split")
    return [(subject, source.about.classes.index(label), split) for subject, label, split in splits.iter_rows()]


def read_windows(source, raw_directory, entry):
    stream = source.open(raw_directory, entry.path, source.protocol.channels)
    return np.concatenate([windows for _, windows in extract_windows(stream, source.protocol)])
