"""Simulated resting EEG in three classes. The class sets the dominant frequency; all else varies by subject."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from edfio import Edf, EdfSignal

from medts.datasets.public.packed import read_raw_recording
from medts.datasets.simulated.cohort import SimulatedSource, generate_coloured_noise
from medts.datasets.source import Catalogue, DatasetMetadata, Entry
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Stream

RATE_HZ = 200
CHANNELS = ("Fp1", "Fp2", "C3", "C4", "T3", "T4", "O1", "O2")
RHYTHM_HZ = {"normal": 10.0, "slowed": 6.0, "fast": 17.0}
FLAT_CHANNEL_SUBJECT_INDEX = 7
"""This subject's C3 is flat, so that validation reports an issue."""


class SimulatedEeg(SimulatedSource):
    @property
    def about(self) -> DatasetMetadata:
        return DatasetMetadata(title="Simulated EEG", task="classification", simulated=True, classes=tuple(RHYTHM_HZ))

    @property
    def protocol(self) -> Preprocessing:
        return Preprocessing(channels=CHANNELS, rate_hz=128, highpass_hz=0.5, window_samples=128)

    def write_recording(self, directory: Path, subject_id: str, subject_index: int, rng: np.random.Generator) -> None:
        sample_count, channel_count = int(self.seconds) * RATE_HZ, len(CHANNELS)
        frequencies_hz = np.fft.rfftfreq(sample_count, 1 / RATE_HZ)
        peak_hz = RHYTHM_HZ[_get_label(subject_index)] * rng.lognormal(0, 0.09)
        bandwidth_hz = rng.uniform(0.8, 2)
        rhythm_gains = np.exp(-(((frequencies_hz - peak_hz) / bandwidth_hz) ** 2))
        rhythm_sources = generate_coloured_noise(rng, 2, sample_count, rhythm_gains)
        background_gains = (1 + frequencies_hz) ** -rng.uniform(0.6, 1.1)
        background = generate_coloured_noise(rng, channel_count, sample_count, background_gains)
        # The rhythm's amplitude increases from the frontal to the occipital channels.
        rhythm_mixing = np.linspace(0.4, 1.2, channel_count)[:, None] * rng.uniform(0.3, 1, (channel_count, 2))
        volume_conduction = np.eye(channel_count) + rng.uniform(0, 0.25, (channel_count, channel_count))
        scale_uv = rng.lognormal(2.5, 0.4)
        rhythm = rng.uniform(1, 2) * rhythm_mixing @ rhythm_sources
        signal_uv = scale_uv * (volume_conduction @ background + rhythm)
        power_line = np.sin(2 * np.pi * 50 / RATE_HZ * np.arange(sample_count))
        signal_uv += rng.uniform(0, 4) * power_line
        if subject_index == FLAT_CHANNEL_SUBJECT_INDEX:
            signal_uv[CHANNELS.index("C3")] = 0
        edf_signals = [
            EdfSignal(row, RATE_HZ, label=f"EEG {name}-REF", physical_dimension="uV", physical_range=(-3200, 3200))
            for name, row in zip(CHANNELS, signal_uv, strict=True)
        ]
        Edf(edf_signals).write(directory / f"{subject_id}.edf")

    def catalogue(self, raw: Path) -> Catalogue:
        entries = [
            Entry(record=subject, subject=subject, path=f"{subject}.edf", label=_get_label(index))
            for index, subject in enumerate(self.subject_ids)
        ]
        return Catalogue(entries)

    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        return read_raw_recording(raw, [path], channels)


def _get_label(subject_index: int) -> str:
    return list(RHYTHM_HZ)[subject_index % len(RHYTHM_HZ)]
