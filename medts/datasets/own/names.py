"""Normalise the names in a sheet, and match them to files."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from medts.sheets import normalise_text


def normalise_name(name: str) -> str:
    """Normalise the case and whitespace of `name`, and strip an exported integer's `.0`. Leading zeros remain."""
    return re.sub(r"^(\d+)\.0+$", r"\1", normalise_text(name))


def strip_suffix(name: str) -> str:
    """Return the path `name` without its suffix. A final number, as in a DICOM UID, is not a suffix."""
    return re.sub(r"(?<=[^/])\.(?!\d+$)[^./]+(\.gz)?$", "", name)


def find_majority_spellings(names: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """Map each of `names` to the most frequent name that has the same `key`."""
    counts = Counter(names)
    spelling_by_key: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        spelling_by_key.setdefault(key(name), name)
    return {name: spelling_by_key[key(name)] for name in counts}


class FileIndex:
    """An index of recordings by file path. A query may omit the suffix, and add or omit leading directories."""

    def __init__(self, recordings: Mapping[str, Sequence[str]]) -> None:
        self._records_by_path: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._records_by_tail: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for record, files in recordings.items():
            for name in (record, strip_suffix(record), *files):
                full_path, *tails = _list_path_tails(name)
                self._records_by_path[full_path].add(record)
                for tail in tails:
                    self._records_by_tail[tail].add(record)

    def find(self, name: str) -> list[str]:
        """Return the records that best match the path `name`, sorted."""
        full_path, *tails = _list_path_tails(name)
        matches_by_priority = (
            self._records_by_path.get(full_path),
            self._records_by_tail.get(full_path),
            *map(self._records_by_path.get, tails),
        )
        return sorted(next(filter(None, matches_by_priority), ()))


def _list_path_tails(path: str) -> list[tuple[str, ...]]:
    """Return the normalised components of `path`, followed by each shorter tail of them."""
    parts = tuple(normalise_name(part) for part in re.split(r"[/\\]+", path) if part != ".") or ("",)
    return [parts[start:] for start in range(len(parts))]
