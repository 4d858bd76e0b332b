"""Score the delineator and NeuroKit2 on raw single leads of subjects that the shipped network never trained on.

python -m benchmarks.delineation_accuracy --mirror DIR [--split validation|test] [--model REF]
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import cyclopts
import neurokit2 as nk
import numpy as np
import polars as pl
from numpy.typing import NDArray
from ruamel.yaml import YAML

from medts.console import handle_command_errors
from medts.datasets.table import parse_source
from medts.evaluation.bootstrap import Bootstrap
from medts.evaluation.boundaries import BOUNDARIES, compute_detection_scores, compute_error_scores, match_boundaries
from medts.evaluation.timeline import Timeline
from medts.inference.delineation import delineate
from medts.inference.model import SHIPPED_BUNDLE_DIRECTORY, Model, load
from medts.schemas import WAVES
from medts.signals.recording import Signal
from medts.signals.waves import Wave

CONTEXT_S = 30
"""The duration of signal that is retained before and after the annotated beats of a long recording."""
NEUROKIT_METHODS = ("prominence", "peak", "dwt")
NEUROKIT_WAVES = {"P": "ECG_P", "QRS": "ECG_R", "T": "ECG_T"}

BoundaryTimes = dict[str, NDArray[np.float64]]
"""The times in seconds of each of `BOUNDARIES`, with NaN for a beat that lacks it."""


class AnnotatedLead(NamedTuple):
    subject: str
    signal: Signal
    rate_hz: float
    start_s: float  # The time of `signal[0]` in the recording, to which the times in `waves` refer.
    waves: list[Wave]


def load_annotated_leads(source_name: str, split: str, mirror: Path | None) -> Iterator[AnnotatedLead]:
    """Yield each annotated lead of the subjects of `source_name` in `split` of the shipped delineator's preset."""
    preset = YAML(typ="safe").load((files("medts") / "presets" / "shipped-delineator.yaml").read_text())
    subjects = preset["datasets"]["ludb_qtdb"]["split"]["subjects"][split]
    source = parse_source(source_name, "source").with_benchmark_cohort()
    with TemporaryDirectory() as raw_directory, TemporaryDirectory() as scratch_directory:
        source.fetch(Path(raw_directory), mirror, Path(scratch_directory))
        for entry in source.catalogue(Path(raw_directory)).entries:
            if f"{source_name}/{entry.subject}" not in subjects:
                continue
            stream = source.open(Path(raw_directory), entry.path, None)
            waves = source.annotations(Path(raw_directory), entry, stream).waves
            for channel, signal in zip(stream.channels, stream.read().signal, strict=True):
                lead_waves = [wave for wave in waves if wave.channel in (None, channel)]
                if not lead_waves:
                    continue
                times_s = [time_s for wave in lead_waves for time_s in wave.marks_s]
                start = max(0, int((min(times_s) - CONTEXT_S) * stream.rate_hz))
                stop = int((max(times_s) + CONTEXT_S) * stream.rate_hz)
                yield AnnotatedLead(
                    entry.subject, signal[start:stop], stream.rate_hz, start / stream.rate_hz, lead_waves
                )


def predict_medts_boundaries(lead: AnnotatedLead, model: Model) -> BoundaryTimes:
    beats = delineate(lead.signal, rate_hz=lead.rate_hz, model=model)
    return {boundary: beats[f"{boundary}_s"].to_numpy() for boundary in BOUNDARIES}


def delineate_with_neurokit(signal: Signal, rate_hz: float, method: str) -> dict[str, list[float]]:
    """Run NeuroKit2's cleaning, R peak detection and delineation `method`, and return sample indices by boundary."""
    with warnings.catch_warnings(action="ignore"):
        cleaned = nk.ecg_clean(signal, sampling_rate=int(rate_hz))
        peaks = nk.ecg_findpeaks(cleaned, sampling_rate=int(rate_hz))["ECG_R_Peaks"]
        return nk.ecg_delineate(cleaned, peaks, sampling_rate=int(rate_hz), method=method)[1]


def predict_neurokit_boundaries(lead: AnnotatedLead, method: str) -> BoundaryTimes:
    try:
        indices_by_key = delineate_with_neurokit(lead.signal, lead.rate_hz, method)
    except (ValueError, IndexError, ZeroDivisionError):  # Raised for a lead with few beats, which count as missed.
        indices_by_key = {}
    times_s = {}
    for boundary, (wave, field) in BOUNDARIES.items():
        key = f"{NEUROKIT_WAVES[wave]}_{field.removesuffix('_s').title()}s"
        times_s[boundary] = np.array(indices_by_key.get(key, []), np.float64) / lead.rate_hz
    return times_s


