"""The stages from raw files to training windows: their time against a reference script, and their peak memory.

python -m benchmarks.prepare   # the peak memory for 500 and 20,000 records, and for a 24-hour recording
"""

import compileall
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import medts
from benchmarks import reference_prepare
from benchmarks.timing import Comparison, MemoryMonitor, Workload, compare_workloads
from medts.layout import RELATIVE_PATHS
from medts.signals.channels import ECG_LEADS

RATE_HZ = 500
STAGES = ("download", "validate", "convert", "split", "windows")
PARAMS_YAML = """
own_datasets:
  ecg:
    source: {name: folder, task: classification, recordings: recordings, labels: labels.csv}
    preprocessing: {window_samples: 250}
"""


@contextmanager
def enter_workspace(durations_s: list[int]) -> Iterator[None]:
    """Change into a temporary workspace that has one subject with one record for each of `durations_s`."""
    with TemporaryDirectory() as directory, chdir(directory):
        Path("recordings").mkdir()
        rng = np.random.default_rng(0)
        label_rows = ["file,subject,label"]
        for index, duration_s in enumerate(durations_s):
            name = f"r{index:05}"
            write_record(name, duration_s, rng)
            label_rows.append(f"{name},{name},{'ab'[index % 2]}")
        Path("labels.csv").write_text("\n".join(label_rows) + "\n")
        Path("params.yaml").write_text(PARAMS_YAML)
        run_python("-m", "medts.stages", "configure")
        os.sync()
        yield


def write_record(name: str, duration_s: int, rng: np.random.Generator) -> None:
    """Write the WFDB record `name` in PTB-XL's format, with checksums: `duration_s` of a sine plus noise from `rng`."""
    samples = rng.integers(-500, 500, (duration_s * RATE_HZ, len(ECG_LEADS)), np.int16)
    # Without the 5 Hz sine, validation would reject the record as white noise.
    sine_second = 500 * np.sin(2 * np.pi * 5 * np.arange(RATE_HZ) / RATE_HZ)
    samples += np.tile(sine_second.astype(np.int16), duration_s)[:, None]
    samples.tofile(f"recordings/{name}.dat")
    header_lines = [f"{name} {len(ECG_LEADS)} {RATE_HZ} {len(samples)}"] + [
        f"{name}.dat 16 1000.0(0)/mV 16 0 {initial_value} {sample_sum % 65_536} 0 {lead}"
        for lead, initial_value, sample_sum in zip(ECG_LEADS, samples[0], samples.sum(0, np.int64), strict=True)
    ]
    Path(f"recordings/{name}.hea").write_text("\n".join(header_lines) + "\n")


def run_python(*arguments: str) -> None:
    """Run this interpreter with `arguments` in a subprocess."""
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def delete_outputs() -> None:
    """Delete the output directories of the stages and of the reference script."""
    for directory in ("data", "reference"):
        shutil.rmtree(directory, ignore_errors=True)


def benchmark_cold_start(record_count: int = 5000) -> Comparison:
    """Time the five stage commands against the reference script on `record_count` records, as new processes."""

    def run_stages() -> None:
        for stage in STAGES:
            run_python("-m", "medts.stages", stage, "ecg")

    compileall.compile_dir(medts.__path__[0], quiet=1)  # pip has byte-compiled the baseline's libraries.
    return _compare_pipelines(record_count, "as commands", run_stages, lambda: run_python(reference_prepare.__file__))


def benchmark_warm_start(record_count: int = 5000) -> Comparison:
    """Time the stage functions against the reference function on `record_count` records, in this process."""

    def run_stages() -> None:
        for stage in STAGES:
            import_module(f"medts.stages.{stage}").run(RELATIVE_PATHS, "ecg")

    return _compare_pipelines(record_count, "with imports done", run_stages, reference_prepare.main)


def _compare_pipelines(record_count: int, variant: str, run_stages: Workload, run_baseline: Workload) -> Comparison:
    with enter_workspace([10] * record_count):
        # An untimed round loads the modules and fills the page cache.
        run_stages()
        run_baseline()
        description = f"{record_count:,} twelve-lead records, raw files to windows, {variant}"
        return compare_workloads(description, run_stages, run_baseline, reset_state=delete_outputs)


def main() -> None:
    """Print a Markdown table of each stage's peak memory."""
    cohorts = {"500 records": [10] * 500, "20,000 records": [10] * 20_000, "A 24-hour record": [86_400] + [10] * 5}
    print("| Peak memory (MB) | " + " | ".join(STAGES) + " |\n|---|" + "--:|" * len(STAGES))
    for title, durations_s in cohorts.items():
        cells = []
        with enter_workspace(durations_s):
            for stage in STAGES:
                with MemoryMonitor(include_self=False) as memory:
                    run_python("-m", "medts.stages", stage, "ecg")
                cells.append(f"{memory.peak_mb:.0f}")
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
