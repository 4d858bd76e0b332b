import re
import subprocess
import sys
import warnings
from contextlib import suppress

import numpy as np
import pytest
import wfdb
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from medts.errors import DataError
from medts.signals.readers import companions, open_stream, read, wfdb_record
from medts.signals.readers.wfdb_header import parse_any, parse_plain
from tests.signals.writers import PATIENT, make_counts, replace_bytes, truncate_file, write_wfdb

LEADS = {"MLII": make_counts(500, 1), "avr": make_counts(500, 2)}
MILLIVOLTS = np.float32(np.stack(list(LEADS.values())) / 200)


@pytest.fixture
def header_path(tmp_path):
    return write_wfdb(tmp_path / "a", LEADS)


@pytest.mark.parametrize("name", ["a", "a.hea", "a.dat"])
def test_read_accepts_any_file_of_record(header_path, name):
    recording = read(header_path.with_name(name), ["aVR", "II"])
    assert (recording.channels, recording.units, recording.rate_hz) == (("avr", "MLII"), ("mV", "mV"), 250)
    assert_array_equal(recording.signal, MILLIVOLTS[::-1])
    assert PATIENT not in repr(recording)


@pytest.mark.parametrize("directory_name", ["my data é", "a[1]", "a*", "a?"])
def test_read_does_not_expand_glob_characters_in_directory(tmp_path, directory_name):
    for name in (directory_name, "a1"):
        (tmp_path / name).mkdir()
    write_wfdb(tmp_path / "a1" / "a", {"I": make_counts(10)})
    assert_array_equal(read(write_wfdb(tmp_path / directory_name / "a", LEADS)).signal, MILLIVOLTS)


def test_read_accepts_path_that_wfdb_would_parse_as_url(tmp_path):
    (tmp_path / "a::b").mkdir()
    assert_array_equal(read(write_wfdb(tmp_path / "a::b" / "a", LEADS, rate="250/360")).signal, MILLIVOLTS)


@pytest.mark.parametrize("options", [{"rate": "250/360"}, {"newline": "\r\n"}, {"gain": "0.2/uV"}, {"gain": "200"}])
def test_read_accepts_equivalent_header_syntax(tmp_path, options):
    recording = read(write_wfdb(tmp_path / "a", LEADS, **options))
    assert (recording.rate_hz, recording.units) == (250, ("mV", "mV"))
    assert_allclose(recording.signal, MILLIVOLTS)


def test_read_treats_zero_gain_as_uncalibrated(tmp_path):
    recording = read(write_wfdb(tmp_path / "a", LEADS, gain="0"))
    assert recording.units == ("", "")
    assert_array_equal(recording.signal, MILLIVOLTS)


def test_read_infers_length_and_names_for_minimal_header(header_path):
    header_path.write_text("a 2 250\na.dat 16 200\na.dat 16 200\n")
    assert read(header_path).channels == ("ch1", "ch2")
    assert_array_equal(read(header_path).signal, MILLIVOLTS)


def test_read_skips_zero_checksums(header_path):
    header_path.write_text("a 2 250 500\n" + "a.dat 16 200 16 0 0 0 0\n" * 2)
    assert_array_equal(read(header_path).signal, MILLIVOLTS)


def test_read_decodes_mat_and_flac_signal_files(header_path):
    digital = np.stack(list(LEADS.values())).astype(np.int16)
    savemat(header_path.with_suffix(".mat"), {"val": digital}, format="4")
    header_path.write_text(header_path.read_text().replace(".dat 16x1", ".mat 16+24"))
    scale = {"fmt": ["516"] * 2, "adc_gain": [200] * 2, "baseline": [0] * 2}
    wfdb.wrsamp("flac", 250, ["mV"] * 2, list(LEADS), d_signal=digital.T, write_dir=str(header_path.parent), **scale)
    assert_array_equal(read(header_path.with_suffix(".mat")).signal, MILLIVOLTS)
    assert_array_equal(read(header_path.with_name("flac")).signal, MILLIVOLTS)


