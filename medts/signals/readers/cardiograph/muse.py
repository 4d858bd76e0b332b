"""GE MUSE XML. It stores the eight independent leads as Base64, once as a median beat and once as a rhythm strip."""

import binascii
import zlib
from base64 import b64decode
from xml.etree.ElementTree import Element

import numpy as np

from medts.errors import DataError
from medts.signals.channel_types import ChannelType
from medts.signals.channels import ECG_LEADS, canonicalise_channel
from medts.signals.digital import Scale, convert_to_physical
from medts.signals.readers.cardiograph.waveforms import Waveform, WaveformGroup, parse_number
from medts.signals.readers.stored import Channel, make_placeholder_name
from medts.signals.units import standardise_unit

_SAMPLE_DTYPE = np.dtype("<i2")
_INVALID_COUNT = -32768
_LIMB_LEAD_WEIGHTS = {"III": (-1, 1), "aVR": (-0.5, -0.5), "aVL": (1, -0.5), "aVF": (-0.5, 1)}
"""The weights of leads I and II in Einthoven's and Goldberger's equations."""


def read_groups(root: Element) -> list[WaveformGroup]:
    """Return a group for each rhythm waveform, with the twelve standard leads first and in their standard order."""
    groups = []
    for element in root.iterfind("Waveform"):
        if element.findtext("WaveformType", "").strip().casefold() == "median":
            continue
        leads = element.findall("LeadData")
        offsets = {
            (_get_text(lead, "LeadTimeOffset", "0"), _get_text(lead, "LeadOffsetFirstSample", "0")) for lead in leads
        }
        if len(offsets) > 1:
            raise DataError(
                "its leads were not recorded simultaneously: LeadTimeOffset or LeadOffsetFirstSample differ"
            )
        waveforms = [_read_waveform(lead, index) for index, lead in enumerate(leads)]
        waveforms += _derive_limb_leads({waveform.channel.name: waveform for waveform in waveforms})
        rank_by_lead = {name: rank for rank, name in enumerate(ECG_LEADS)}
        waveforms.sort(key=lambda waveform: rank_by_lead.get(waveform.channel.name, len(ECG_LEADS)))
        base = parse_number(element.findtext("SampleBase"), "SampleBase", is_positive=True)
        exponent = parse_number(_get_text(element, "SampleExponent", "0"), "SampleExponent")
        groups.append(WaveformGroup(waveforms, base * 10**exponent))
    return groups


def _get_text(parent: Element, tag: str, default: str = "") -> str:
    return parent.findtext(tag, "").strip() or default


def _read_waveform(lead: Element, index: int) -> Waveform:
    name = canonicalise_channel(_get_text(lead, "LeadID")) or make_placeholder_name(index)
    if _get_text(lead, "LeadSampleSize", "2") != "2":
        raise DataError(f"LeadSampleSize of lead {name} is not supported: expected 2")
    try:
        content = b64decode(_get_text(lead, "WaveFormData"))
    except (binascii.Error, ValueError):
        raise DataError(f"WaveFormData of lead {name} is corrupt: expected Base64") from None
    sample_count = len(content) / _SAMPLE_DTYPE.itemsize
    stated_count = _get_text(lead, "LeadSampleCountTotal") or int(sample_count)
    if not content or sample_count != parse_number(stated_count, f"LeadSampleCountTotal of lead {name}"):
        raise DataError(
            f"lead {name} is truncated or corrupt: its {sample_count:,.0f} samples do not match LeadSampleCountTotal"
        )
    expected_checksum = int(parse_number(_get_text(lead, "LeadDataCRC32", "0"), f"LeadDataCRC32 of lead {name}"))
    if expected_checksum and zlib.crc32(content) != expected_checksum % 2**32:
        raise DataError(f"the checksum of lead {name} (LeadDataCRC32) does not match the samples; export it again")

    unit, factor = standardise_unit(_get_text(lead, "LeadAmplitudeUnits"))
    gain = parse_number(_get_text(lead, "LeadAmplitudeUnitsPerBit"), "LeadAmplitudeUnitsPerBit", is_positive=True)
    is_lead_off = _get_text(lead, "LeadOff").upper() == "TRUE"
    channel = Channel(name, unit, declared_type=ChannelType.ECG, is_bad=is_lead_off)
    return Waveform(channel, np.frombuffer(content, _SAMPLE_DTYPE), Scale(gain * factor, invalid=_INVALID_COUNT))


def _derive_limb_leads(waveform_by_lead: dict[str, Waveform]) -> list[Waveform]:
    """Compute those of III, aVR, aVL and aVF that are not stored. They are bad if I or II is."""
    if not {"I", "II"} <= waveform_by_lead.keys():
        return []
    lead_i, lead_ii = waveform_by_lead["I"], waveform_by_lead["II"]
    if len(lead_i.counts) != len(lead_ii.counts) or lead_i.channel.unit != lead_ii.channel.unit:
        raise DataError("leads I and II differ in length or unit, so the other limb leads cannot be derived")
    values_i, values_ii = (convert_to_physical(lead.counts[np.newaxis], (lead.scale,))[0] for lead in (lead_i, lead_ii))
    channel = lead_i.channel._replace(is_bad=lead_i.channel.is_bad or lead_ii.channel.is_bad)
    return [
        Waveform(channel._replace(name=name), weight_i * values_i + weight_ii * values_ii, Scale())
        for name, (weight_i, weight_ii) in _LIMB_LEAD_WEIGHTS.items()
        if name not in waveform_by_lead
    ]
