"""Select the input channels of a cohort, and measure each recording on them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from medts.datasets.checks import Requirements
from medts.datasets.measuring import RecordingStatistics, measure_entry
from medts.datasets.parallel import map_in_processes
from medts.datasets.source import Entry, Source
from medts.errors import DataError
from medts.signals.default_channels import Montage, build_montage, select_default_channels

MAX_SAMPLED_RECORDS = 9
"""The maximum number of recordings sampled for the initial channel selection."""


def measure_cohort(
    source: Source, raw: Path, entries: Sequence[Entry], requirements: Requirements
) -> tuple[tuple[str, ...] | None, list[RecordingStatistics]]:
    """Return the channels selected under `requirements`, and the statistics of `entries` on those channels.

    `source` reads the recordings from the directory `raw`.
    """
    uses_defaults = requirements.task == "classification" and requirements.channels is None
    # Bad channels may use half of the exclusion limit; the other half remains for the other checks.
    select_channels = partial(select_default_channels, max_excluded_share=requirements.checks.max_excluded_share / 2)

    def measure_entries(channels: tuple[str, ...] | None) -> list[RecordingStatistics]:
        channel_requirements = requirements.model_copy(update={"channels": channels})
        return map_in_processes(
            partial(measure_entry, source, raw, channel_requirements, with_montage=uses_defaults), entries
        )

    if not uses_defaults:
        return requirements.channels, measure_entries(requirements.channels)
    # A sample nearly always gives the same selection as the full cohort, and each file is then measured once.
    sampled_entries = entries[:: len(entries) // MAX_SAMPLED_RECORDS + 1]
    initial_channels = select_channels(_read_montages(source, raw, sampled_entries))
    statistics = measure_entries(initial_channels)
    montages = [recording.montage for recording in statistics if recording.montage]
    if not montages:
        return initial_channels, statistics
    channels = select_channels(montages)
    if not channels:
        raise DataError(
            "no EEG or ECG channel is present and not marked bad in most of the recordings. "
            "Name the channels to use in preprocessing.channels."
        )
    return channels, statistics if channels == initial_channels else measure_entries(channels)


def _read_montages(source: Source, raw: Path, entries: Sequence[Entry]) -> Iterator[Montage]:
    for entry in entries:
        with suppress(DataError):  # `measure_entry` reports the error
            yield build_montage(source.open(raw, entry.path, None).channel_info)
