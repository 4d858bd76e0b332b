"""EEGLAB: a `.set` file in either MATLAB format, with its samples inside or in a `.fdt` file. Values are in µV.

The few fields are read here because MNE allocates the declared sizes before they can be validated.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from medts.errors import DataError
from medts.signals.channel_types import ChannelType, describe_channels, parse_channel_type
from medts.signals.readers.matlab import read_variables
from medts.signals.readers.sibling import find_sibling_file
from medts.signals.readers.stored import MAX_CHANNELS, Channel, Stored, check_limit, check_size
from medts.signals.recording import Signal
from medts.signals.units import standardise_unit

_REQUIRED_FIELDS = ("data", "nbchan", "pnts", "srate")
_SAMPLE_DTYPE = np.dtype("<f4")


def open_file(path: Path) -> Stored:
    """Open the continuous EEGLAB dataset at `path`."""
    fields = _read_fields(path)
    if fields.get("trials", 1) > 1:
        raise DataError("it contains epochs, not a continuous recording; export the data before epoching")
    channel_count, sample_count = int(fields["nbchan"]), int(fields["pnts"])
    check_limit("channels", channel_count, MAX_CHANNELS)
    if data_path := _find_data_file(path, fields):
        check_size(data_path, expected_bytes := channel_count * sample_count * _SAMPLE_DTYPE.itemsize)
        if data_path.stat().st_size > expected_bytes:  # a wrong channel count would mix the channels
            raise DataError(
                f"{data_path.name} is longer than its {channel_count} channels of {sample_count:,} samples; "
                "export it again"
            )
    elif (embedded_data := np.atleast_2d(fields["data"])).shape != (channel_count, sample_count):
        raise DataError(
            f"it declares {channel_count:,} channels of {sample_count:,} samples, "
            f"but contains {list(embedded_data.shape)}"
        )
    unit, scale = standardise_unit("µV")

    def load_frames(channel_indices: Sequence[int], start: int, stop: int) -> Signal:
        data = (
            np.memmap(data_path, _SAMPLE_DTYPE, "r", shape=(sample_count, channel_count)).T
            if data_path
            else embedded_data
        )
        return (data[list(channel_indices), start:stop].astype(np.float64) * scale).astype(np.float32)

    # A channel without a label is numbered as in MNE, with a name that is not a placeholder for an ECG lead.
    names = [
        label or f"EEG {index:03}" for index, label in enumerate(_get_channel_field(fields, "labels", channel_count))
    ]
    declared_types = _parse_types(_get_channel_field(fields, "type", channel_count), names, unit)
    channels = [Channel(name, unit, 1, channel_type) for name, channel_type in zip(names, declared_types, strict=True)]
    return Stored(channels, sample_count, float(fields["srate"]), load_frames)


def list_companion_files(path: Path) -> list[Path]:
    """Return the `.fdt` file of `path`, if any. Parsing is slow, so it is skipped if the directory has no `.fdt`."""
    data_path = any(path.parent.glob("*.fdt")) and _find_data_file(path, _read_fields(path))
    return [data_path] if data_path else []


def _read_fields(path: Path) -> dict[str, Any]:
    """Read the dataset's fields from `path`. Before 2021, EEGLAB nested them in the struct `EEG`."""
    fields = read_variables(path, ("EEG", *_REQUIRED_FIELDS, "trials", "chanlocs"))
    while "EEG" in fields:
        fields = fields["EEG"]
    if missing_fields := [name for name in _REQUIRED_FIELDS if name not in fields]:
        raise DataError(f"it is not one EEGLAB dataset: the field {missing_fields[0]} is missing")
    return fields


def _find_data_file(path: Path, fields: dict[str, Any]) -> Path | None:
    """Return the `.fdt` file that `fields` names, or None if the samples are embedded in `path`."""
    if not isinstance(name := fields["data"], str):
        return None
    if not name.lower().endswith(".fdt"):
        raise DataError("its samples are neither in it nor in a .fdt file; save it again with a recent EEGLAB")
    return find_sibling_file(path, name, ".fdt")


def _get_channel_field(fields: dict[str, Any], key: str, channel_count: int) -> list[str]:
    """Return `chanlocs.<key>` of each channel as text, or an empty string where it is not set."""
    locations = fields.get("chanlocs")
    values: Any = locations.get(key, []) if isinstance(locations, dict) else []
    values = values if isinstance(values, list) else [values]
    if not any(map(np.size, values)):
        return [""] * channel_count
    if len(values) != channel_count:
        raise DataError(f"it has {channel_count} channels, but {key} for {len(values)}")
    return [str(value).strip() if np.size(value) else "" for value in values]


def _parse_types(type_names: Sequence[str], names: Sequence[str], unit: str) -> list[ChannelType | None]:
    """Convert `chanlocs.type`, which is free text, so that an unrecognised value declares no type."""
    declared_types = [parse_channel_type(type_name) for type_name in type_names]
    if set(declared_types) == {ChannelType.EEG}:
        # Importers assign EEG to every channel, so a name such as `VEOG` is the better evidence.
        channels = describe_channels(tuple(names), (unit,) * len(names))
        return [ChannelType.EEG if channel.type is ChannelType.UNKNOWN else None for channel in channels]
    return [
        None if declared_type is ChannelType.OTHER and type_name.casefold() != "misc" else declared_type
        for declared_type, type_name in zip(declared_types, type_names, strict=True)
    ]
