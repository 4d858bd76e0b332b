"""Convert a raw ECG of any length to a beat table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

import numpy as np
import polars as pl

from medts.bundle import Manifest
from medts.errors import ChannelError, ConfigError
from medts.inference.arrest import classify_noise
from medts.inference.beats import build_beat_table, select_analysed_waves
from medts.inference.consensus import compute_consensus
from medts.inference.heart_rate import check_heart_rate
from medts.inference.model import Model, ModelRef, load
from medts.inference.montage import check_model_input
from medts.inference.runs import measure_runs
from medts.inference.segmentation import segment_stream
from medts.inference.sources import Source, get_source_name, open_source
from medts.inference.usability import States, combine_states, detect_flat_blocks, mask_blocks
from medts.inference.waves import LeadWaves, find_waves
from medts.signals.channel_types import ChannelInfo
from medts.signals.channels import is_placeholder, match_channels
from medts.signals.recording import MILLIVOLTS, Stream
from medts.signals.resampling import get_output_rate_hz
from medts.signals.windows import preprocess_stream

log = logging.getLogger(__name__)

CONSENSUS_LEAD = "all"
"""The `lead` of the consensus rows."""

_load_cached = cache(load)


@dataclass(frozen=True)
class Analysis:
    """The result of `analyse`."""

    stream: Stream  # The raw leads, named as in `beats`.
    beats: pl.DataFrame
    states: dict[str, States]  # By lead name, including CONSENSUS_LEAD if there are several leads.


def delineate(
    source: Source,
    rate_hz: float | None = None,
    *,
    model: Model | ModelRef | None = None,
    channels: Sequence[str] | None = None,
) -> pl.DataFrame:
    """Return a row for each lead and beat and, with several leads, a consensus row for each beat.

    `source` is a file, a `Recording`, or an array [time] or [leads, time] at `rate_hz`. `channels` selects the leads;
    the default is the model's `preprocessing.channels` or, if it has none, every ECG channel that is not marked bad.
    `model` defaults to the delineator that ships with medts.
    """
    return analyse(source, rate_hz, model=model, channels=channels).beats


def analyse(
    source: Source,
    rate_hz: float | None = None,
    *,
    model: Model | ModelRef | None = None,
    channels: Sequence[str] | None = None,
) -> Analysis:
    """Return the beat table of `delineate`, together with the `State` of each block of each lead."""
    model = load_delineator(model)
    stream = _open_leads(source, rate_hz, channels, model.manifest)
    lead_results = _find_lead_waves(model, stream)
    qrs_amplitudes = np.array([result.qrs_amplitude for result in lead_results])
    lead_states = classify_noise(stream, np.array([result.states for result in lead_results]), qrs_amplitudes)

    states = dict(zip(stream.channels, lead_states, strict=True))
    waves = {
        name: select_analysed_waves(result.waves, states[name])
        for name, result in zip(states, lead_results, strict=True)
    }
    if len(stream.channels) > 1:
        states[CONSENSUS_LEAD] = combine_states(lead_states)
        waves[CONSENSUS_LEAD] = select_analysed_waves(
            compute_consensus(list(waves.values()), lead_states), states[CONSENSUS_LEAD]
        )
    beats = pl.concat(build_beat_table(name, waves[name], states[name], stream.duration_s) for name in waves)
    return Analysis(stream, beats, states)


def _find_lead_waves(model: Model, stream: Stream) -> list[LeadWaves]:
    """Run `model` on the raw `stream`, and return the waves and block states of each lead."""
    preprocessing = model.manifest.preprocessing
    output_rate_hz = get_output_rate_hz(stream, preprocessing.rate_hz, preprocessing.resampling)
    lead_indices = range(len(stream.channels))
    flat_mask = detect_flat_blocks(stream)
    chunk_runs = segment_stream(
        model,
        preprocess_stream(mask_blocks(stream, flat_mask), preprocessing),
        lambda chunk: [measure_runs(chunk, lead_index, output_rate_hz) for lead_index in lead_indices],
    )
    return [
        find_waves(np.concatenate(lead_runs), lead_flat_mask, unit == MILLIVOLTS)
        for lead_runs, lead_flat_mask, unit in zip(zip(*chunk_runs, strict=True), flat_mask, stream.units, strict=True)
    ]


def load_delineator(model: Model | ModelRef | None) -> Model:
    """Load `model` unless it is a `Model`, and check its task. None selects the shipped delineator."""
    if not isinstance(model, Model):
        model = _load_cached() if model is None else load(model)
    model.require_task("delineation")
    return model


def _open_leads(source: Source, rate_hz: float | None, channels: Sequence[str] | None, manifest: Manifest) -> Stream:
    """Open the leads to delineate, apply the input checks, and assign each lead a unique name."""
    source_name = get_source_name(source)
    if isinstance(channels, str):
        raise ConfigError(f"expected a list of channels, such as [{channels!r}], found {channels!r}")

    def select_leads(channel_info: Sequence[ChannelInfo]) -> list[int]:
        if channels:
            return list(
                dict.fromkeys(match_channels(channels, [channel.name for channel in channel_info], source_name))
            )
        if manifest.preprocessing.channels:
            return _select_model_leads(channel_info, manifest.preprocessing.channels, source_name)
        return _select_ecg_leads(channel_info, source_name)

    stream = open_source(source, select_leads, rate_hz)
    check_model_input(manifest, stream, source_name)
    check_heart_rate(stream, source_name)
    return replace(stream, channels=deduplicate_names(stream.channels, reserved_names=(CONSENSUS_LEAD,)))


def _select_model_leads(channel_info: Sequence[ChannelInfo], model_leads: Sequence[str], source_name: str) -> list[int]:
    """Return the indices of `model_leads`, or of the only ECG lead if it has a placeholder name such as `ch1`."""
    names = [channel.name for channel in channel_info]
    try:
        return match_channels(model_leads, names, source_name)
    except ChannelError as error:
        ecg_indices = [index for index, channel in enumerate(channel_info) if channel.may_be_ecg]
        if len(ecg_indices) == 1 and is_placeholder(names[ecg_indices[0]]):
            return ecg_indices
        raise ChannelError(
            f"{error}. The model was trained on {', '.join(model_leads)} (preprocessing.channels). "
            "To apply it to other leads, name them in channels."
        ) from None


def _select_ecg_leads(channel_info: Sequence[ChannelInfo], source_name: str) -> list[int]:
    """Return the indices of the ECG leads that are not marked bad."""
    ecg_leads = {index: channel for index, channel in enumerate(channel_info) if channel.may_be_ecg}
    if not ecg_leads:
        names = ", ".join(channel.name for channel in channel_info)
        raise ChannelError(f"{source_name}: expected an ECG lead, found {names}. If one is, name it in channels.")
    good_indices = [index for index, channel in ecg_leads.items() if not channel.is_bad]
    bad_names = ", ".join(channel.name for channel in ecg_leads.values() if channel.is_bad)
    if not good_indices:
        raise ChannelError(f"{source_name}: every ECG lead is marked bad in the file: {bad_names}")
    if bad_names:
        log.warning("warning: %s: marked bad in the file, and not delineated: %s", source_name, bad_names)
    return good_indices


def deduplicate_names(names: Sequence[str], reserved_names: Sequence[str] = ()) -> tuple[str, ...]:
    """Add a numeric suffix to each of `names` that is a duplicate or in `reserved_names`: `ECG`, `ECG-2`.

    The comparison is case-insensitive, as some file systems are.
    """
    used_keys = {name.casefold() for name in reserved_names}
    input_keys = {name.casefold() for name in names}
    unique_names = []
    for name in names:
        unique_name = name
        if name.casefold() in used_keys:
            for suffix in count(2):
                unique_name = f"{name}-{suffix}"
                if unique_name.casefold() not in used_keys and unique_name.casefold() not in input_keys:
                    break
        used_keys.add(unique_name.casefold())
        unique_names.append(unique_name)
    return tuple(unique_names)
