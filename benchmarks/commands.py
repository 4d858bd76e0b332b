"""Time `medts` commands from a cold start, on one ten-second file and on a thousand.

python -m benchmarks.commands [--files 1000]
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import cyclopts
import numpy as np

from benchmarks.holter import synthesise_chunk, write_record
from benchmarks.timing import MemoryMonitor, measure_time_s
from benchmarks.trainer import write_bundle
from medts.models import NetworkConfig
from medts.signals.channels import ECG_LEADS
from medts.signals.preprocessing import Preprocessing

NEUROKIT_SCRIPT = """
import sys, warnings
from pathlib import Path
import neurokit2 as nk, pandas as pd, wfdb
warnings.simplefilter("ignore")
for header in Path(sys.argv[1]).glob("*.hea"):
    tables = []
    for signal in wfdb.read_record(header, layout="uniform").signals.values.T:
        cleaned = nk.ecg_clean(signal, sampling_rate=250)
        peaks = nk.ecg_findpeaks(cleaned, sampling_rate=250)["ECG_R_Peaks"]
        tables.append(pd.DataFrame(nk.ecg_delineate(cleaned, peaks, sampling_rate=250, method="prominence")[1]))
    pd.concat(tables).to_csv(Path("out", header.stem + ".csv"))
"""


def write_records(directory: Path, record_count: int) -> None:
    """Create `directory` with `record_count` synthetic twelve-lead WFDB records of ten seconds."""
    directory.mkdir()
    rng = np.random.default_rng(0)
    for index in range(record_count):
        three_leads = synthesise_chunk(rng)[:2500]
        write_record(directory / f"r{index}", ECG_LEADS, [np.hstack([three_leads] * 4)])


def main(*, file_count: Annotated[int, cyclopts.Parameter("--files")] = 1000) -> None:
    """Print a Markdown table of the times for one file and for `file_count` files, with the latter's peak memory."""
    executable = str(Path(sys.executable).with_name("medts"))
    commands = {
        "`medts delineate`": [executable, "delineate", "--out", "out"],
        "The same in NeuroKit2": [sys.executable, "-c", NEUROKIT_SCRIPT],
        "`medts classify` with `medts_ttt`": [executable, "classify", "--model", "model", "--out", "out.csv"],
        "`medts inspect`": [executable, "inspect"],
    }
    print(f"| Command | One file, s | {file_count:,} files, s | Peak MB |\n|---|--:|--:|--:|")
    with TemporaryDirectory() as directory:
        write_records(Path(directory, "single"), 1)
        write_records(Path(directory, "batch"), file_count)
        network_config = NetworkConfig(
            name="medts_ttt", options={}, channels=12, samples=250, classes=4, amplitude=False
        )
        preprocessing = Preprocessing(channels=ECG_LEADS, window_samples=250)
        write_bundle(Path(directory, "model"), network_config, task="classification", preprocessing=preprocessing)
        run_command = partial(subprocess.run, cwd=directory, check=True, capture_output=True)
        for title, command in commands.items():
            single_s = np.median([measure_time_s(partial(run_command, [*command, "single"])) for _ in range(3)])
            with MemoryMonitor(include_self=False) as memory:
                batch_s = measure_time_s(partial(run_command, [*command, "batch"]))
            print(f"| {title} | {single_s:.1f} | {batch_s:.1f} | {memory.peak_mb:,.0f} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
