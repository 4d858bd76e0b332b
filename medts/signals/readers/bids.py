"""The BIDS sidecar `channels.tsv`, which states the type, status and unit of each channel of a recording."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from medts.errors import DataError
from medts.signals.channel_types import ChannelType, parse_channel_type
from medts.signals.channels import canonicalise_channel
from medts.signals.readers.stored import MAX_HEADER_BYTES, Channel, ScaledLoader, Stored, check_limit
from medts.signals.recording import UNCALIBRATED, Signal
from medts.signals.units import standardise_unit

MAX_ENTITY_COUNT = 8
"""Limit on the `key-value` parts of a file name, of which every subset is a candidate sidecar name."""

_RECORDING_SUFFIXES = {"eeg", "ieeg", "meg", "emg", "ecg"}
_METADATA_SUFFIXES = {"channels", "electrodes", "events", "scans", "sessions"}
_COLUMNS = ("name", "type", "units", "status")
_BAD_FLAG_BY_STATUS = {"good": False, "n/a": False, "": False, "bad": True}
_NON_EEG_VOLTAGE_TYPES = {ChannelType.ECG, ChannelType.EOG, ChannelType.EMG}


class _SidecarRow(NamedTuple):
    number: int
    name: str
    declared_type: ChannelType | None
    unit: str
    is_bad: bool


def is_metadata_table(path: Path) -> bool:
    """Return whether the name of `path` is that of a BIDS table without samples, such as `sub-01_events.tsv`."""
    return path.suffix == ".tsv" and path.stem.rpartition("_")[2] in _METADATA_SUFFIXES and "-" in path.stem


def find_sidecar(recording_path: Path) -> Path | None:
    """Return the `channels.tsv` that applies to `recording_path` by the BIDS inheritance principle, if any.

    A sidecar applies if its entities are a subset of the recording's. The nearest directory takes precedence, and
    within it the name with the most entities.
    """
    *entities, suffix = recording_path.name.removesuffix(".gz").rpartition(".")[0].split("_")
    if suffix not in _RECORDING_SUFFIXES or not 0 < len(entities) <= MAX_ENTITY_COUNT:
        return None
    for directory in _iterate_inherited_directories(recording_path.parent):
        for entity_count in range(len(entities), -1, -1):
            names = ("_".join((*subset, "channels.tsv")) for subset in combinations(entities, entity_count))
            # A broken link counts, so that a sidecar that DataLad has not fetched is reported instead of ignored.
            sidecars = [path for name in names if (path := directory / name).exists(follow_symlinks=False)]
            if len(sidecars) > 1:
                raise DataError(f"both {sidecars[0].name} and {sidecars[1].name} apply to it; BIDS allows only one")
            if sidecars:
                return sidecars[0]
    return None


def apply_sidecar(stored: Stored, sidecar_path: Path) -> Stored:
    """Return `stored` with the sidecar's channel types and bad flags, and its units where the recording has none."""
    rows = _match_rows(_read_rows(sidecar_path), stored.channels, sidecar_path)
    channels, factors = [], []
    for channel, row in zip(stored.channels, rows, strict=True):
        factor = 1.0
        if row is not None:
            declared_type = row.declared_type or channel.declared_type
            channel = channel._replace(declared_type=declared_type, is_bad=channel.is_bad or row.is_bad)
            if channel.unit == UNCALIBRATED and channel.has_gain and declared_type is not ChannelType.STIM:
                unit, factor = standardise_unit(row.unit)
                channel = channel._replace(unit=unit)
        channels.append(channel)
        factors.append(factor)
    return _scale_channels(replace(stored, channels=channels), factors)


def _iterate_inherited_directories(directory: Path) -> Iterator[Path]:
    """Yield `directory` and its parents up to the dataset root, which is the parent of `sub-<label>/`."""
    yield directory
    names = Path(os.path.normpath(directory.absolute())).parts[-3:]  # sub-<label>/[ses-<label>/]<datatype>
    subject_depths = [depth for depth, name in enumerate(reversed(names), 1) if name.startswith("sub-")]
    for _ in range(subject_depths[0] if subject_depths else 0):
        directory = directory / ".." if directory.name in ("", "..") else directory.parent
        yield directory


