"""CSV and .npy."""

import re
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from medts.errors import DataError
from medts.signals.readers import open_stream, read, table
from tests.signals.corruption import CORRUPTIONS, corrupt_bytes
from tests.signals.writers import PATIENT, make_counts, truncate_file

HEADER = "time_s,II (mV),V1 [µV]\n"
ROWS = "0.000,0.5,-250\n0.004,-0.25,1500\n0.008,,125.5\n0.012,1,0\n"
MILLIVOLTS = [[0.5, -0.25, np.nan, 1], [-0.25, 1.5, 0.1255, 0]]


@pytest.fixture
def write_table(tmp_path):
    def write_text(text, encoding="utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return tmp_path / "a.csv"

    return write_text


def replace_time_column(heading, times):
    rows = [f"{time},{row.partition(',')[2]}" for time, row in zip(times, ROWS.splitlines(), strict=True)]
    return "\n".join([HEADER.strip().replace("time_s", heading), *rows])


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROWS,
        (HEADER + ROWS).replace("\n", "\r\n"),
        (HEADER + ROWS).replace("\n", ",\n"),
        (HEADER + ROWS).replace(",", ";").replace(".", ","),
        (HEADER + ROWS).replace(",", "\t"),
        HEADER + ROWS.replace(",,", ",#N/A,").replace("-0.25", '"−0,25"'),
        f"{PATIENT},,\nRate,250,\n\n{HEADER}\n{ROWS},,\n# end\n",
        "'Elapsed time','II','V1'\n'seconds','mV','uV'\n" + ROWS,
        "# time II_mV V1_uV\n" + ROWS.replace(",,", ",nan,").replace(",", "  "),
        "name," + HEADER + "".join(f'"{PATIENT}, A",{row}\n' for row in ROWS.splitlines()),
        "," + HEADER + "".join(f"{index},{row}\n" for index, row in enumerate(ROWS.splitlines())),
        replace_time_column("Time (ms)", [1000, 1004, 1008, 1012]),
        replace_time_column("clock", ["0:59.996", "1:00.000", "1:00.004", "1:00.008"]),
        replace_time_column("timestamp", [f"2020-01-01 12:00:00.{ms:03}" for ms in (0, 4, 8, 12)]),
        replace_time_column("time", ["23:59:59.992", "23:59:59.996", "00:00:00.000", "00:00:00.004"]),
        replace_time_column("Date/Time", [f"31.12.2020 12:00:00.{ms:03}" for ms in (0, 4, 8, 12)]),
        replace_time_column("Time and date", [f"'[12:00:00.{ms:03} 01/02/2000]'" for ms in (0, 4, 8, 12)]),
        replace_time_column("time", [f"0 days 00:00:00.{ms:03}" for ms in (0, 4, 8, 12)]),
        replace_time_column("Phone timestamp,sensor timestamp [ns]", [f"12:00:00,{ms}000000" for ms in (4, 8, 12, 16)]),
        '"t" "II_mV" "V1_uV"\n'
        + "".join(
            f'"{index}" {row}\n'
            for index, row in enumerate(ROWS.replace(",,", ",NA,").replace(",", " ").split("\n")[:4], 1)
        ),
        HEADER.replace(" (mV)", " in mV").replace("\n", ",fs,Record no\n")
        + "".join(f"{row},250,{index}\n" for index, row in enumerate(ROWS.splitlines())),
    ],
)
def test_read_returns_same_signal_for_every_table_dialect(write_table, text):
    recording = read(write_table(text))
    assert (recording.channels, recording.units, recording.rate_hz) == (("II", "V1"), ("mV", "mV"), 250)
    assert_allclose(recording.signal, MILLIVOLTS, rtol=1e-6)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_read_detects_table_encoding(write_table, encoding):
    assert_allclose(read(write_table(HEADER + ROWS, encoding)).signal, MILLIVOLTS, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "expected_channels", "expected_signal"),
    [
        ("1,2\n3,4\n", ("ch1", "ch2"), [[1, 3], [2, 4]]),
        ("0,1\n5,2\n3,4\n", ("0", "1"), [[5, 3], [2, 4]]),
        ("I,II\n1,2\n3,4\n", ("I", "II"), [[1, 3], [2, 4]]),
        ('"I","II"\n"",""\n"1","2"\n"3","4"\n', ("I", "II"), [[1, 3], [2, 4]]),
        ("I,II\n[-],[-]\n1,2\n3,4\n", ("I", "II"), [[1, 3], [2, 4]]),
        ("I,II\na.u.,ADU\n1,2\n3,4\n", ("I", "II"), [[1, 3], [2, 4]]),
        ('II\n1\n""\n3\n', ("II",), [[1, np.nan, 3]]),
        ("ECG\n1,5\n-3,25\n", ("ECG",), [[1.5, -3.25]]),
        ("Lead II\n1.5\n-3\n", ("Lead II",), [[1.5, -3]]),
        ("1,5;2\n3,5;4\n", ("ch1", "ch2"), [[1.5, 3.5], [2, 4]]),
        ("nan,2\n3,inf\n", ("ch1", "ch2"), [[np.nan, 3], [2, np.nan]]),
    ],
)
def test_read_requires_rate_hz_without_time_column(write_table, text, expected_channels, expected_signal):
    recording = read(write_table(text), rate_hz=360)
    assert (recording.channels, recording.rate_hz, set(recording.units)) == (expected_channels, 360, {""})
    assert_array_equal(recording.signal, expected_signal)
    with pytest.raises(DataError, match="rate_hz"):
        read(write_table(text))


