"""DICOM waveform objects (PS3.3 C.10.9), read with pydicom."""

import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.filereader import read_file_meta_info
from pydicom.uid import DeflatedExplicitVRLittleEndian
from pydicom.waveforms import multiplex_array

from medts.errors import DataError
from medts.expansion import DECOMPRESSION_CHUNK_BYTES, check_compression_ratio
from medts.signals.channel_types import ChannelType
from medts.signals.digital import Scale
from medts.signals.readers.cardiograph.waveforms import Waveform, WaveformGroup, assemble_groups, parse_number
from medts.signals.readers.formats import has_dicom_preamble
from medts.signals.readers.stored import MAX_CHANNELS, Channel, Stored, check_limit, make_placeholder_name
from medts.signals.units import standardise_unit

MAX_BEAT_DURATION_S = 2
"""A derived multiplex group that is no longer than this is a median beat, whatever its label."""

# ECG, haemodynamic, cardiac electrophysiology and neurophysiology waveform storage.
_WAVEFORM_SOP_CLASS = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.9\.[1237](\.\d+)?")
_BEAT_LABEL = re.compile(r"median|average|representative|template|beat", re.IGNORECASE)
_LEAD_CODE = re.compile(r"(?:5\.6\.3-9-|2:)(\d+)")  # SCP-ECG and ISO/IEEE 11073 number the leads identically
_LEAD_BY_NUMBER = {
    **dict(enumerate(("I", "II", "V1", "V2", "V3", "V4", "V5", "V6", "V7", "V2R", "V3R", "V4R", "V5R", "V6R"), 1)),
    **dict(enumerate(("III", "aVR", "aVL", "aVF", "-aVR", "V8", "V9"), 61)),
}
_BAD_STATUSES = {"DISCONNECTED", "INVALID", "TEST DATA"}
_LINEAR_INTERPRETATIONS = {"SB", "UB", "SS", "US", "SL", "UL", "SV", "UV"}
_FILE_META_OFFSET_BYTES = 144  # the preamble, the prefix and the group length element


def open_file(path: Path) -> Stored:
    _check_deflated_size(path)
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=True)
    if not (items := dataset.get("WaveformSequence")):
        raise DataError("it is not a DICOM waveform, or it is truncated: WaveformSequence is missing")
    indices = [index for index, item in enumerate(items) if not _is_median_beat(item)]
    original_indices = [index for index in indices if items[index].get("WaveformOriginality") != "DERIVED"]
    return assemble_groups([_read_group(dataset, index) for index in original_indices or indices])


def contains_signal(path: Path) -> bool:
    """Return whether the SOP class is a waveform. An image or a scanned ECG is not."""
    if has_dicom_preamble(path):
        sop_class = read_file_meta_info(path).get("MediaStorageSOPClassUID")
    else:
        dataset = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=["SOPClassUID"])
        sop_class = dataset.get("SOPClassUID")
    return bool(_WAVEFORM_SOP_CLASS.fullmatch(str(sop_class)))


