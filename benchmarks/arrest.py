"""Score the reasons for asystole and ventricular fibrillation, and count the beats that they remove.

python -m benchmarks.arrest --mirror DIR

"Before" is the same code with noise reclassification, standstill removal and the heart rate check disabled.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from zipfile import ZipFile

import cyclopts
import numpy as np
import wfdb
from numpy.typing import NDArray

from benchmarks.delineation_accuracy import AnnotatedLead, load_annotated_leads
from medts.console import handle_command_errors
from medts.errors import DataError
from medts.evaluation.matching import match
from medts.inference.delineation import Analysis, analyse
from medts.inference.heart_rate import check_heart_rate
from medts.inference.usability import BLOCKS_PER_S, State, get_block_indices
from medts.signals.annotations import read_marks
from medts.signals.readers import read
from medts.signals.recording import MILLIVOLTS, Recording

EXCERPT_S = 10


def analyse_before(recording: Recording) -> Analysis:
    """Analyse every channel of `recording` with the three rules disabled."""
    with (
        patch("medts.inference.delineation.classify_noise", lambda stream, states, qrs_amplitudes: states),
        patch("medts.inference.delineation.check_heart_rate"),
        patch("medts.inference.waves.detect_standstill_waves", lambda waves, is_valid: np.zeros(len(waves), bool)),
    ):
        return analyse_after(recording)


def analyse_after(recording: Recording) -> Analysis:
    return analyse(recording, channels=recording.channels)


ANALYSERS = {"before": analyse_before, "after": analyse_after}


def get_peaks_s(analysis: Analysis, lead: str) -> NDArray[np.float64]:
    return analysis.beats.filter(lead=lead)["r_peak_s"].drop_nulls().to_numpy()


@contextmanager
def extract_headers(archive_path: Path) -> Iterator[list[Path]]:
    """Extract a zip file to a temporary directory, and yield the sorted paths of its WFDB headers."""
    with TemporaryDirectory() as directory, ZipFile(archive_path) as archive:
        archive.extractall(directory)
        yield sorted(Path(directory).rglob("*.hea"))


def read_fibrillation_mask(annotation_path: Path, rate_hz: float, block_count: int) -> NDArray[np.bool_]:
    """Return a mask of the blocks between the annotations `[` and `]`. An episode with no `]` lasts to the end."""
    annotations = wfdb.read_annotations(annotation_path)
    mask = np.zeros(block_count, bool)
    for block_index, symbol in zip(
        get_block_indices(annotations.sample / rate_hz, block_count), annotations.symbol, strict=True
    ):
        if symbol in ("[", "]"):
            mask[block_index:] = symbol == "["
    return mask


def count_cudb_record(header_path: Path) -> Counter[str]:
    """Count one record's blocks by annotation and state, and its beats before and after."""
    recording, annotation_path = read(header_path), header_path.with_suffix(".atr")
    (lead,) = recording.channels
    analyses = {stage: analyser(recording) for stage, analyser in ANALYSERS.items()}
    states = analyses["after"].states[lead]
    is_fibrillation = read_fibrillation_mask(annotation_path, recording.rate_hz, len(states))
    annotated_s = read_marks(annotation_path, recording.rate_hz).times_s
    counts = Counter({"annotated": len(annotated_s)})
    counts["annotated in asystole"] = int((states[get_block_indices(annotated_s, len(states))] == State.ASYSTOLE).sum())
    for rhythm, block_mask in (("fibrillation", is_fibrillation), ("other", ~is_fibrillation)):
        counts[rhythm] = int(block_mask.sum())
        for state in State:
            counts[f"{rhythm} {state.name}"] = int((states[block_mask] == state).sum())
    for stage, analysis in analyses.items():
        peaks_s = get_peaks_s(analysis, lead)
        counts[f"matched {stage}"] = len(match(annotated_s, peaks_s)[0])
        counts[f"unmatched {stage}"] = len(peaks_s) - counts[f"matched {stage}"]
    return counts


def format_cudb_table(header_paths: list[Path]) -> Iterator[str]:
    """Yield a Markdown table for the tuning records, the held-out records and all records of CUDB."""
    tuning: Counter[str] = Counter()
    held_out: Counter[str] = Counter()
    for path in header_paths:
        (tuning if int(path.stem.removeprefix("cu")) % 2 else held_out).update(count_cudb_record(path))
    columns = (tuning, held_out, tuning + held_out)

    def format_row(title: str, cells: Iterable[str]) -> str:
        return f"| {title} | {' | '.join(cells)} |"

    yield format_row("CUDB", ("Odd records (tuning)", "Even records (held out)", "All"))
    yield "|---|--:|--:|--:|"
    for rhythm in ("fibrillation", "other"):
        yield format_row(f"{rhythm.title()} time, s", (f"{counts[rhythm] / BLOCKS_PER_S:,.0f}" for counts in columns))
        for state in (State.VENTRICULAR_FIBRILLATION, State.ASYSTOLE, State.NOISE, State.ANALYSED):
            fractions = (counts[f"{rhythm} {state.name}"] / counts[rhythm] for counts in columns)
            yield format_row(f"… reported as `{state.reason}`", (f"{fraction:.1%}" for fraction in fractions))
    yield format_row("Annotated beats", (f"{counts['annotated']:,}" for counts in columns))
    yield format_row("… inside `asystole`", (f"{counts['annotated in asystole']:,}" for counts in columns))
    for title, key in (("… detected", "matched"), ("Unannotated detections", "unmatched")):
        cells = (f"{counts[f'{key} before']:,} → {counts[f'{key} after']:,}" for counts in columns)
        yield format_row(f"{title}, before → after", cells)


