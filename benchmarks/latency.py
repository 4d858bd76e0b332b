"""Table 2 of the MedTS-TTT paper: the latency of CLSA against vanilla TTT, for a batch of 128 windows.

python -m benchmarks.latency [--rounds 40]
"""

from functools import partial
from typing import Annotated

import cyclopts
import numpy as np
import torch
from torch import nn

from benchmarks.classifier import BATCH_SIZE, CLASS_COUNT, make_random_windows
from benchmarks.timing import measure_time_s
from benchmarks.trainer import make_network_config
from medts.training.machine import DeviceContext

MIXER_BY_TITLE = {"Vanilla TTT": "vanilla", "CLSA": "clsa"}
WARMUP_ROUND_COUNT = 3


def main(*, round_count: Annotated[int, cyclopts.Parameter("--rounds")] = 40) -> None:
    """Time the two mixers alternately for `round_count` rounds, and print a Markdown table."""
    windows = make_random_windows(BATCH_SIZE)
    device_context = DeviceContext.detect()
    signals = torch.from_numpy(windows.signals).to(device_context.device)
    networks = [
        make_network_config("medts_ttt", windows, CLASS_COUNT, mixer=mixer).build().to(device_context.device).eval()
        for mixer in MIXER_BY_TITLE.values()
    ]

    def predict_batch(network: nn.Module) -> None:
        network(signals).cpu()  # The copy synchronises with the GPU.

    with torch.inference_mode(), device_context.autocast():
        round_times_s = [
            [measure_time_s(partial(predict_batch, network)) for network in networks]
            for _ in range(WARMUP_ROUND_COUNT + round_count)
        ]
    print(", ".join(device_context.describe().values()), end="\n\n")
    print("| Mixer | p50 (ms) | p95 (ms) | Windows a second |\n|---|--:|--:|--:|")
    for title, times_s in zip(MIXER_BY_TITLE, np.transpose(round_times_s[WARMUP_ROUND_COUNT:]), strict=True):
        p50_ms, p95_ms = 1000 * np.percentile(times_s, (50, 95))
        print(f"| {title} | {p50_ms:.1f} | {p95_ms:.1f} | {BATCH_SIZE / times_s.mean():.0f} |")


if __name__ == "__main__":
    cyclopts.run(main)
