"""Writers of cardiograph files. Each takes a dict from lead name to counts, and adds a patient and a median beat."""

import struct
import zlib
from base64 import encodebytes

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, TwelveLeadECGWaveformStorage

from tests.signals.writers import PATIENT

SCP_NUMBERS = {"I": 1, "II": 2, "III": 61, "aVR": 62, "aVL": 63, "aVF": 64} | {f"V{n}": n + 2 for n in range(1, 7)}


def make_median_beat(leads):
    """Return a beat that is longer than the strip, so that a reader must select the strip by its label."""
    return {name: np.full(len(counts) + 10, 7) for name, counts in leads.items()}


def write_xml(path, root_element, encoding="utf-8", declared_encoding=None, newline="\n"):
    declaration = f'<?xml version="1.0" encoding="{declared_encoding or encoding}"?>\n<!-- <Export> é -->\n'
    path.write_text(declaration + root_element, encoding, newline=newline)
    return path


def write_muse(path, leads, rate_hz=500, gain_uv=5, **options):
    def format_waveform(waveform_type, counts_by_lead):
        elements = []
        for name, counts in counts_by_lead.items():
            content = counts.astype("<i2").tobytes()
            fields = {
                "LeadTimeOffset": 0,
                "LeadSampleCountTotal": len(counts),
                "LeadAmplitudeUnitsPerBit": gain_uv,
                "LeadAmplitudeUnits": "MICROVOLTS",
                "LeadID": name.upper(),
                "LeadSampleSize": 2,
                "LeadOff": "FALSE",
                "LeadDataCRC32": zlib.crc32(content),
                "WaveFormData": "\n" + encodebytes(content).decode(),
            }
            elements.append("".join(f"<{tag}>{value}</{tag}>" for tag, value in fields.items()))
        lead_data = "".join(f"<LeadData>{element}</LeadData>\n" for element in elements)
        rate = f"<SampleBase>{rate_hz}</SampleBase><SampleExponent>0</SampleExponent>"
        return f"<Waveform><WaveformType>{waveform_type}</WaveformType>{rate}{lead_data}</Waveform>"

    root_element = (
        '<!DOCTYPE RestingECG SYSTEM "restecg.dtd">\n<RestingECG>'
        f"<PatientDemographics><PatientLastName>{PATIENT}</PatientLastName></PatientDemographics>"
        f"{format_waveform('Rhythm', leads)}{format_waveform('Median', make_median_beat(leads))}</RestingECG>"
    )
    return write_xml(path, root_element, **options)


def format_sequence_set(leads, rate_hz=500, gain_uv=5, time_code="TIME_ABSOLUTE", head='value="20200101115959"'):
    time = f'<code code="{time_code}"/><value><head {head}/><increment value="{1000 / rate_hz}" unit="ms"/></value>'
    sequences = [time] + [
        f'<code code="MDC_ECG_LEAD_{name.upper()}"/><value><origin value="0" unit="uV"/>'
        f'<scale value="{gain_uv}" unit="uV"/><digits>{" ".join(map(str, counts))}\n</digits></value>'
        for name, counts in leads.items()
    ]
    components = "".join(f"<component><sequence>{sequence}</sequence></component>" for sequence in sequences)
    return f"<component><sequenceSet>{components}</sequenceSet></component>"


def write_aecg(path, leads, rate_hz=500, gain_uv=5, extra_sequence_set="", **options):
    beat = f'<code code="REPRESENTATIVE_BEAT"/>{format_sequence_set(make_median_beat(leads))}'
    root_element = (
        f'<AnnotatedECG xmlns="urn:hl7-org:v3"><componentOf><name>{PATIENT}</name></componentOf><component><series>'
        f'<code code="RHYTHM"/>{format_sequence_set(leads, rate_hz, gain_uv)}{extra_sequence_set}'
        f"<derivation><derivedSeries>{beat}</derivedSeries></derivation></series></component>"
        f"<component><series>{beat}</series></component></AnnotatedECG>"
    )
    return write_xml(path, root_element, **options)


