"""Compare the float32 and bfloat16 test scores of a workspace's trained networks.

python -m benchmarks.precision WORKSPACE EXPERIMENT...
"""

from pathlib import Path

import cyclopts
import numpy as np
from safetensors.torch import load_file
from torch import nn

from medts.confusion import compute_confusion_matrix, compute_iou, compute_macro_f1
from medts.evaluation.trained import TrainingSummary
from medts.layout import Workspace
from medts.models import NetworkConfig
from medts.training import forward
from medts.training.machine import DeviceContext
from medts.training.windows import Windows


def compute_scores(
    network: nn.Module, windows: Windows, class_count: int, device_context: DeviceContext
) -> dict[str, float]:
    """Return by metric name the scores of `network`, with `class_count` classes, on `windows` and `device_context`."""
    predictions = forward.predict_in_batches(
        lambda signals: forward.decode_classes(network(signals)), windows, device_context
    )
    matrix = compute_confusion_matrix(windows.labels, predictions, class_count)
    if predictions.ndim == 1:
        return {"accuracy": float(matrix.trace() / matrix.sum()), "f1_macro": float(compute_macro_f1(matrix))}
    return {
        "miou_per_sample": float(compute_iou(matrix).mean()),
        "miou_pooled": float(compute_iou(matrix.sum(0)).mean()),
    }


def main(root: Path, *experiments: str) -> None:
    """Print a Markdown table of `experiments` in the workspace `root`. Scores are means over the seeds, in percent."""
    workspace = Workspace(root)
    device = DeviceContext.detect().device
    float32_context, bfloat16_context = DeviceContext(device, bfloat16=False), DeviceContext(device, bfloat16=True)
    print("| Model | Score | float32 | bfloat16 | Maximum difference of a seed |\n|---|---|--:|--:|--:|")
    for paths in map(workspace.experiment, experiments):
        summary = TrainingSummary.load(paths.summary)
        network_config = NetworkConfig.load(paths.blueprint)
        network = network_config.build().to(device).eval()
        float32_scores, bfloat16_scores = [], []
        for run in summary.runs:
            network.load_state_dict(load_file(paths.weights(run.seed, run.fold)))
            files = workspace.dataset(summary.dataset).window_files("test", run.fold)
            windows = Windows.open_files(files.signals, files.targets)
            float32_scores.append(compute_scores(network, windows, network_config.classes, float32_context))
            bfloat16_scores.append(compute_scores(network, windows, network_config.classes, bfloat16_context))
        for metric in float32_scores[0]:
            float32_percent = 100 * np.array([scores[metric] for scores in float32_scores])
            bfloat16_percent = 100 * np.array([scores[metric] for scores in bfloat16_scores])
            max_difference = abs(bfloat16_percent - float32_percent).max()
            cells = f"{float32_percent.mean():.2f} | {bfloat16_percent.mean():.2f} | {max_difference:.2f}"
            print(f"| `{summary.model}` | `{metric}` | {cells} |")


if __name__ == "__main__":
    cyclopts.run(main)