@pytest.mark.parametrize(
    ("text", "rate_hz", "cause"),
    [
        (HEADER + ROWS, 500, "rate_hz is 500, but its time column gives 250 Hz"),
        (replace_time_column("time", [0, 4, 8, 12]), None, "no unit, and in seconds would mean 0.25 Hz"),
        (replace_time_column("time_ms", [0, 4, 4, 8]), None, "time does not advance at line 4"),
        (replace_time_column("time_ms", [0, 4, "", 8]), None, "line 4 has no time"),
        (replace_time_column("time_ms", [0, 4, 8, 1e15]), None, "days of signal"),
        (HEADER + ROWS.replace("0.5,", f"{PATIENT},"), 250, "line 2, column II: expected a number"),
        (HEADER + ROWS.replace("0.004", "#DIV/0!"), None, "line 3, column time_s: expected a number"),
        (replace_time_column("time", ["0 s", "1 s", "2 s", "3 s"]), None, "line 2, column time: expected a number"),
        (HEADER + ROWS + "0.016,1", None, "line 6 does not fit the table: expected 3 cells, found 2"),
        (HEADER + ROWS + "0.016,1,2,3", None, "line 6 does not fit"),
        (HEADER + ROWS.replace("1500", '"1,500"'), None, "comma may group thousands"),
        ("II\n392\n1.234\n-1.020\n", 250, "point may group thousands"),
        ("lead,value\nI,1\nII,2\nI,3\n", 250, "column lead has several values"),
        (f"subject,II\n{PATIENT},1\n{PATIENT},2\nB,3\n", 250, "column subject has several values"),
        (("0.5," * 99 + "1\n") * 12, 250, "100 columns; expected a row for each sample"),
        (HEADER + "0,1,2\n", None, "too few"),
        (HEADER, None, "contains no signal"),
        ("II\n1\n2\n", -1, "rate above 0 Hz"),
    ],
)
def test_read_rejects_invalid_or_ambiguous_table_with_cause(write_table, text, rate_hz, cause):
    with pytest.raises(DataError, match=cause) as error_info:
        read(write_table(text), rate_hz=rate_hz)
    assert PATIENT not in str(error_info.value)