def match_predictions(leads: Sequence[AnnotatedLead], predictions: Sequence[BoundaryTimes]) -> dict[str, pl.DataFrame]:
    """Return the result of `match_boundaries` for each boundary, treating each of `leads` as one window."""
    timeline = Timeline(max(len(lead.signal) for lead in leads), leads[0].rate_hz)
    window_rows = [
        {"record": str(index), "subject": lead.subject, "channel": "", "start_s": lead.start_s}
        for index, lead in enumerate(leads)
    ]
    windows = pl.DataFrame(window_rows)
    wave_rows = [
        wave._asdict() | {"record": str(index), "channel": ""}
        for index, lead in enumerate(leads)
        for wave in lead.waves
    ]
    true_waves = timeline.align_true_waves(windows, WAVES.frame(wave_rows))
    matches_by_boundary = {}
    for boundary, (wave, field) in BOUNDARIES.items():
        times_by_lead_s = [prediction[boundary] for prediction in predictions]
        lead_indices = np.repeat(np.arange(len(leads), dtype=np.uint32), list(map(len, times_by_lead_s)))
        times_s = np.concatenate(times_by_lead_s) + lead_indices * timeline.stride_s
        predicted_waves = pl.DataFrame({"row": lead_indices, field: times_s, "middle_s": times_s}).drop_nans()
        matches = match_boundaries(true_waves, predicted_waves.with_columns(wave=pl.lit(wave)), boundary, timeline)
        matches_by_boundary[boundary] = matches.hstack(windows["subject", "record"][matches["row"]])
    return matches_by_boundary


def score_predictor(
    leads: Sequence[AnnotatedLead], predictor: Callable[[AnnotatedLead], BoundaryTimes]
) -> dict[str, dict[str, float]]:
    """Return the detection and error scores of `predictor` on `leads`, by boundary and metric."""
    bootstrap = Bootstrap(pl.Series([lead.subject for lead in leads]), resample_count=0)
    scores = {}
    for boundary, matches in match_predictions(leads, [predictor(lead) for lead in leads]).items():
        replicates_by_metric = compute_detection_scores(matches, bootstrap) | compute_error_scores(matches, bootstrap)
        scores[boundary] = {metric: replicates[0] for metric, replicates in replicates_by_metric.items()}
    return scores


def format_score_table(leads: Sequence[AnnotatedLead], model: Model) -> Iterator[str]:
    """Yield the lines of a Markdown table that compares `model` with NeuroKit2 on `leads`."""
    medts_scores = score_predictor(leads, partial(predict_medts_boundaries, model=model))
    neurokit_scores = {
        method: score_predictor(leads, partial(predict_neurokit_boundaries, method=method))
        for method in NEUROKIT_METHODS
    }
    yield (
        "| Boundary | medts F1, % | NeuroKit2 prominence F1, % | NeuroKit2 best F1, % "
        "| medts error, ms | NeuroKit2 prominence error, ms |"
    )
    yield "|---|--:|--:|--:|--:|--:|"
    for boundary, (wave, field) in BOUNDARIES.items():
        compared_scores = medts_scores[boundary], neurokit_scores["prominence"][boundary]
        best_f1, best_method = max((scores[boundary]["f1"], method) for method, scores in neurokit_scores.items())
        cells = [f"{100 * scores['f1']:.2f}" for scores in compared_scores]
        cells.append(f"{100 * best_f1:.2f} ({best_method})")
        cells += [f"{scores['error_ms']:+.1f} ± {scores['sd_ms']:.1f}" for scores in compared_scores]
        yield f"| {wave} {field.removesuffix('_s')} | {' | '.join(cells)} |"


def main(
    *,
    mirror: Path | None = None,
    split: Literal["validation", "test"] = "test",
    model: str = str(SHIPPED_BUNDLE_DIRECTORY),
) -> None:
    """Print a Markdown table for LUDB and one for QTDB. Errors are the mean ± the pooled SD.

    Parameters
    ----------
    mirror
        A directory with ludb.zip and qtdb.zip, which are otherwise downloaded.
    split
        The split to score. Tune only on validation.
    model
        The delineator to score.
    """
    delineator = load(model)
    for name in ("ludb", "qtdb"):
        leads = list(load_annotated_leads(name, split, mirror))
        print(f"{name.upper()}: {len(leads)} leads of {len({lead.subject for lead in leads})} {split} subjects\n")
        print(*format_score_table(leads, delineator), sep="\n", end="\n\n")


if __name__ == "__main__":
    with handle_command_errors():
        cyclopts.run(main)