def count_rejected_excerpts(recording: Recording) -> Counter[str]:
    """Count the consecutive single-lead excerpts of `EXCERPT_S`, and those that `check_heart_rate` rejects."""
    counts: Counter[str] = Counter()
    sample_count = round(EXCERPT_S * recording.rate_hz)
    for signal in recording.signal:
        for start in range(0, len(signal) - sample_count + 1, sample_count):
            excerpt = Recording(signal[None, start : start + sample_count], recording.rate_hz, ("ECG",), (MILLIVOLTS,))
            counts["excerpts"] += 1
            try:
                check_heart_rate(excerpt.stream(), "excerpt")
            except DataError:
                counts["rejected"] += 1
    return counts


def format_control_row(name: str, header_paths: list[Path]) -> str:
    """Return a Markdown row for a dataset with no annotated arrest. Counts are summed over the leads."""
    counts: Counter[str] = Counter()
    state_counts = np.zeros(len(State), int)
    for recording in map(read, header_paths):
        counts.update(count_rejected_excerpts(recording))
        analyses = {stage: analyser(recording) for stage, analyser in ANALYSERS.items()}
        for lead in recording.channels:
            counts.update({stage: len(get_peaks_s(analysis, lead)) for stage, analysis in analyses.items()})
            state_counts += np.bincount(analyses["after"].states[lead], minlength=len(State))
    durations_s = state_counts / BLOCKS_PER_S
    return (
        f"| {name} | {len(header_paths)} | {durations_s.sum():,.0f} "
        f"| {durations_s[State.VENTRICULAR_FIBRILLATION]:.0f} | {durations_s[State.ASYSTOLE]:.0f} "
        f"| {counts['before']:,} → {counts['after']:,} | {counts['rejected']} of {counts['excerpts']:,} |"
    )


def simulate_standstill(lead: AnnotatedLead) -> Recording | None:
    """Repeat the annotated beats of `lead` six times, with each QRS-T interval erased in the middle two repeats.

    Returns None unless every beat has a P and a T wave.
    """
    onsets_s, offsets_s = (
        [getattr(wave, mark) for wave in lead.waves if wave.wave == name and wave.onset_s and wave.offset_s]
        for name, mark in (("QRS", "onset_s"), ("T", "offset_s"))
    )
    p_count = sum(wave.wave == "P" for wave in lead.waves)
    if len(onsets_s) < 4 or not p_count == len(offsets_s) == len(onsets_s) - 1:
        return None
    starts = ((np.array(onsets_s) - lead.start_s - 0.01) * lead.rate_hz).astype(int)
    stops = ((np.array(offsets_s) - lead.start_s + 0.01) * lead.rate_hz).astype(int)
    conducted = lead.signal[starts[0] : starts[-1]].astype(np.float64)
    conducted -= np.linspace(conducted[0], conducted[-1], len(conducted))
    erased = conducted.copy()
    for start, stop in zip(starts[:-1] - starts[0], np.minimum(stops - starts[0], len(erased) - 1), strict=True):
        erased[start:stop] = np.linspace(erased[start], erased[stop], stop - start)
    erased += np.random.default_rng(0).normal(0, 0.003 * np.ptp(conducted), len(erased))
    signal = np.concatenate([conducted] * 2 + [erased] * 2 + [conducted] * 2).astype(np.float32)
    return Recording(signal[None], lead.rate_hz, ("ECG",), (MILLIVOLTS,))


def format_standstill_result(mirror: Path) -> str:
    """Count the false beats in standstills simulated from the leads of LUDB's test subjects."""
    counts: Counter[str] = Counter()
    for recording in filter(None, map(simulate_standstill, load_annotated_leads("ludb", "test", mirror))):
        counts["leads"] += 1
        start_s, stop_s = recording.duration_s / 3, 2 * recording.duration_s / 3
        for stage, analyser in ANALYSERS.items():
            peaks_s = get_peaks_s(analyser(recording), "ECG")
            counts[stage] += int(((peaks_s > start_s) & (peaks_s < stop_s)).sum())
    return f"Simulated standstill in {counts['leads']} leads: {counts['before']:,} → {counts['after']:,} false beats"


def main(*, mirror: Path) -> None:
    """Print the results as Markdown.

    Parameters
    ----------
    mirror
        A directory with cudb.zip, ludb.zip, qtdb.zip, ptbxl.zip and nstdb-noise.zip (NSTDB's records bw, em and ma).
    """
    with extract_headers(mirror / "cudb.zip") as header_paths:
        print(*format_cudb_table(header_paths), sep="\n", end="\n\n")
    print("| Dataset | Records | Lead time, s | Fibrillation, s | Asystole, s | Beats, before → after | Refusals |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, archive_name in {"LUDB": "ludb", "QTDB": "qtdb", "PTB-XL": "ptbxl", "NSTDB noise": "nstdb-noise"}.items():
        with extract_headers(mirror / f"{archive_name}.zip") as header_paths:
            print(format_control_row(name, header_paths), flush=True)
    print(f"\n{format_standstill_result(mirror)}")


if __name__ == "__main__":
    with handle_command_errors():
        cyclopts.run(main)