@given(
    rate_hz=st.sampled_from([100, 128, 250, 256, 360, 500, 1000]),
    missing_rows=st.sets(st.integers(100, 398), max_size=8),
    separator_and_decimal=st.sampled_from([",.", ";,", ";.", "\t,", " ."]),
)
@pytest.mark.slow
def test_open_stream_infers_rate_from_rounded_times_and_fills_missing_rows(
    tmp_path_factory, rate_hz, missing_rows, separator_and_decimal
):
    expected = make_counts(400) / 8
    rows = [
        f"{index / rate_hz:.{4 if missing_rows else 3}f}|{expected[index]}"
        for index in range(400)
        if index not in missing_rows
    ]
    expected[list(missing_rows)] = np.nan
    path = tmp_path_factory.getbasetemp() / "lost.csv"
    path.write_text(
        "\n".join(["time|II", *rows]).replace(".", separator_and_decimal[1]).replace("|", separator_and_decimal[0])
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table.rows, "BATCH_CELL_COUNT", 200)
        stream = open_stream(path)
    assert stream.rate_hz == rate_hz
    assert_array_equal(stream.read().signal[0], expected)
    assert_array_equal(stream.load(150, 310)[0], expected[150:310])


@pytest.mark.parametrize(
    ("rate_hz", "format_timestamp"),
    [
        (900, lambda index: f"{index / 900:.3f}"),
        (1024, lambda index: f"{index / 1024:.3f}"),
        (256, lambda index: f"{index // 12 * 12 / 256 + index % 12 / 1e5:.6f}"),
        (250, lambda index: f"{index / 250 + index * 29 % 36 / 1e4:.6f}"),
    ],
    ids=["rounded", "repeated", "packets", "jitter"],
)
def test_read_requires_rate_hz_for_irregular_timestamps_and_inserts_no_gap(write_table, rate_hz, format_timestamp):
    path = write_table("time_s,II\n" + "".join(f"{format_timestamp(index)},{-index}\n" for index in range(2000)))
    assert_array_equal(read(path, rate_hz=rate_hz).signal[0], -np.arange(2000))
    with pytest.raises(DataError, match="time steps are uneven"):
        read(path)


def test_read_fills_frequent_missing_rows_at_specified_rate(write_table):
    path = write_table("time_s,II\n" + "".join(f"{index / 250},1\n" for index in range(1000) if index % 20 != 5))
    assert_array_equal(np.flatnonzero(np.isnan(read(path, rate_hz=250).signal[0])), range(5, 1000, 20))


def test_read_unwraps_clock_times_at_midnight_across_batches(write_table, monkeypatch):
    monkeypatch.setattr(table.rows, "BATCH_CELL_COUNT", 20)
    times = (datetime(2020, 1, 1, 23, 59, 59) + timedelta(seconds=index / 50) for index in range(100))
    recording = read(write_table("time,II\n" + "".join(f"{time:%H:%M:%S.%f},1\n" for time in times)))
    assert (recording.rate_hz, recording.signal.shape) == (50, (1, 100))


@pytest.mark.parametrize("text", ["I,II\n1,1\n\n2,2\n,\n,\n3,3\n,\n,\n", "I\n1\n\n2\n\n\n3\n\n\n"])
def test_read_treats_consecutive_empty_rows_as_gap_without_time_column(write_table, text):
    assert_array_equal(read(write_table(text), rate_hz=250).signal[0], [1, 2, np.nan, np.nan, 3])


@pytest.mark.parametrize("decimal_mark", ".,")
def test_read_uses_lead_name_of_apple_watch_export(write_table, decimal_mark):
    text = f"Name,{PATIENT}\nSoftware Version,1.90\n\n\nLead,Lead I\nUnit,µV\n\n" + f"-12{decimal_mark}5\n" * 9
    recording = read(write_table(text), rate_hz=512)
    assert (recording.channels, recording.units) == (("Lead I",), ("mV",))
    assert_allclose(recording.signal, np.full((1, 9), -0.0125))


def test_open_file_caches_large_table_until_modified(write_table, monkeypatch):
    monkeypatch.setattr(table, "MIN_CACHED_FILE_BYTES", 0)
    assert table.open_file(path := write_table("II\n1\n2\n"), 250) is table.open_file(path, 250)
    assert_array_equal(read(write_table("II\n1\n2\n3\n"), rate_hz=250).signal, [[1, 2, 3]])


