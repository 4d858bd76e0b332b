"""Prepare a raw recording for a model: select its channels by name, apply the input checks, and extract windows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from medts.bundle import Manifest
from medts.errors import DataError
from medts.inference.sources import Source, get_source_name, open_source
from medts.signals.channel_types import ChannelInfo
from medts.signals.channels import canonicalise_channel, match_channels
from medts.signals.input_checks import Checks, check_input
from medts.signals.recording import Signal, Stream
from medts.signals.windows import extract_windows


def check_model_input(manifest: Manifest, stream: Stream, source_name: str) -> None:
    """Apply the input checks to `stream`, with the thresholds in `manifest` or else the defaults."""
    uses_amplitude = manifest.network.amplitude
    # A bundle without thresholds that ignores amplitude may have been trained on uncalibrated recordings.
    checks = manifest.checks or Checks(keep_uncalibrated=not uses_amplitude)
    check_input(
        stream,
        checks,
        manifest.preprocessing,
        task=manifest.task,
        uses_amplitude=uses_amplitude,
        source_name=source_name,
    )


def extract_model_windows(
    manifest: Manifest, source: Source, rate_hz: float | None, rename: Mapping[str, str]
) -> Iterator[tuple[NDArray[np.float64], Signal]]:
    """Yield at least one batch of (starts in seconds, windows), extracted as the model's training windows were."""
    source_name, preprocessing = get_source_name(source), manifest.preprocessing
    new_names = {canonicalise_channel(old_name): new_name for old_name, new_name in rename.items()}

    def apply_renames(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(new_names.get(canonicalise_channel(name), name) for name in names)

    def select_inputs(channels: Sequence[ChannelInfo]) -> list[int]:
        return match_channels(
            preprocessing.channels or (), apply_renames([channel.name for channel in channels]), source_name
        )

    stream = open_source(source, select_inputs, rate_hz)
    stream = replace(stream, channels=apply_renames(stream.channels))
    check_model_input(manifest, stream, source_name)
    window_count = 0
    for starts, windows in extract_windows(stream, preprocessing):
        window_count += len(starts)
        if len(starts):
            yield starts / preprocessing.rate_hz, windows
    if not window_count:
        window_s = preprocessing.window_samples / preprocessing.rate_hz
        content = "a heartbeat and no gap" if preprocessing.align == "beats" else "no gap"
        raise DataError(
            f"{source_name}: no window: expected a whole window of {window_s:g} s with {content}, "
            f"found none in its {stream.duration_s:g} s."
        )