def compress_xli(counts):
    """Encode one lead as second differences, with one 10-bit LZW literal per byte."""
    residuals = 2 * counts[1:-1] - counts[:-2] - counts[2:]
    words = np.concatenate([counts[:2], residuals[1:] + 64, [0]]).astype(">i2").view(np.uint8)
    bits = "".join(f"{code:010b}" for code in [*words[::2], *words[1::2], 1023])
    content = np.packbits([int(bit) for bit in bits]).tobytes()
    return struct.pack("<ihh", len(content), 1, residuals[0]) + content


def write_sierra(path, leads, rate_hz=500, gain_uv=5, version="1.04", compression="XLI", **options):
    rows = np.array(list(leads.values()))
    if compression == "XLI":
        lead_i, lead_ii, lead_iii, lead_avr, lead_avl, lead_avf = rows[:6].copy()
        rows[2:4] = lead_ii - lead_i - lead_iii, -lead_avr - (lead_i + lead_ii) // 2
        rows[4:6] = (lead_i - lead_iii) // 2 - lead_avl, (lead_ii + lead_iii) // 2 - lead_avf
        content = b"".join(map(compress_xli, rows))
    else:
        content = rows.astype("<i2").tobytes()
    attributes = f'dataencoding="Base64" durationperchannel="{rows.shape[1] * 1000 // rate_hz}"'
    if version == "1.03":
        attributes += f' compressmethod="{compression}"'
        resolution = f"<signalresolution>{gain_uv}</signalresolution>"
    else:
        attributes += f' compression="{compression}" numberofleads="{len(rows)}" leadlabels="{" ".join(leads)}"'
        resolution = f"<resolution>{gain_uv}</resolution>"
    root_element = (
        '<restingecgdata xmlns="http://www3.medical.philips.com"><documentinfo><documenttype>PhilipsECG</documenttype>'
        f"<documentversion>{version}</documentversion></documentinfo><dataacquisition><signalcharacteristics>"
        f"<samplingrate>{rate_hz}</samplingrate>{resolution}<acquisitiontype>STD-12</acquisitiontype>"
        f"<numberchannelsallocated>{len(rows)}</numberchannelsallocated></signalcharacteristics></dataacquisition>"
        f"<patient><lastname>{PATIENT}</lastname></patient><waveforms><parsedwaveforms {attributes}>"
        f"{encodebytes(content).decode()}</parsedwaveforms></waveforms></restingecgdata>"
    )
    return write_xml(path, root_element, **options)


def make_dataset(**attributes):
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def make_multiplex_group(leads, rate_hz=500, gain_uv=5, dtype="<i2", code_prefix="5.6.3-9-", **attributes):
    definitions = [
        make_dataset(
            ChannelSourceSequence=[make_dataset(CodeValue=f"{code_prefix}{SCP_NUMBERS[name]}", CodeMeaning="Lead")],
            ChannelSensitivity=gain_uv,
            ChannelSensitivityUnitsSequence=[make_dataset(CodeValue="uV")],
        )
        for name in leads
    ]
    frames = np.stack(list(leads.values()), axis=1).astype(dtype)
    group = make_dataset(
        NumberOfWaveformChannels=len(leads),
        NumberOfWaveformSamples=len(frames),
        SamplingFrequency=rate_hz,
        ChannelDefinitionSequence=definitions,
        WaveformBitsAllocated=8 * frames.itemsize,
        WaveformSampleInterpretation={2: "SS", 4: "SL"}[frames.itemsize],
        **attributes,
    )
    group.add_new("WaveformData", "OW", frames.tobytes())
    return group


def write_dicom_groups(path, groups, transfer_syntax=ExplicitVRLittleEndian, sop_class=TwelveLeadECGWaveformStorage):
    dataset = make_dataset(SOPClassUID=sop_class, SOPInstanceUID="1.2.3", PatientName=PATIENT, WaveformSequence=groups)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = transfer_syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_dicom(path, leads, rate_hz=500, gain_uv=5, transfer_syntax=ExplicitVRLittleEndian, **options):
    groups = [
        make_multiplex_group(make_median_beat(leads), MultiplexGroupLabel="MEDIAN BEAT"),
        make_multiplex_group(leads, rate_hz, gain_uv, **options),
    ]
    return write_dicom_groups(path, groups, transfer_syntax)