def read_or_get_cause(path, rate_hz):
    """Return the recording, or the message of a `DataError` that the table reader raised deliberately."""
    try:
        stream = open_stream(path, rate_hz=rate_hz)
    except DataError as error:
        assert isinstance(error.__context__, DataError), "a library error was translated to a generic message"
        return str(error)
    return stream.read()


@pytest.mark.slow
def test_read_returns_intact_rows_or_a_cause_for_a_corrupt_table(tmp_path):
    path = tmp_path / "corrupt.csv"
    content = (HEADER + ROWS).encode()
    accepted_corrupt_files = []

    @settings(max_examples=200)
    @given(CORRUPTIONS, st.sampled_from([None, 250]))
    @example([], None)
    @example([(len(HEADER.encode()) + len("0.000,0."), b"7")], None)
    def check_table(corruption, rate_hz):
        path.write_bytes(corrupt_content := corrupt_bytes(content, corruption))
        recording = read_or_get_cause(path, rate_hz)
        if corrupt_content == content:
            assert (recording.channels, recording.rate_hz) == (("II", "V1"), 250)
            assert_allclose(recording.signal, MILLIVOLTS, rtol=1e-6)
        elif not isinstance(recording, str):
            accepted_corrupt_files.append(corrupt_content)
            if corrupt_content.startswith(HEADER.encode()) and corrupt_content.endswith(b"\n0.012,1,0\n"):
                assert_array_equal(recording.signal[:, -1], [1, 0])

    check_table()
    assert len(set(accepted_corrupt_files)) >= 5


@pytest.mark.slow
def test_read_returns_the_written_numbers_or_a_cause_for_any_text(tmp_path):
    path = tmp_path / "any.csv"
    tokens = st.sampled_from(["time", "II", "mV", "1", "2.5", "-", "0:01", ",", ";", " ", '"', "#", "\n", "\n"])
    accepted_texts = []

    @settings(max_examples=200)
    @given(st.lists(tokens).map("".join))
    @example("II\n1\n2.5\n")
    def check_text(text):
        path.write_text(text or "\n")
        recording = read_or_get_cause(path, 250)
        if match := re.fullmatch(r"(?:II\n)?((?:(?:1+|2\.5)(?:\n|$))+)", text):
            assert_array_equal(recording.signal, [np.array(match[1].split(), np.float32)])
        if not isinstance(recording, str):
            accepted_texts.append(text)
            assert recording.signal.size

    check_text()
    assert len(set(accepted_texts)) >= 5


@pytest.mark.parametrize("arrange", [np.asarray, np.transpose, np.asfortranarray])
def test_open_stream_uses_longer_array_axis_as_time(tmp_path, arrange):
    np.save(tmp_path / "a.npy", arrange(make_counts((2, 300))))
    stream = open_stream(tmp_path / "a.npy", ["ch2"], rate_hz=500)
    assert (stream.samples, stream.rate_hz, stream.units) == (300, 500, ("",))
    assert_array_equal(stream.load(10, 20), make_counts((2, 300))[1:, 10:20])


@pytest.mark.parametrize(
    ("array", "rate_hz", "cause"),
    [
        (np.zeros(300), None, "specify rate_hz"),
        (np.zeros((2, 3, 4)), 250, r"found \[2, 3, 4\]"),
        (np.array([{"name": PATIENT}]), 250, "real numbers, found object"),
        (np.zeros(0), 250, "contains no signal"),
    ],
)
def test_read_rejects_invalid_array_with_cause(tmp_path, array, rate_hz, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(DataError, match=cause):
        read(tmp_path / "a.npy", rate_hz=rate_hz)


def test_read_rejects_truncated_array(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(300))
    truncate_file(tmp_path / "a.npy", 8)
    with pytest.raises(DataError, match="truncated"):
        read(tmp_path / "a.npy", rate_hz=250)
