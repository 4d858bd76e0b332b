"""Simulated two-lead ECG with exact wave annotations. Heart rate, intervals and morphology vary by subject."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import wfdb
from numpy.typing import NDArray

from medts.datasets.public.packed import open_raw_archive, read_raw_recording
from medts.datasets.simulated.cohort import SimulatedSource, generate_coloured_noise
from medts.datasets.source import Annotations, Catalogue, DatasetMetadata, Entry
from medts.signals.annotations import read_waves
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Stream

RATE_HZ = 500
LEADS = ("II", "V2")


class SimulatedEcg(SimulatedSource):
    @property
    def about(self) -> DatasetMetadata:
        return DatasetMetadata(title="Simulated ECG", task="delineation", simulated=True)

    @property
    def protocol(self) -> Preprocessing:
        return Preprocessing(rate_hz=250, highpass_hz=0.67, lowpass_hz=40, window_samples=1250)

    def write_recording(self, directory: Path, subject_id: str, subject_index: int, rng: np.random.Generator) -> None:
        sample_count = int(self.seconds * RATE_HZ)
        frequencies_hz = np.fft.rfftfreq(sample_count, 1 / RATE_HZ)
        wander_gains = np.exp(-((frequencies_hz / 0.4) ** 2))
        signal_mv = rng.uniform(0.02, 0.15) * generate_coloured_noise(rng, len(LEADS), sample_count, wander_gains)
        signal_mv += rng.uniform(0.003, 0.02) * rng.standard_normal(signal_mv.shape)
        templates = _generate_wave_templates(rng)
        mark_samples, mark_symbols = [], []
        for symbol, onset, offset in _generate_wave_intervals(rng, sample_count):
            signal_mv[:, onset:offset] += _resample_template(templates[symbol], offset - onset) * rng.normal(1, 0.04)
            mark_samples += [onset, (onset + offset) // 2, offset]
            mark_symbols += ["(", symbol, ")"]
        wfdb.write_signals(
            directory / subject_id,
            signal_mv.T,
            fs=RATE_HZ,
            kind="physical",
            formats="16",
            channel_names=LEADS,
            units=["mV", "mV"],
            adc_gain=[1000.0, 1000.0],
            baseline=[0, 0],
            annotations={"waves": wfdb.Annotation(subject_id, "waves", np.array(mark_samples), mark_symbols)},
        )

    def catalogue(self, raw: Path) -> Catalogue:
        return Catalogue([Entry(record=subject, subject=subject, path=subject) for subject in self.subject_ids])

    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        return read_raw_recording(raw, [f"{path}.hea", f"{path}.dat"], channels)

    def annotations(self, raw: Path, entry: Entry, stream: Stream) -> Annotations:
        filename = f"{entry.path}.waves"
        with open_raw_archive(raw).extract_members([filename]) as directory:
            return Annotations(read_waves(directory / filename, stream.rate_hz, None))


def _generate_wave_intervals(rng: np.random.Generator, sample_count: int) -> Iterator[tuple[str, int, int]]:
    """Yield (WFDB symbol, onset, offset), in samples, for each wave that lies entirely within `sample_count`."""
    rr_s = 60 / rng.uniform(50, 100)
    p_duration_s = rng.uniform(0.08, 0.11)
    pr_s = rng.uniform(0.13, 0.19)
    qrs_duration_s = rng.uniform(0.07, 0.12)
    qt_s = rng.uniform(0.38, 0.44) * rr_s**0.5
    t_onset_s = qt_s * rng.uniform(0.48, 0.58)
    relative_intervals = (("p", -pr_s, p_duration_s - pr_s), ("N", 0, qrs_duration_s), ("t", t_onset_s, qt_s))
    qrs_onset_s = rng.uniform(0, rr_s)
    while qrs_onset_s * RATE_HZ < sample_count:
        for symbol, relative_onset_s, relative_offset_s in relative_intervals:
            onset = round((qrs_onset_s + relative_onset_s) * RATE_HZ)
            offset = round((qrs_onset_s + relative_offset_s) * RATE_HZ)
            if onset > 0 and offset < sample_count:
                yield symbol, onset, offset
        qrs_onset_s += rr_s * rng.uniform(0.96, 1.04)


def _generate_wave_templates(rng: np.random.Generator) -> dict[str, NDArray[np.float64]]:
    """Map each WFDB symbol to a template of shape [leads, points] in mV, evenly spaced from onset to offset."""
    half_sine = np.sin(np.linspace(0, np.pi, 17))
    skewed_half_sine = np.sin(np.pi * np.linspace(0, 1, 17) ** rng.uniform(1, 1.6))
    qrs_mv = np.array([[0, -0.1, 1.1, -0.25, 0], [0, 0.35, -0.2, -1.1, 0]]) * rng.lognormal(0, 0.35, (2, 5))
    t_amplitudes_mv = rng.uniform(0.15, 0.5, 2) * rng.choice([1, -1], 2, p=[0.85, 0.15])
    p_amplitudes_mv = rng.uniform(0.08, 0.2, 2)
    return {"p": np.outer(p_amplitudes_mv, half_sine), "N": qrs_mv, "t": np.outer(t_amplitudes_mv, skewed_half_sine)}


def _resample_template(template: NDArray[np.float64], sample_count: int) -> NDArray[np.float64]:
    """Interpolate `template`, of shape [leads, points], linearly to [leads, `sample_count`]."""
    output_positions = np.linspace(0, 1, sample_count)
    template_positions = np.linspace(0, 1, template.shape[1])
    return np.array([np.interp(output_positions, template_positions, lead) for lead in template])
