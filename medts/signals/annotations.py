"""WFDB wave annotations: `(` marks an onset, `p`, `t`, `u` or a beat's symbol a peak, and `)` an offset."""

import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from medts.errors import DataError
from medts.schemas import ANNOTATED
from medts.signals.waves import Wave

MAX_RR_S = 2.5
SKIPPED_BEAT_RR_RATIO = 1.5
"""An RR interval above this multiple of the local median, or above `MAX_RR_S`, may contain an unlabelled beat."""

_NORMALISED_SYMBOLS = dict.fromkeys("NLRBAaJSVrFejnE/fQ?", "N") | {symbol: symbol for symbol in "()ptu"}
_WAVE_BY_SYMBOL = {"p": "P", "N": "QRS", "t": "T", "u": "U"}
_WAVE_PATTERN = re.compile(r"(\()?([pNtu])(\))?")


class Marks(NamedTuple):
    """The marks of one file, with one character of `symbols` per element of `times_s`.

    Every beat type is `N`. Rhythm and noise annotations are omitted.
    """

    symbols: str
    times_s: list[float]

    def group_waves(self, channel: str | None) -> list[Wave]:
        """Group the marks into P, QRS, T and U waves of `channel`. A bracket with no adjacent peak is ignored."""
        waves = []
        for match in _WAVE_PATTERN.finditer(self.symbols):
            onset, peak, offset = (self.times_s[match.start(group)] if match[group] else None for group in (1, 2, 3))
            waves.append(Wave(channel, _WAVE_BY_SYMBOL[match[2]], onset, peak, offset))
        return waves


def read_marks(annotation_path: Path, rate_hz: float) -> Marks:
    """Read the marks at `annotation_path`. `rate_hz` applies unless the file or its header specifies a rate."""
    import wfdb  # slow to import, and not required for classification

    try:
        annotation = wfdb.read_annotations(annotation_path)
    except (OSError, ValueError, IndexError) as error:
        raise DataError(f"{annotation_path.name}: cannot be read as WFDB annotations ({error}).") from None
    mark_indices = [index for index, symbol in enumerate(annotation.symbol) if symbol in _NORMALISED_SYMBOLS]
    if len(signal_indices := set(annotation.chan[mark_indices].tolist())) > 1:
        raise DataError(
            f"{annotation_path.name}: expected one set of waves, found marks for signals {sorted(signal_indices)}. "
            "Write one annotation file for each lead."
        )
    symbols = "".join(_NORMALISED_SYMBOLS[annotation.symbol[index]] for index in mark_indices)
    return Marks(symbols, (annotation.sample[mark_indices] / (annotation.fs or rate_hz)).tolist())


def read_waves(annotation_path: Path, rate_hz: float, channel: str | None) -> list[Wave]:
    """Read the P, QRS and T waves of `channel` (None: every channel), followed by their ANNOTATED intervals.

    An interval covers a run of labelled beats. It ends where beats may be unlabelled, before a wave without an onset,
    after a wave without an offset, and after a QRS complex without a T wave. U waves are background. `annotation_path`
    and `rate_hz` are as in `read_marks`.
    """
    waves = read_marks(annotation_path, rate_hz).group_waves(channel)
    return [wave for wave in waves if wave.wave != "U"] + find_annotated_intervals(waves, channel)


def find_annotated_intervals(waves: list[Wave], channel: str | None) -> list[Wave]:
    """Return an ANNOTATED interval of `channel` for each run of labelled beats in `waves`, which are sorted by time."""
    if not waves:
        return []
    breaks = {index for index, pair in enumerate(pairwise(waves), 1) if not _has_background_between(*pair)}
    boundaries = sorted({0, len(waves), *breaks, *_find_skipped_beat_breaks(waves)})
    spans = [(waves[first].marks_s[0], waves[stop - 1].marks_s[-1]) for first, stop in pairwise(boundaries)]
    return [Wave(channel, ANNOTATED, onset, None, offset) for onset, offset in spans if onset < offset]


def _compute_gap_s(before: Wave, after: Wave) -> float:
    return after.marks_s[0] - before.marks_s[-1]


def _has_background_between(before: Wave, after: Wave) -> bool:
    """Return whether the samples between the consecutive waves `before` and `after` are known to be background."""
    return (
        (before.offset_s is not None or before.wave == "U")
        and (after.onset_s is not None or after.wave == "U")
        and (before.wave != "QRS" or after.wave == "T")
        and _compute_gap_s(before, after) <= MAX_RR_S
    )


def _find_skipped_beat_breaks(waves: list[Wave]) -> list[int]:
    """For each abnormally long RR interval, return the index in `waves` of the wave that follows its longest gap."""
    qrs_indices = [index for index, wave in enumerate(waves) if wave.wave == "QRS"]
    rr_s = np.diff([waves[index].marks_s[0] for index in qrs_indices])
    break_indices = []
    for rr_index, (first, last) in enumerate(pairwise(qrs_indices)):
        median_rr_s = np.quantile(rr_s[max(0, rr_index - 3) : rr_index + 4], 0.5, method="lower")
        if rr_s[rr_index] > min(MAX_RR_S, SKIPPED_BEAT_RR_RATIO * median_rr_s):
            break_indices.append(
                max(range(first + 1, last + 1), key=lambda index: _compute_gap_s(waves[index - 1], waves[index]))
            )
    return break_indices