def test_read_upsamples_invalid_samples_without_spreading_nan(tmp_path):
    low_rate_counts = make_counts(200)
    low_rate_counts[[50, *range(100, 150)]] = -32768
    recording = read(
        write_wfdb(tmp_path / "a", {"I": make_counts(400), "II": low_rate_counts}, samples_per_frame=[2, 1])
    )
    assert recording.rate_hz == 500
    assert_array_equal(recording.signal[0], np.float32(make_counts(400) / 200))
    assert_array_equal(np.flatnonzero(np.isnan(recording.signal[1])), [100, 101, *range(200, 300)])


def test_open_stream_aligns_segments_by_channel_name_with_gaps(tmp_path):
    write_wfdb(tmp_path / "one", LEADS)
    write_wfdb(tmp_path / "two", {"avr": LEADS["avr"]}, gain="0.2/uV")
    (tmp_path / "layout.hea").write_text("layout 2 250 0\n~ 0 0 16 0 0 0 0 avr\n~ 0 0 16 0 0 0 0 MLII\n")
    (tmp_path / "a.hea").write_text("a/5 2 250 1150\nlayout 0\none 500\n~ 100\ntwo 500\n~ 50\n")
    expected = np.full((2, 1150), np.nan)
    expected[:, :500], expected[0, 600:1100] = MILLIVOLTS[::-1], MILLIVOLTS[1]
    stream = open_stream(tmp_path / "a")
    assert (stream.channels, stream.units) == (("avr", "MLII"), ("mV", "mV"))
    assert_allclose(stream.read().signal, expected)
    assert_allclose(stream.load(450, 700), expected[:, 450:700])
    assert set(companions(tmp_path / "a")) == set(tmp_path.iterdir())


def test_stream_load_verifies_checksum_in_chunks(header_path, monkeypatch):
    monkeypatch.setattr(wfdb_record, "CHUNK_VALUES", 128)
    assert_array_equal(open_stream(header_path).load(100, 300), MILLIVOLTS[:, 100:300])
    data = header_path.with_suffix(".dat")
    data.write_bytes(data.read_bytes()[:-2] + b"\1\1")
    with pytest.raises(DataError, match="checksum of avr"):
        open_stream(header_path).load(0, 10)


@pytest.mark.parametrize(
    ("corrupt_record", "cause"),
    [
        (lambda path: truncate_file(path.with_suffix(".dat"), 1000), "a.dat is truncated.*2,000 bytes, found 1,000"),
        (lambda path: path.with_suffix(".dat").unlink(), "companion file a.dat is missing"),
        (lambda path: replace_bytes(path, b"250 500", b"250 99999999999999"), "shorter than its header says"),
        (lambda path: replace_bytes(path, b"a 2 250", b"a 2 1000000000"), "samples per second"),
        (lambda path: replace_bytes(path, b"a 2 250", b"a 999999999 250"), "signals"),
        (lambda path: path.write_text(f"{PATIENT}, born 1951\n"), "invalid syntax in record line"),
        (lambda path: path.write_text("a 0 250 500\n"), "contains no signal"),
        (lambda path: path.write_text("a/1 2 250 500\na 500\n"), "has nested segments"),
        (lambda path: path.write_text("a/1 2 250 500\nb 500\n"), "companion file b.hea is missing"),
        (lambda path: path.write_text(""), "empty"),
    ],
)
def test_read_rejects_corrupt_record_with_cause(header_path, corrupt_record, cause):
    corrupt_record(header_path)
    with pytest.raises(DataError, match=cause) as error_info:
        read(header_path)
    assert str(error_info.value).startswith(str(header_path))
    assert PATIENT not in str(error_info.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a 5000 250 500\n" + "a.dat 16 200\n" * 5000, "5,000 channels"),
        ("a 1 250 500\n" + "a.dat 16\n" * 400_000, "400,000 signals or segments"),
        ("a/30000 2 250 30000\n" + "b 1\n" * 30_000, "30,000 signals or segments"),
        ("a/1 2 250 99999999999\n~ 99999999999\n", "contains no signal"),
        ("a 1 250 500\na.dat 16:99999999999\n", "frames of skew"),
        ("a 1 250 500\na.dat 16x99999999999\n", "shorter than its header says"),
        ("a 1 250 500\na.dat 16+99999999999\n", "shorter than its header says"),
        ("a 1 250 900000000\na.dat 516\n", "unpacks to at least"),
        ("a 1 250 99999999999\n~ 0\n", "days of signal"),
        ("a 1 250 500\n" + "#" * 5_000_000, "bytes of header"),
    ],
    ids=lambda value: value[:30],
)
def test_open_stream_rejects_sizes_above_limits(header_path, text, cause):
    header_path.write_text(text)
    with pytest.raises(DataError, match=cause):
        open_stream(header_path)


