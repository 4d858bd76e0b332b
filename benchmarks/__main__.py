"""Time medts against its baselines: `python -m benchmarks [NAME...] [--json FILE] [--float32]`."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

import cyclopts

from benchmarks.timing import Comparison, run_in_new_process
from medts.console import handle_command_errors
from medts.options import get_by_name
from medts.training.machine import DeviceContext

BENCHMARKS = {
    "ttt_train": "benchmarks.classifier:benchmark_training",
    "ttt_infer": "benchmarks.classifier:benchmark_inference",
    "runet_train": "benchmarks.delineator:benchmark_training",
    "holter": "benchmarks.holter:benchmark_delineation",
    "prepare": "benchmarks.prepare:benchmark_cold_start",
    "prepare_warm": "benchmarks.prepare:benchmark_warm_start",
}
BENCHMARKS_WITH_PRECISION = ("ttt_train", "ttt_infer", "runet_train")


def main(
    *names: str, json_file: Annotated[Path | None, cyclopts.Parameter("--json")] = None, float32: bool = False
) -> None:
    """Run each benchmark in a new process.

    Parameters
    ----------
    names
        The benchmarks to run. Default: all.
    json_file
        The output file for the results.
    float32
        Disable bfloat16, even if the hardware supports it natively.
    """
    precision = "float32" if float32 else "auto"
    hardware = DeviceContext.detect(precision).describe() | {"cores": str(os.cpu_count())}
    print(", ".join(f"{key}: {value}" for key, value in hardware.items()))
    selected_benchmarks = [(name, get_by_name("benchmark", name, BENCHMARKS)) for name in names or BENCHMARKS]
    results = {}
    for name, import_path in selected_benchmarks:
        arguments = [precision] if name in BENCHMARKS_WITH_PRECISION else []
        comparison: Comparison = run_in_new_process(resolve_name(import_path), *arguments)
        results[name] = asdict(comparison) | {"hardware": hardware}
        costs = f"{comparison.medts_s:.2f} s against {comparison.baseline_s:.2f} s; {comparison.peak_memory_mb:.0f} MB"
        print(f"{name}: {comparison.ratio:.1f}× ({costs}). {comparison.work}", flush=True)
    if json_file:
        json_file.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    with handle_command_errors():
        cyclopts.run(main)
