"""Time the delineation of a three-lead Holter file against NeuroKit2's fastest methods.

python -m benchmarks.holter [--hours 24]
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
import numpy as np
import wfdb
from numpy.typing import NDArray

from benchmarks.delineation_accuracy import delineate_with_neurokit
from benchmarks.timing import Comparison, compare_workloads
from medts.inference.delineation import delineate

RATE_HZ = 250
LEADS = ("II", "V2", "V5")
ADC_UNITS_PER_MV = 200
CHUNK_DURATION_S = 60
GAUSSIAN_WAVES = (  # For P, Q, R, S and T: the centre and the SD in seconds, and each lead's amplitude in mV.
    (-0.16, 0.022, (0.15, 0.08, 0.10)),
    (-0.028, 0.008, (-0.08, 0.30, -0.10)),
    (0.0, 0.011, (1.10, -1.20, 1.50)),
    (0.028, 0.009, (-0.25, -0.20, -0.30)),
    (0.26, 0.045, (0.30, 0.45, 0.35)),
)


def synthesise_chunk(rng: np.random.Generator) -> NDArray[np.float64]:
    """Return a minute of ECG, [time, leads] in mV, with baseline wander, and heart rate and noise drawn from `rng`."""
    time_s = np.arange(CHUNK_DURATION_S * RATE_HZ)[:, None] / RATE_HZ
    relative_intervals = rng.normal(1, 0.03, int(rng.integers(55, 95)))
    beat_starts_s = np.cumsum(np.append(0, relative_intervals)) * CHUNK_DURATION_S / relative_intervals.sum()
    since_r_peak_s = time_s - beat_starts_s[np.searchsorted(beat_starts_s, time_s, "right") - 1] - 0.24
    signal = rng.normal(0, 0.015, (len(time_s), len(LEADS))) + 0.1 * np.sin(2 * np.pi * 0.25 * time_s)
    for centre_s, sd_s, amplitudes_mv in GAUSSIAN_WAVES:
        signal += np.exp(-0.5 * ((since_r_peak_s - centre_s) / sd_s) ** 2) * amplitudes_mv
    return signal


def write_record(record_path: Path, leads: Sequence[str], chunks: Iterable[NDArray[np.float64]]) -> Path:
    """Write `chunks` of [time, `leads`] in mV as a WFDB record at `record_path`, and return that path.

    The chunks are streamed, so that generating a record does not affect the measured peak memory.
    """
    sample_count = 0
    with record_path.with_suffix(".dat").open("wb") as file:
        for chunk in chunks:
            file.write(np.round(ADC_UNITS_PER_MV * chunk).astype("<i2").tobytes())
            sample_count += len(chunk)
    header_lines = [f"{record_path.name} {len(leads)} {RATE_HZ} {sample_count}"]
    header_lines += [f"{record_path.name}.dat 16 {ADC_UNITS_PER_MV}/mV 16 0 0 0 0 {lead}" for lead in leads]
    record_path.with_suffix(".hea").write_text("\n".join(header_lines) + "\n")
    return record_path


def write_holter(record_path: Path, hours: float) -> Path:
    """Write a synthetic recording of `hours` at `record_path`, and return that path."""
    rng = np.random.default_rng(0)
    chunk_count = round(hours * 3600 / CHUNK_DURATION_S)
    return write_record(record_path, LEADS, (synthesise_chunk(rng) for _ in range(chunk_count)))


def run_neurokit(record_path: Path) -> None:
    """Delineate each lead of the record at `record_path` with NeuroKit2."""
    for signal in wfdb.read_record(record_path, layout="uniform").signals.values.T:
        delineate_with_neurokit(signal, RATE_HZ, "prominence")


def benchmark_delineation(hours: float = 24, round_count: int = 1) -> Comparison:
    """Time medts and NeuroKit2 on a recording of `hours`, for `round_count` rounds."""
    with TemporaryDirectory() as directory:
        warmup_path = write_holter(Path(directory, "warmup"), 1 / 60)
        record_path = write_holter(Path(directory, "holter"), hours)
        delineate(warmup_path)
        run_neurokit(warmup_path)
        description = f"{hours:g} hours of three leads at {RATE_HZ} Hz, file to beat table"
        return compare_workloads(
            description, lambda: delineate(record_path), lambda: run_neurokit(record_path), round_count
        )


def main(*, hours: float = 24) -> None:
    """Time medts and NeuroKit2 on a synthetic recording of `hours`."""
    print(benchmark_delineation(hours))


if __name__ == "__main__":
    cyclopts.run(main)
