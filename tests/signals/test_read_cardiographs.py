"""DICOM waveforms, HL7 aECG, GE MUSE XML and Philips Sierra XML."""

import re
from zipfile import ZipFile

import numpy as np
import pydicom.examples
import pytest
import sierraecg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid

from medts import expansion
from medts.errors import DataError
from medts.signals.channels import ECG_LEADS
from medts.signals.readers import find_recordings, open_stream, read
from medts.signals.readers.cardiograph import xml_file
from tests.signals.cardiograph_writers import (
    format_sequence_set,
    make_multiplex_group,
    write_aecg,
    write_dicom,
    write_dicom_groups,
    write_muse,
    write_sierra,
)
from tests.signals.corruption import check_corruption_handling
from tests.signals.writers import PATIENT, make_counts, replace_bytes, truncate_file

COUNTS = make_counts((12, 20))
LEADS = dict(zip(ECG_LEADS, COUNTS, strict=True))
INDEPENDENT_LEADS = {name: LEADS[name] for name in ("I", "II", *ECG_LEADS[6:])}
FILE_NAMES = {write_aecg: "a.xml", write_muse: "a.xml", write_sierra: "a.xml", write_dicom: "a.dcm"}
XML_WRITERS = [write_aecg, write_muse, write_sierra]

XML_OPTIONS = {
    "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "iso-8859-1"]),
    "declared_encoding": st.sampled_from([None, "utf-16"]),
    "newline": st.sampled_from(["\n", "\r\n"]),
}
DICOM_OPTIONS = st.sampled_from(
    [
        {"transfer_syntax": uid.ExplicitVRLittleEndian, "dtype": "<i4"},
        {"transfer_syntax": uid.ImplicitVRLittleEndian, "code_prefix": "2:"},
        {"transfer_syntax": uid.DeflatedExplicitVRLittleEndian},
        {"transfer_syntax": uid.ExplicitVRBigEndian, "dtype": ">i2"},
    ]
)
SIERRA_OPTIONS = {"version": st.sampled_from(["1.03", "1.04"]), "compression": st.sampled_from(["XLI", "Uncompressed"])}
OPTIONS_BY_WRITER = {
    write_aecg: st.fixed_dictionaries(XML_OPTIONS),
    write_muse: st.fixed_dictionaries(XML_OPTIONS),
    write_sierra: st.fixed_dictionaries(XML_OPTIONS | SIERRA_OPTIONS),
    write_dicom: DICOM_OPTIONS,
}


def assert_limb_leads_consistent(recording):
    lead_i, lead_ii, *derived_leads = recording.signal[:6]
    expected_leads = [lead_ii - lead_i, -(lead_i + lead_ii) / 2, lead_i - lead_ii / 2, lead_ii - lead_i / 2]
    assert_allclose(derived_leads, expected_leads, atol=0.02)


@pytest.mark.parametrize("write", FILE_NAMES)
@settings(max_examples=25)
@given(
    data=st.data(),
    sample_count=st.integers(3, 40),
    rate_hz=st.sampled_from([250, 500, 1000]),
    gain_uv=st.sampled_from([1, 2.5, 4.88]),
)
def test_read_returns_rhythm_strip_in_millivolts(tmp_path_factory, write, data, sample_count, rate_hz, gain_uv):
    counts = make_counts((12, sample_count), seed=sample_count)
    path = tmp_path_factory.mktemp("cardiograph") / FILE_NAMES[write]
    write(path, dict(zip(ECG_LEADS, counts, strict=True)), rate_hz, gain_uv, **data.draw(OPTIONS_BY_WRITER[write]))
    stream = open_stream(path)
    assert (stream.channels, stream.units, stream.rate_hz) == (ECG_LEADS, ("mV",) * 12, rate_hz)
    assert set(stream.channel_types) == {"ecg"}
    assert_allclose(stream.read().signal, counts * gain_uv / 1000, rtol=1e-6)
    assert_allclose(stream.load(1, 3), counts[:, 1:3] * gain_uv / 1000, rtol=1e-6)
    assert PATIENT not in repr(stream.read())
    assert find_recordings([path.parent])[0] == [path]


@pytest.mark.parametrize("write", FILE_NAMES)
def test_open_stream_returns_signal_or_data_error_for_corrupt_file(tmp_path, write, caplog, capfd):
    assert check_corruption_handling(write(tmp_path / FILE_NAMES[write], LEADS), COUNTS / 200)
    assert PATIENT not in caplog.text
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("write", FILE_NAMES)
def test_read_rejects_truncated_file_that_discovery_still_lists(tmp_path, write):
    truncate_file(path := write(tmp_path / FILE_NAMES[write], LEADS), 100)
    assert find_recordings([tmp_path])[0] == [path]
    with pytest.raises(DataError, match="truncated"):
        read(path)