def _check_deflated_size(path: Path) -> None:
    """Apply the expansion limit to a deflated dataset, which pydicom decompresses in one call."""
    if not has_dicom_preamble(path):
        return
    file_meta = read_file_meta_info(path)
    if file_meta.get("TransferSyntaxUID") != DeflatedExplicitVRLittleEndian:
        return
    decompressor, uncompressed_bytes = zlib.decompressobj(-zlib.MAX_WBITS), 0
    with path.open("rb") as file:
        file.seek(_FILE_META_OFFSET_BYTES + file_meta.FileMetaInformationGroupLength)
        while block := file.read(DECOMPRESSION_CHUNK_BYTES // 64):  # each block expands at most a thousandfold
            uncompressed_bytes += len(decompressor.decompress(block))
            check_compression_ratio(uncompressed_bytes, path.stat().st_size)


def _get_rate_hz(item: Dataset) -> float:
    return parse_number(item.get("SamplingFrequency"), "SamplingFrequency", is_positive=True)


def _get_sample_count(item: Dataset) -> int:
    return int(parse_number(item.get("NumberOfWaveformSamples"), "NumberOfWaveformSamples"))


def _is_median_beat(item: Dataset) -> bool:
    if _BEAT_LABEL.search(item.get("MultiplexGroupLabel") or ""):
        return True
    is_derived = item.get("WaveformOriginality") == "DERIVED"
    return is_derived and _get_sample_count(item) / _get_rate_hz(item) <= MAX_BEAT_DURATION_S


def _read_group(dataset: Dataset, group_index: int) -> WaveformGroup:
    item = dataset.WaveformSequence[group_index]
    definitions: Sequence[Dataset] = item.get("ChannelDefinitionSequence") or []
    check_limit("channels", len(definitions), MAX_CHANNELS)
    if item.get("NumberOfWaveformChannels") != len(definitions):
        raise DataError(f"NumberOfWaveformChannels does not match its {len(definitions)} channel definitions")
    if item.get("WaveformSampleInterpretation") not in _LINEAR_INTERPRETATIONS:
        raise DataError("WaveformSampleInterpretation is missing or not supported: expected linear integers, as in SS")
    expected_bytes = _get_sample_count(item) * len(definitions) * item.WaveformBitsAllocated // 8
    if (actual_bytes := len(item.get("WaveformData") or b"")) < expected_bytes:
        raise DataError(
            f"it is truncated: expected {expected_bytes:,} bytes of WaveformData, found {actual_bytes:,}; copy it again"
        )

    counts = multiplex_array(dataset, group_index, as_raw=True)
    is_little_endian = dataset.original_encoding[1]
    counts = counts.view(counts.dtype.newbyteorder("<" if is_little_endian else ">"))  # pydicom assumes native order
    padding = item.get("WaveformPaddingValue")
    invalid_count = float(np.frombuffer(padding, counts.dtype, 1)[0]) if padding else -math.inf
    waveforms = []
    for index, definition in enumerate(definitions):
        channel, scale = _parse_channel(definition, index)
        waveforms.append(Waveform(channel, counts[:, index], scale._replace(invalid=invalid_count)))
    onset_ms = parse_number(item.get("MultiplexGroupTimeOffset") or 0, "MultiplexGroupTimeOffset")
    return WaveformGroup(waveforms, _get_rate_hz(item), onset_ms / 1000)


def _get_code(definition: Dataset, keyword: str) -> tuple[str, str]:
    """Return the code value and code meaning in the sequence `keyword`, or empty strings."""
    code = (definition.get(keyword) or [Dataset()])[0]
    return str(code.get("CodeValue") or ""), str(code.get("CodeMeaning") or "")


def _parse_channel(definition: Dataset, index: int) -> tuple[Channel, Scale]:
    source_code, source_meaning = _get_code(definition, "ChannelSourceSequence")
    lead_code = _LEAD_CODE.fullmatch(source_code)
    name = (
        (lead_code and _LEAD_BY_NUMBER.get(int(lead_code[1])))
        or definition.get("ChannelLabel")
        or re.sub(r"\s*\(.*\)$|^Unspecified lead$", "", source_meaning)
        or make_placeholder_name(index)
    )
    statuses = {str(status) for status in np.atleast_1d(definition.get("ChannelStatus") or [])}

    unit_code = _get_code(definition, "ChannelSensitivityUnitsSequence")[0]
    has_gain = bool(definition.get("ChannelSensitivity")) and "UNCALIBRATED" not in statuses
    unit, factor = standardise_unit(re.sub(r"[][]", "", unit_code) if has_gain else "")  # UCUM writes mm[Hg]
    sensitivity, correction, baseline = (
        parse_number(definition.get(keyword) or default, keyword)
        for keyword, default in (
            ("ChannelSensitivity", 1),
            ("ChannelSensitivityCorrectionFactor", 1),
            ("ChannelBaseline", 0),
        )
    )
    declared_type = ChannelType.ECG if lead_code else None
    channel = Channel(str(name), unit, 1, declared_type, is_bad=bool(statuses & _BAD_STATUSES), has_gain=has_gain)
    return channel, Scale(factor * sensitivity * correction, factor * baseline)
