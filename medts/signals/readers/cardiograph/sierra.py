"""Philips Sierra XML, versions 1.03 and 1.04. The sierraecg library decodes its XLI compression."""

import binascii
import io
import struct
from base64 import b64decode
from xml.etree.ElementTree import Element, tostring

import numpy as np
import sierraecg
from numpy.typing import NDArray

from medts.errors import DataError
from medts.signals.channel_types import ChannelType
from medts.signals.channels import ECG_LEADS, MILLIVOLTS, canonicalise_channel
from medts.signals.digital import Scale
from medts.signals.readers.cardiograph.waveforms import Waveform, WaveformGroup, parse_number
from medts.signals.readers.stored import MAX_CHANNELS, Channel, check_limit, make_placeholder_name

MAX_XLI_BYTES = 1 << 19
"""A resting ECG compresses to about 30 kB. The decoder is pure Python."""

_XLI_CHUNK_HEADER = struct.Struct("<I4x")  # the size of the compressed lead that follows
_STANDARD_ACQUISITION_TYPES = ("STD-12", "10-WIRE")


def read_groups(root: Element) -> list[WaveformGroup]:
    """Return the one group in `parsedwaveforms`."""
    element, characteristics = root.find(".//parsedwaveforms"), root.find("dataacquisition/signalcharacteristics")
    if element is None or characteristics is None:
        raise DataError("it contains no rhythm waveform: parsedwaveforms or signalcharacteristics is missing")
    rate_text = element.get("samplespersecond") or characteristics.findtext("samplingrate")
    rate_hz = parse_number(rate_text, "samplingrate", is_positive=True)
    resolution_text = (
        element.get("resolution")
        or characteristics.findtext("resolution")
        or characteristics.findtext("signalresolution")  # version 1.03
    )
    gain_mv = parse_number(resolution_text, "resolution", is_positive=True) / 1000
    duration_ms = parse_number(element.get("durationperchannel"), "durationperchannel", is_positive=True)
    names = _get_lead_names(element, characteristics)

    rows = _decode_leads(root, element, names)
    sample_count = round(duration_ms * rate_hz / 1000)
    if (value_count := sum(map(len, rows))) != len(names) * sample_count:
        raise DataError(
            f"it is truncated or corrupt: expected {len(names)} leads of {sample_count:,} samples, "
            f"found {value_count:,} values in total"
        )
    counts = np.concatenate(rows).reshape(len(names), sample_count)
    waveforms = [
        Waveform(Channel(name, MILLIVOLTS, declared_type=ChannelType.ECG), row, Scale(gain_mv))
        for name, row in zip(names, counts, strict=True)
    ]
    return [WaveformGroup(waveforms, rate_hz)]


def _get_lead_names(element: Element, characteristics: Element) -> list[str]:
    labels = [canonicalise_channel(label) for label in element.get("leadlabels", "").split()]
    count_text = element.get("numberofleads") or len(labels) or characteristics.findtext("numberchannelsallocated")
    lead_count = int(parse_number(count_text, "the number of leads", is_positive=True))
    check_limit("channels", lead_count, MAX_CHANNELS)
    if not labels and characteristics.findtext("acquisitiontype", "").strip() in _STANDARD_ACQUISITION_TYPES:
        labels = list(ECG_LEADS)
    return [labels[index] if index < len(labels) else make_placeholder_name(index) for index in range(lead_count)]


def _decode_leads(root: Element, element: Element, names: list[str]) -> list[NDArray[np.int16]]:
    """Return arrays whose concatenation is the samples of each lead in turn."""
    encoding = element.get("dataencoding")
    compression = element.get("compressmethod") or element.get("compression") or "Uncompressed"
    if element.get("compressflag", "").casefold() == "false":
        compression = "Uncompressed"
    if (encoding, compression) not in (("Base64", "XLI"), ("Base64", "Uncompressed"), ("Plain", "Uncompressed")):
        raise DataError("its waveform encoding is not supported: expected Base64 with XLI, or uncompressed data")
    try:
        if encoding == "Plain":
            return [np.array((element.text or "").split(), np.int16)]
        content = b64decode(element.text or "")
        if compression == "Uncompressed":
            return [np.frombuffer(content, "<i2")]
    except (binascii.Error, ValueError, OverflowError):
        raise DataError(f"parsedwaveforms is corrupt: expected 16-bit samples in the encoding {encoding}") from None

    _check_xli_chunks(content)
    # XLI stores III, aVR, aVL and aVF as residuals, which the library reconstructs by position.
    if tuple(names[:6]) != ECG_LEADS[:6]:
        raise DataError(f"its lead set is not supported: expected the first leads to be {', '.join(ECG_LEADS[:6])}")
    try:
        return [lead.samples for lead in sierraecg.read_file(io.BytesIO(tostring(root))).leads]  # type: ignore[arg-type]
    except sierraecg.UnsupportedXmlFileError:
        raise DataError("its documenttype or documentversion is not supported: expected 1.03 to 1.04.02") from None


def _check_xli_chunks(content: bytes) -> None:
    """Raise `DataError` unless `content` is a sequence of complete chunks; the decoder trusts their stated sizes."""
    check_limit("bytes of XLI data", len(content), MAX_XLI_BYTES)
    offset = 0
    while offset + _XLI_CHUNK_HEADER.size <= len(content):
        offset += _XLI_CHUNK_HEADER.size + _XLI_CHUNK_HEADER.unpack_from(content, offset)[0]
    if not content or offset != len(content):
        raise DataError("it is truncated or corrupt: the XLI data ends inside a lead; export it again")
