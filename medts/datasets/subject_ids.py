"""Compare subject IDs across the spellings that spreadsheets, exports and typing produce."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

_SCIENTIFIC_NOTATION = re.compile(r"\d(\.\d+)?e\+\d\d")
_TOKEN = re.compile(r"[0-9]+|[^0-9]+")


def normalise_subject_id(subject_id: str) -> str:
    """Return a key that is equal for all spellings of `subject_id`.

    The key ignores case, Unicode form, whitespace, punctuation, leading zeros, a BIDS `sub-` prefix and the float
    notation of an integer: `P-007` equals `p7`, and `100000.0` equals `1e+05`. A separator between two numbers is
    significant, so `1-12` differs from `11-2`. Releases store hashes of these keys, so they must not change.
    """
    text = unicodedata.normalize("NFKC", subject_id).casefold().strip().removeprefix("sub-")
    if _SCIENTIFIC_NOTATION.fullmatch(text):
        text = format(Decimal(text), "f")
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", text)
    tokens = []
    for token in _TOKEN.findall(text):
        if token.isascii() and token.isdigit():
            tokens.append(token.lstrip("0") or "0")
        elif letters := "".join(character for character in token if unicodedata.category(character)[0] in "LMN"):
            tokens.append(letters)
    return " ".join(tokens) or text


class SpellingIndex:
    """Finds the spellings of an ID in a collection of IDs."""

    def __init__(self, subject_ids: Iterable[str]) -> None:
        self._ids_by_key: dict[str, set[str]] = defaultdict(set)
        for subject_id in subject_ids:
            self._ids_by_key[normalise_subject_id(subject_id)].add(subject_id)

    def find_spellings(self, subject_id: str) -> set[str]:
        """Return the indexed IDs that have the same normalised form as `subject_id`."""
        return set(self._ids_by_key.get(normalise_subject_id(subject_id), ()))
