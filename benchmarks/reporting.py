"""Time the evaluate and report stages from a cold start, on synthetic predictions of up to ten times a typical size.

python -m benchmarks.reporting [--folder DIR]
"""

import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import cyclopts

from benchmarks.made_up import simulate_predictions, write_dataset, write_experiment, write_run
from benchmarks.timing import MemoryMonitor, measure_time_s
from medts.layout import Workspace

CLASSES = ("NORM", "MI", "STTC", "CD", "HYP")
FIVE_SEEDS = range(41, 46)


def prepare_classifier(workspace: Workspace, subject_count: int, seeds: range = FIVE_SEEDS) -> list[str]:
    """Write to `workspace` a run per seed of `seeds` on `subject_count` subjects of eleven windows, as in PTB-XL."""
    write_dataset(workspace, "ecg", CLASSES, subject_count, windows=11, samples=32, simulated=True)
    write_run(workspace, "run", "ecg", simulate_predictions(workspace, "ecg", seeds=seeds))
    return ["evaluate", "run"]


def prepare_delineator(workspace: Workspace, subject_count: int) -> list[str]:
    """Write to `workspace` three runs on `subject_count` subjects of twelve ten-second leads. LUDB tests on 40."""
    write_dataset(workspace, "ecg", subjects=subject_count, windows=12, samples=2500, simulated=True)
    write_run(workspace, "run", "ecg", simulate_predictions(workspace, "ecg", seeds=range(3)), model="r_u_net")
    return ["evaluate", "run"]


def prepare_classifier_report(
    workspace: Workspace, dataset_count: int, model_count: int, has_ablation: bool = False
) -> list[str]:
    """Write to `workspace` `model_count` evaluated classifiers for each of `dataset_count` datasets.

    With `has_ablation`, each dataset's second model is MedTS-TTT without CLSA, so the report computes t-SNE.
    """
    for dataset in (f"dataset{index}" for index in range(dataset_count)):
        write_dataset(workspace, dataset, CLASSES, subjects=30, windows=34, samples=256, simulated=True)
        for index in range(model_count):
            predictions = simulate_predictions(workspace, dataset, 2 - index / model_count, FIVE_SEEDS)
            is_ablation = has_ablation and index == 1
            model = "medts_ttt" if index == 0 or is_ablation else f"model{index}"
            model_options: dict[str, Any] = {"mixer": "none"} if is_ablation else {}
            write_experiment(workspace, f"{dataset}_{index}", dataset, predictions, model, **model_options)
    return ["report"]


def prepare_delineator_report(workspace: Workspace, model_count: int) -> list[str]:
    """Write to `workspace` `model_count` evaluated delineators, with labelled fractions from 1/8 to 1."""
    write_dataset(workspace, "ecg", subjects=8, samples=2500, simulated=True)
    for index in range(model_count):
        predictions = simulate_predictions(workspace, "ecg", 2 - index / model_count)
        write_experiment(workspace, f"run{index}", "ecg", predictions, "r_u_net", 1 / 2 ** (index % 4))
    return ["report"]


WORKLOADS: dict[str, Callable[[Workspace], list[str]]] = {
    "Classifier: 35 test subjects, 5 seeds": partial(prepare_classifier, subject_count=35),
    "Classifier: 3,500 subjects of 11 windows, 5 seeds": partial(prepare_classifier, subject_count=3500),
    "Classifier: 35,000 subjects, 1 seed": partial(prepare_classifier, subject_count=35_000, seeds=range(1)),
    "Delineator: 40 subjects of 12 leads, 3 seeds": partial(prepare_delineator, subject_count=40),
    "Delineator: 400 subjects, 3 seeds": partial(prepare_delineator, subject_count=400),
    "One classifier": partial(prepare_classifier_report, dataset_count=1, model_count=1),
    "Table 1: 4 datasets × 10 models × 5 seeds": partial(prepare_classifier_report, dataset_count=4, model_count=10),
    "Its size with ablations, and so 8 t-SNEs": partial(
        prepare_classifier_report, dataset_count=4, model_count=10, has_ablation=True
    ),
    "40 delineators, with 120 ECG strips": partial(prepare_delineator_report, model_count=40),
}
"""Each function writes a workspace, and returns the arguments of the stage to time."""


def measure_workloads(directory: Path) -> Iterator[str]:
    """Run each of `WORKLOADS` in a subdirectory of `directory`, and yield its Markdown table row."""
    for index, (title, prepare_workspace) in enumerate(WORKLOADS.items()):
        root = directory / str(index)
        stage_arguments = prepare_workspace(Workspace(root))
        command = [sys.executable, "-m", "medts.stages", *stage_arguments]
        initial_cpu_s = _get_children_cpu_time_s()
        with MemoryMonitor(include_self=False) as memory:
            wall_s = measure_time_s(partial(subprocess.check_call, command, cwd=root))
        cpu_s = _get_children_cpu_time_s() - initial_cpu_s
        yield f"| `{stage_arguments[0]}` | {title} | {wall_s:.1f} | {cpu_s:.1f} | {memory.peak_mb:,.0f} |"


def _get_children_cpu_time_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(*, output_directory: Annotated[Path | None, cyclopts.Parameter("--folder")] = None) -> None:
    """Print a Markdown table.

    Parameters
    ----------
    output_directory
        A directory in which to retain the workspaces and their reports.
    """
    print("| Stage | Work | Time, s | CPU, s | Peak MB |\n|---|---|--:|--:|--:|")
    with TemporaryDirectory() as temporary_directory:
        for row in measure_workloads(output_directory or Path(temporary_directory)):
            print(row, flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