@pytest.mark.parametrize("write", FILE_NAMES)
@pytest.mark.parametrize(("pulse_count", "expected_sample_count"), [(200, 300), (0, 400)])
def test_read_removes_trailing_calibration_pulse(tmp_path, write, pulse_count, expected_sample_count):
    tail = np.repeat([0, pulse_count, 0], [25, 50, 25])
    leads = {name: np.concatenate([np.tile(counts, 15), tail]) for name, counts in LEADS.items()}
    assert open_stream(write(tmp_path / FILE_NAMES[write], leads, rate_hz=250)).samples == expected_sample_count


@pytest.mark.parametrize("write", XML_WRITERS)
@pytest.mark.parametrize("definition", ['"text"', 'SYSTEM "notes.txt"'], ids=["internal", "external"])
def test_read_rejects_xml_entities(tmp_path, write, definition):
    (tmp_path / "notes.txt").write_text("text")
    path = write(tmp_path / "a.xml", LEADS)
    text = re.sub(r"<!DOCTYPE.*\n", "", path.read_text("utf-8")).replace(PATIENT, "&name;")
    path.write_text(text.replace("-->\n", f"-->\n<!DOCTYPE root [<!ENTITY name {definition}>]>"), "utf-8")
    with pytest.raises(DataError, match="declares XML entities"):
        read(path)


def test_read_does_not_load_external_dtd(tmp_path):
    (tmp_path / "restecg.dtd").write_text("not a valid DTD")
    assert read(write_muse(tmp_path / "a.xml", LEADS)).channels == ECG_LEADS


def test_read_enforces_size_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(xml_file, "MAX_XML_BYTES", 1000)
    with pytest.raises(DataError, match="bytes of XML, and the limit is 1,000"):
        read(write_muse(tmp_path / "a.xml", LEADS))
    monkeypatch.setattr(expansion, "ALWAYS_ALLOWED_BYTES", 0)
    path = write_dicom(tmp_path / "a.dcm", {"I": np.zeros(1 << 19)}, transfer_syntax=uid.DeflatedExplicitVRLittleEndian)
    with pytest.raises(DataError, match="the limit for a file of its size"):
        read(path)


@pytest.mark.parametrize(
    ("write", "old", "new", "expected_message"),
    [
        (write_muse, ">Rhythm<", ">Median<", "no rhythm waveform"),
        (write_muse, "<LeadDataCRC32>", "<LeadDataCRC32>1", r"checksum of lead I \(LeadDataCRC32\)"),
        (write_muse, "Total>20", "Total>21", "20 samples do not match LeadSampleCountTotal"),
        (write_muse, "TimeOffset>0", "TimeOffset>2500", "not recorded simultaneously"),
        (write_muse, "<SampleBase>500", f"<SampleBase>{PATIENT}", "SampleBase is missing or invalid"),
        (write_aecg, '"RHYTHM"', '"REPRESENTATIVE_BEAT"', "no rhythm waveform"),
        (write_aecg, "<digits>", f"<digits>{PATIENT} ", "digits of lead I are missing or invalid"),
        (write_aecg, "<digits>", "<digits>1 ", "different numbers of digits"),
        (write_aecg, 'value="2.0" unit="ms"', 'value="0" unit="ms"', "increment is missing or invalid"),
        (write_sierra, ">1.04<", ">2.0<", "documentversion is not supported"),
        (write_sierra, '"XLI"', '"Huffman"', "encoding is not supported"),
        (write_sierra, 'channel="40"', 'channel="80"', "expected 12 leads of 40 samples"),
        (write_sierra, '"I II III', '"X Y Z', "lead set is not supported"),
    ],
)
def test_read_rejects_invalid_xml_field(tmp_path, write, old, new, expected_message):
    replace_bytes(path := write(tmp_path / "a.xml", LEADS), old.encode(), new.encode())
    with pytest.raises(DataError, match=expected_message) as exception_info:
        read(path)
    assert PATIENT not in str(exception_info.value)


def test_read_derives_limb_leads_of_muse(tmp_path):
    recording = read(write_muse(tmp_path / "a.xml", INDEPENDENT_LEADS, gain_uv="4,88"))
    assert recording.channels == ECG_LEADS
    assert_allclose(recording.signal[[0, 1, 11]], COUNTS[[0, 1, 11]] * 0.00488, rtol=1e-6)
    assert_limb_leads_consistent(recording)


def test_read_marks_disconnected_muse_lead_and_its_derived_leads_bad(tmp_path):
    replace_bytes(path := write_muse(tmp_path / "a.xml", INDEPENDENT_LEADS), b"<LeadOff>FALSE", b"<LeadOff>TRUE")
    assert [channel.name for channel in read(path).channel_info if channel.is_bad] == ["I", "III", "aVR", "aVL", "aVF"]