def _read_rows(sidecar_path: Path) -> list[_SidecarRow]:
    from medts.sheets import read_sheet

    check_limit(f"bytes in {sidecar_path.name}", sidecar_path.stat().st_size, MAX_HEADER_BYTES)
    sheet = read_sheet(sidecar_path, _COLUMNS)
    column_indices = [sheet.find_columns([column]) for column in _COLUMNS]
    for column, indices in zip(_COLUMNS, column_indices, strict=True):
        if len(indices) > 1 or (column == "name" and not indices):
            raise DataError(f"{sidecar_path.name}: expected one column '{column}', found {len(indices)}")
    if not sheet.rows:
        raise DataError(f"{sidecar_path.name}: expected a row for each channel, found only the header")
    rows = []
    for row in sheet.rows:
        if row.overflows:
            raise DataError(f"{sidecar_path.name}: row {row.number} has more cells than the header")
        name, type_name, unit, status = (row.cells[indices[0]] if indices else "" for indices in column_indices)
        if status.casefold() not in _BAD_FLAG_BY_STATUS:
            raise DataError(f"{sidecar_path.name}: row {row.number}: expected the status 'good', 'bad' or 'n/a'")
        is_bad = _BAD_FLAG_BY_STATUS[status.casefold()]
        rows.append(_SidecarRow(row.number, name, parse_channel_type(type_name), unit, is_bad))
    return rows


def _match_rows(
    rows: Sequence[_SidecarRow], channels: Sequence[Channel], sidecar_path: Path
) -> list[_SidecarRow | None]:
    """Return the row of each channel: by exact name, then by canonical name. Repeated names are matched in order."""
    matched_rows: list[_SidecarRow | None] = [None] * len(channels)
    unmatched_rows = list(rows)
    for normalise in (str, canonicalise_channel):
        rows_by_name: dict[str, list[_SidecarRow]] = {}
        for row in reversed(unmatched_rows):
            rows_by_name.setdefault(normalise(row.name), []).append(row)
        for index, channel in enumerate(channels):
            if matched_rows[index] is None and (candidates := rows_by_name.get(normalise(channel.name))):
                matched_rows[index] = candidates.pop()
        unmatched_rows = sorted(row for candidates in rows_by_name.values() for row in candidates)

    unlisted_names = [channel.name for channel, row in zip(channels, matched_rows, strict=True) if row is None]
    listed_names = {row.name for row in matched_rows if row is not None}
    for row in unmatched_rows:
        if not row.is_bad and row.declared_type not in _NON_EEG_VOLTAGE_TYPES:
            continue
        # Ignoring this row could pass a bad or non-EEG channel to a model.
        if row.name in listed_names:
            raise DataError(f"{sidecar_path.name}: row {row.number} repeats channel {row.name}; delete one row")
        if unlisted_names:
            raise DataError(
                f"{sidecar_path.name}: row {row.number} names no channel of the recording, and channel "
                f"{unlisted_names[0]} has no row; use the recording's channel names in the column 'name'"
            )
    return matched_rows


def _scale_channels(stored: Stored, factors: Sequence[float]) -> Stored:
    """Multiply each channel of `stored` by its element of `factors`."""
    if all(factor == 1 for factor in factors):
        return stored
    if isinstance(stored.load, ScaledLoader):
        scale_factors = zip(stored.load.scales, factors, strict=True)
        scales = [scale._replace(divisor=scale.divisor / factor) for scale, factor in scale_factors]
        return replace(stored, load=replace(stored.load, scales=scales))

    def load_scaled(indices: Sequence[int], start: int, stop: int) -> list[Signal]:
        return [row * factors[index] for row, index in zip(stored.load(indices, start, stop), indices, strict=True)]

    return replace(stored, load=load_scaled)