@st.composite
def plain_headers(draw):
    """Generate the text of a format 16 header with two signals of 100 frames."""

    def draw_choice(*spellings):
        return draw(st.sampled_from(spellings))

    signal_format = draw_choice("16", "16x1", "16+24", "16x1+2")
    lines = [
        f"a 2 {draw_choice('500', '257.5', '360.0')} {draw_choice('100', '100 10:00:00', '100 05-Feb-2020 11:39:16')}"
    ]
    for _ in range(2):
        gain = (
            draw_choice("200", "1000.0", "0", "-13.7", "1716.")
            + draw_choice("", "(0)", "(-1024)")
            + draw_choice("", "/mV", "/uV", "/%")
        )
        lines.append(
            f"a.dat {signal_format} {gain} {draw_choice(0, 16)} {draw_choice(0, 7)} 0 0 0 "
            f"{draw_choice('I', 'lead 2 ', '# 7')}"
        )
        lines += draw_choice([], [""], ["# é"])
    return "\n".join(lines).replace("\n", draw_choice("\n", "\n", "\r\n")) + draw_choice("", "\n")


@pytest.fixture(scope="module")
def shared_header_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("headers") / "a.hea"
    np.int16([-32768, 32767, *make_counts(210)]).tofile(path.with_suffix(".dat"))
    return path


@given(plain_headers())
def test_read_matches_wfdb_for_format_16(shared_header_path, text):
    shared_header_path.write_bytes(text.encode())
    assert parse_plain(text)
    with warnings.catch_warnings(action="ignore"):
        expected = wfdb.rdrecord(str(shared_header_path.with_suffix("")))
    gains = re.findall(r"a\.dat \S+ (\S+)", text)
    in_millivolts = [1e-3 if gain.endswith("uV") and gain[0] != "0" else 1 for gain in gains]
    assert_allclose(read(shared_header_path).signal, (expected.p_signal * in_millivolts).T, rtol=1e-7)


HEADER_EDITS = st.lists(
    st.tuples(st.integers(0, 120), st.integers(0, 2), st.text("019 .-+x:/(~#e\t\r\n", max_size=2)), max_size=2
)


@pytest.mark.slow
def test_parse_plain_agrees_with_wfdb_on_edited_headers(shared_header_path):
    accepted_edited_headers = []

    @settings(max_examples=300)
    @given(plain_headers(), HEADER_EDITS)
    @example("a 2 500 100\n" + "a.dat 16 200 16 0 0 0 0 I\n" * 2, [])
    @example("a 2 500 100\n" + "a.dat 16 200 16 0 0 0 0 I\n" * 2, [(4, 1, "9")])
    def check_header(original_text, edits):
        text = original_text
        for index, removed_count, inserted_text in edits:
            text = text[:index] + inserted_text + text[index + removed_count :]
        shared_header_path.write_bytes(text.encode())
        if text == original_text:
            assert parse_plain(text)
            assert read(shared_header_path).signal.shape == (2, 100)
        if plain_header := parse_plain(text):
            with warnings.catch_warnings(action="ignore"):
                assert plain_header == parse_any(shared_header_path)
        with suppress(DataError):
            assert read(shared_header_path).signal.dtype == np.float32
            if plain_header and text != original_text:
                accepted_edited_headers.append(text)

    check_header()
    assert accepted_edited_headers


