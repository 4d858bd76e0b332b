"""Identify the subject of a recording. Splits are by subject, so all files of one person must have one ID."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from medts.datasets.own.names import find_majority_spellings, normalise_name, strip_suffix
from medts.datasets.source import Catalogue
from medts.sheets import normalise_column_name

_BIDS_SUBJECT = r"(?:^|/)(sub-[^\W_]+)(?=[/_]|$)"
_MISSING_VALUES = {"", "na", "nan", "nat", "null", "none", "nil", "unknown", "unk", "missing", "anon", "anonymous"}


def is_missing_subject(subject: str) -> bool:
    """Return whether `subject` is empty, only punctuation, or a marker such as R's `NA` or SQL's `\\N`."""
    return normalise_column_name(subject) in _MISSING_VALUES or subject == r"\N"


def get_subject_key(subject: str) -> str:
    """Return `subject` after `normalise_name`, without a BIDS `sub-` prefix."""
    return normalise_name(subject).removeprefix("sub-")


def find_path_subjects(record: str, pattern: str | None, listed_subjects: Mapping[str, str]) -> list[str]:
    """Return the candidate subjects in the path `record`. `listed_subjects` contains a sheet's IDs, by key.

    Without a `pattern` or a BIDS `sub-*`, these are the listed IDs that are a prefix of a file or directory name.
    """
    if match := re.search(pattern or _BIDS_SUBJECT, strip_suffix(record)):
        subject = match[1 if match.re.groups else 0]
        return (
            [listed_subjects.get(get_subject_key(subject), subject)]
            if subject and not is_missing_subject(subject)
            else []
        )
    if pattern:
        return []
    keys = (
        next((key for key in _iter_prefix_keys(part) if key in listed_subjects), None) for part in record.split("/")
    )
    return sorted({listed_subjects[key] for key in keys if key})


def _iter_prefix_keys(name: str) -> Iterator[str]:
    """Yield the subject key of each prefix of `name`, longest first: `P01_rest.edf`, `P01_rest`, `P01`."""
    ends = [match.start() for match in re.finditer(r"[\W_]|$", name)]
    return (get_subject_key(name[:end]) for end in reversed(ends))


def unify_subject_spellings(catalogue: Catalogue) -> Catalogue:
    """Replace each subject ID in `catalogue` by the most frequent spelling with the same key."""
    spellings = find_majority_spellings((entry.subject for entry in catalogue.entries), get_subject_key)
    return replace(catalogue, entries=[replace(entry, subject=spellings[entry.subject]) for entry in catalogue.entries])