def test_read_aligns_consecutive_groups_in_time(tmp_path):
    first_leads, second_leads = {"I": COUNTS[0], "II": COUNTS[1]}, {"V1": COUNTS[2], "II": COUNTS[3]}
    second_set = format_sequence_set(second_leads, head='value="20200101120000.5"')
    second_group = make_multiplex_group(second_leads, MultiplexGroupTimeOffset=1500)
    expected_signal = np.full((3, 770), np.nan)
    expected_signal[:2, :20], expected_signal[[2, 1], 750:] = COUNTS[:2] / 200, COUNTS[2:4] / 200
    for path in (
        write_aecg(tmp_path / "a.xml", first_leads, extra_sequence_set=second_set),
        write_dicom_groups(tmp_path / "a.dcm", [make_multiplex_group(first_leads), second_group]),
    ):
        stream = open_stream(path)
        assert stream.channels == ("I", "II", "V1")
        assert_allclose(stream.read().signal, expected_signal, rtol=1e-6)
        assert_allclose(stream.load(10, 760), expected_signal[:, 10:760], rtol=1e-6)


def test_read_applies_aecg_origin_in_its_own_unit(tmp_path):
    replace_bytes(path := write_aecg(tmp_path / "a.xml", LEADS), b'value="0" unit="uV"', b'value="-2" unit="mV"')
    assert_allclose(read(path).signal[0], COUNTS[0] / 200 - 2, atol=1e-6)


def test_read_applies_dicom_channel_attributes(tmp_path):
    counts = COUNTS[:3].copy()
    counts[0, 5] = -32768
    group = make_multiplex_group(dict(zip(ECG_LEADS, counts, strict=False)))
    group.add_new("WaveformPaddingValue", "OW", b"\x00\x80")
    corrected, disconnected, uncalibrated = group.ChannelDefinitionSequence
    corrected.ChannelSensitivityCorrectionFactor, corrected.ChannelBaseline = 2, 100
    disconnected.ChannelStatus = ["QUESTIONABLE", "DISCONNECTED"]
    del uncalibrated.ChannelSensitivity
    recording = read(write_dicom_groups(tmp_path / "a.dcm", [group]))
    assert [(channel.unit, channel.is_bad) for channel in recording.channel_info] == [
        ("mV", False),
        ("mV", True),
        ("", False),
    ]
    assert_allclose(recording.signal[0], np.where(np.arange(20) == 5, np.nan, counts[0] / 100 + 0.1), atol=1e-6)
    assert_array_equal(recording.signal[2], counts[2])


def test_read_rejects_dicom_with_only_unlabelled_median_beat(tmp_path):
    path = write_dicom_groups(tmp_path / "a.dcm", [make_multiplex_group(LEADS, WaveformOriginality="DERIVED")])
    with pytest.raises(DataError, match="no rhythm waveform"):
        read(path)


def test_find_recordings_identifies_dicom_and_xml_by_content(tmp_path):
    expected_paths = [write_dicom(tmp_path / name, LEADS) for name in ("1.2.840.17", "IM0001", "a.ima")]
    dataset = pydicom.dcmread(expected_paths[0])
    del dataset.file_meta
    dataset.preamble = None
    dataset.save_as(tmp_path / "no_preamble.DCM")
    for name in ("IM0002", "image.dcm"):
        write_dicom_groups(tmp_path / name, [], sop_class=uid.CTImageStorage)
    for name in ("README", "notes.dcm", "study.xml"):
        (tmp_path / name).write_text("<!-- <RestingECG> -->\n<study><RestingECG/></study>")
    recordings, other_files = find_recordings([tmp_path])
    assert recordings == [*expected_paths, tmp_path / "no_preamble.DCM"]
    assert list(other_files.values()) == ["not a recording"] * 5
    for path in recordings:
        assert_allclose(read(path).signal, COUNTS / 200, rtol=1e-6)
    with pytest.raises(DataError, match="not a DICOM waveform"):
        read(tmp_path / "IM0002")
    with pytest.raises(DataError, match="not an HL7 aECG, GE MUSE or Philips Sierra file"):
        read(tmp_path / "study.xml")


def test_read_matches_pydicom_on_its_example():
    recording = read(pydicom.examples.get_path("waveform"))
    assert (recording.channels, recording.rate_hz, recording.duration_s) == (ECG_LEADS, 1000, 10)
    assert_allclose(recording.signal, pydicom.examples.waveform.waveform_array(0).T / 1000, rtol=1e-6)


def test_read_returns_consistent_leads_from_real_xml_files(real_data, tmp_path):
    with ZipFile(real_data / "cardiograph-formats.zip") as archive:
        archive.extractall(tmp_path)
    aecg, philips = (read(path, ECG_LEADS) for path in find_recordings([tmp_path])[0])
    assert (aecg.rate_hz, aecg.duration_s, philips.rate_hz, philips.duration_s) == (500, 10, 500, 10.6)
    assert_limb_leads_consistent(aecg)
    assert_limb_leads_consistent(philips)
    assert_allclose(aecg.signal[0, :5], np.array([-2, -2, -2, -2, -3]) * 0.0025, rtol=1e-6)
    library_leads = sierraecg.read_file(str(tmp_path / "philips_1_04.xml")).leads
    assert_allclose(philips.signal, [lead.samples[:5300] * 0.005 for lead in library_leads], rtol=1e-6)