@pytest.mark.parametrize(
    "record_line",
    [
        "a 2 250 500 05:05:15 1/05/2000 ",  # Challenge 2017
        "A00/a 2 250 500 2013-03-27 05:05:15",
        "a 2 250 500 12-May-2020 12:33:59",  # Challenge 2020
        "a.mat 2 250 500 04-Jun-2020 15:11:55",
        "a.mat 2 250 500 04-Jun-2020 3:11:55 PM",
        "a.mat\t2  250/360 500",
        "a 2 250 500",  # Challenge 2021
    ],
)
@pytest.mark.parametrize("calibration", ["16+24 200/mV", "16x1+24 200.0(0)/mv"])
def test_read_accepts_challenge_headers_with_checksum_zero(tmp_path, record_line, calibration):
    savemat(tmp_path / "a.mat", {"val": np.int16(list(LEADS.values()))}, format="4")
    signal_lines = [f"a.mat {calibration} 16 0 {values[0]} 0 0 {name} " for name, values in LEADS.items()]
    (tmp_path / "a.hea").write_text("\n".join([record_line, *signal_lines, "#Dx: 426783006"]))
    recording = read(tmp_path / "a.mat")
    assert (recording.channels, recording.rate_hz) == (tuple(LEADS), 250)
    assert_array_equal(recording.signal, MILLIVOLTS)


@pytest.mark.parametrize("directory", ["median_beats/12sl/00000/", "../", "C:\\data\\", "/data/"])
@pytest.mark.parametrize("signal_format", ["16", "32", "212", "516"])
def test_read_ignores_directories_in_header_names(tmp_path, directory, signal_format):
    calibration = {"fmt": [signal_format] * 2, "adc_gain": [200] * 2, "baseline": [0] * 2}
    counts = np.stack(list(LEADS.values()), axis=1)
    wfdb.wrsamp("100", 250, ["mV"] * 2, list(LEADS), d_signal=counts, write_dir=str(tmp_path), **calibration)
    header_path = tmp_path / "100.hea"
    header_path.write_text("".join(directory + line for line in header_path.read_text().splitlines(keepends=True)))
    assert_array_equal(read(header_path).signal, MILLIVOLTS)
    assert companions(header_path) == [header_path, tmp_path / "100.dat"]


def test_read_ignores_directories_in_segment_names(header_path):
    header_path.with_name("b.hea").write_text("records/b/2 2 250 1000\nrecords/a 500\nrecords/a 500\n")
    assert_array_equal(read(header_path.with_name("b.hea")).signal, np.tile(MILLIVOLTS, 2))


def test_read_verifies_nonzero_checksum_beside_zero_checksum(header_path):
    header_path.write_text("a 2 250 500\na.dat 16 200 16 0 5 0 0 I\na.dat 16 200 16 0 5 1 0 II\n")
    with pytest.raises(DataError, match=r"the checksum of II in a\.hea does not match"):
        read(header_path)


def test_read_rejects_version_5_signal_file_under_version_4_offset(tmp_path):
    savemat(tmp_path / "a.mat", {"val": np.int16([LEADS["avr"]])})
    (tmp_path / "a.hea").write_text("a 1 250 500\na.mat 16+24 200/mV 16 0 5 0 0 ECG\n")
    with pytest.raises(DataError, match="that file has version 5"):
        read(tmp_path / "a.hea")


@pytest.mark.slow
def test_read_format_16_does_not_import_wfdb(header_path):
    code = "import sys, medts; medts.read(sys.argv[1]); sys.exit('wfdb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, header_path]).returncode == 0
