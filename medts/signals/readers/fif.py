"""FIF, the native format of MNE."""

import gzip
import re
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mne.io import Raw
from mne.io.constants import FIFF

from medts.errors import DataError
from medts.expansion import check_gzip_compression_ratio
from medts.signals.channel_types import parse_channel_type
from medts.signals.readers.stored import MAX_LOADED_VALUES, Channel, Stored, check_limit
from medts.signals.recording import Signal
from medts.signals.units import standardise_unit

_TAG = struct.Struct(">4i")  # kind, type, size, position of the next tag
_ACQUISITION_GAP = "BAD_ACQ_SKIP"
_UNITS = {FIFF.FIFF_UNIT_V: "V", FIFF.FIFF_UNIT_T: "T", FIFF.FIFF_UNIT_T_M: "T/m", FIFF.FIFF_UNIT_CEL: "°C"}


def open_file(path: Path) -> Stored:
    """Open the FIF recording at `path`, including its split files."""
    raw = _open_raw(path)
    for split_path in raw.filenames[1:]:
        _check_complete(split_path)
    channels, scales = [], []
    for name, fields, type_name in zip(
        _restore_channel_names(raw.ch_names), raw.info["chs"], raw.get_channel_types(), strict=True
    ):
        # MNE assigns the unit V to trigger channels, whose values are event codes.
        unit, scale = standardise_unit("" if type_name == "stim" else _UNITS.get(fields["unit"], ""))
        is_bad = fields["ch_name"] in raw.info["bads"]
        channels.append(Channel(name, unit, declared_type=parse_channel_type(type_name), is_bad=is_bad))
        scales.append(scale)
    stored = _convert_raw(raw, channels, scales)
    if _is_gzipped(path):  # without preloading, each chunk would be decompressed from the start of the file
        check_limit("compressed values", stored.frames * len(channels), MAX_LOADED_VALUES)
        raw.load_data(verbose="error")
    return stored


def list_companion_files(path: Path) -> list[Path]:
    """Return the files into which the recording at `path` is split."""
    return [path.with_name(file.name) for file in _open_raw(path).filenames]


def _open_raw(path: Path) -> Raw:
    _check_complete(path)
    return Raw(path, allow_maxshield="yes", verbose="error")


def _convert_raw(raw: Raw, channels: Sequence[Channel], scales: Sequence[float]) -> Stored:
    """Wrap `raw`, with NaN in acquisition gaps. `scales` convert MNE's values to the units of `channels`."""
    raw.annotations.delete(np.flatnonzero(raw.annotations.description != _ACQUISITION_GAP))

    def load_frames(channel_indices: Sequence[int], start: int, stop: int) -> Signal:
        unique_indices, order = np.unique(channel_indices, return_inverse=True)
        values = raw.get_data(unique_indices, start, stop, reject_by_annotation="NaN", verbose="error")
        return (values * np.take(scales, unique_indices)[:, None]).astype(np.float32)[order]

    return Stored(channels, int(raw.n_times), raw.info["sfreq"], load_frames)


def _restore_channel_names(names: Sequence[str]) -> list[str]:
    """Undo MNE's renaming of a repeated `Cz` to `Cz-0` and `Cz-1`."""
    stems, name_set = [re.sub(r"-\d+$", "", name) for name in names], set(names)
    return [stem if {f"{stem}-0", f"{stem}-1"} <= name_set else name for name, stem in zip(names, stems, strict=True)]


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _check_complete(path: Path) -> None:
    """Raise `DataError` unless the tag chain of `path` has an end marker. MNE reads a truncated file silently."""
    if _is_gzipped(path):
        check_gzip_compression_ratio(path)
    with gzip.open(path) if _is_gzipped(path) else path.open("rb") as file:
        position = 0
        while len(tag := file.read(_TAG.size)) == _TAG.size:
            tag_kind, _, data_bytes, next_position = _TAG.unpack(tag)
            lacks_file_id = position == 0 and tag_kind != FIFF.FIFF_FILE_ID
            if lacks_file_id or not tag_kind or data_bytes < 0 or 0 < next_position <= position:
                raise DataError(f"{path.name} is corrupt, or not a FIF file")
            if next_position == FIFF.FIFFV_NEXT_NONE:
                return
            position = file.seek(next_position or position + _TAG.size + data_bytes)
    raise DataError(f"{path.name} is truncated: it ends in the middle of its data; copy or export it again")
