"""Sample counters, Unix times, stated rates and headings in tables of no particular device."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from medts.errors import DataError
from medts.signals.readers import find_recordings, open_stream, read, table
from tests.signals.device_writers import DIALECTS, EPOCH_S, ROW_COUNT, Dialect, Numeric, format_numbers, make_signal
from tests.signals.writers import PATIENT

SAMPLES = "0.5\n-0.25\n1.5\n"


@pytest.fixture
def save_text(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return save


def join_columns(*columns):
    return "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


@given(
    dialect=DIALECTS,
    heading=st.sampled_from([None, "Counter", "Zähler", "pkt", "V1 (mV)"]),
    counter_index=st.integers(0, 2),
    first_value=st.integers(0, 100_000),
    modulus=st.sampled_from([4, 16, 100, 256, 1 << 32]),
    minimum=st.sampled_from([0, 1, -128]),
    number_format=st.sampled_from([".0f", ".1f"]),
)
def test_read_drops_a_counter_at_any_index_under_any_heading(
    tmp_path_factory, dialect, heading, counter_index, first_value, modulus, minimum, number_format
):
    signal = make_signal(2)
    columns = [format_numbers(channel) for channel in signal]
    columns.insert(
        counter_index, format_numbers((first_value + np.arange(ROW_COUNT)) % modulus + minimum, number_format)
    )
    names = ["I", "II"]
    names.insert(counter_index, heading)
    rows = list(zip(*columns, strict=True))
    path = dialect.save_rows([names, *rows] if heading else rows, tmp_path_factory.getbasetemp() / "counter.csv")
    assert_allclose(read(path, rate_hz=250).signal, signal, rtol=1e-6)


@pytest.mark.parametrize(
    "counter",
    [
        np.arange(600),
        np.arange(600) % 256,
        np.arange(600) % 16,
        np.arange(600) * 2 % 256,
        (np.arange(600) / 360).round(4),
    ],
    ids=["unbounded", "modulus 256", "modulus 16", "step 2", "unnamed time"],
)
def test_read_keeps_the_values_that_a_counter_skips_as_gaps(save_text, counter):
    expected_signal = make_signal(1, 600)[0]
    lost_rows = [50, 255, 256, 257, 400]
    path = save_text(join_columns(np.delete(counter, lost_rows), np.delete(expected_signal, lost_rows)))
    expected_signal[lost_rows] = np.nan
    assert_allclose(read(path, rate_hz=360).signal, [expected_signal], rtol=1e-6)


def test_read_adds_no_gap_where_a_counter_restarts(save_text):
    signal = make_signal(1)
    path = save_text(join_columns([*range(150), *range(50), *range(100)], signal[0]))
    assert_allclose(read(path, rate_hz=250).signal, signal, rtol=1e-6)


@pytest.mark.parametrize(
    "values",
    [
        np.round(512 + 60 * np.sin(np.arange(1000) / 60)),
        np.round(np.cumsum(np.random.default_rng(0).normal(0, 1, 1000))),
        np.abs(np.arange(1000) % 200 - 100),
        np.concatenate([np.arange(300), make_signal(1, 700)[0]]),
    ],
    ids=["slope near 1", "random walk", "triangle wave", "initial ramp"],
)
def test_read_keeps_a_signal_that_resembles_a_counter(save_text, values):
    assert_allclose(read(save_text(join_columns(values)), rate_hz=250).signal, [values], rtol=1e-6)


def test_read_rejects_a_table_of_only_a_counter(save_text):
    with pytest.raises(DataError, match="each column of numbers is a sample counter"):
        read(save_text("ECG\n" + join_columns(np.arange(500) % 256)), rate_hz=250)


@given(
    dialect=DIALECTS,
    heading=st.sampled_from([None, "timestamp", "time", "Unix Timestamp", "epoch", "ts"]),
    unit=st.sampled_from([(1, ".6f"), (1e3, ".0f"), (1e3, ".3f"), (1e6, ".0f"), (1e9, ".0f")]),
    rate_hz=st.sampled_from([128, 250, 360, 500, 1000]),
    is_time_last=st.booleans(),
)
def test_read_infers_the_unit_of_a_unix_time(tmp_path_factory, dialect, heading, unit, rate_hz, is_time_last):
    units_per_s, number_format = unit
    signal = make_signal(1)
    times = format_numbers((EPOCH_S + np.arange(ROW_COUNT) / rate_hz) * units_per_s, number_format)
    rows = list(zip(times, format_numbers(signal[0]), strict=True))
    if heading:
        rows.insert(0, (heading, "ECG"))
    if is_time_last:
        rows = [row[::-1] for row in rows]
    recording = read(dialect.save_rows(rows, tmp_path_factory.getbasetemp() / "epoch.csv"))
    assert recording.rate_hz == rate_hz
    assert_allclose(recording.signal, signal, rtol=1e-6)


RATE_STATEMENTS = [
    *("# Sampling Rate: 500 Hz", "Sample rate,500", "Sample Rate;500;Hz", "fs=500", "% Fs = 500.0Hz", "srate\t500"),
    *("Sampling frequency (Hz): 500", "# Sampling Rate (Hz):= 500.00", "sampling_rate_hz: 500", "Rate: 500 Hz"),
    *('# {"SamplingFrequency": 500, "gain": 2}', "ECG sampled at 500 Hz", "Abtastrate: 500,0 Hz", "# 500 Hz"),
    *("Fréquence d'échantillonnage : 500\xa0Hz", "Sample rate: 0.5 kHz", "500 samples/s", "Samples per second: 500"),
    *("Sampling interval: 2 ms", "Sample period (s),0.002", "dt = 2e-3 s", "2 msec/sample", '"Sample rate","500,0"'),
    *("Sampling rate,500,500", "Frequency: 500 Hz", "# fs: 500 Hz, notch: 50 Hz", "Sampling rate is 500 SPS."),
]


@pytest.mark.parametrize("statement", RATE_STATEMENTS)
@pytest.mark.parametrize("table_text", [SAMPLES, f"II\n{SAMPLES}", "I,II\n1,0.5\n2,-0.25\n3,1.5\n"])
def test_read_uses_the_rate_in_the_preamble(save_text, statement, table_text):
    if "500,500" in statement and "," not in table_text:
        statement = statement.removesuffix(",500")
    recording = read(save_text(f"Name,{PATIENT}\n{statement}\n{table_text}"))
    assert recording.rate_hz == 500
    assert recording.channels[-1] == ("II" if "II" in table_text else "ch1")
    assert_array_equal(recording.signal[-1], [0.5, -0.25, 1.5])


@given(dialect=DIALECTS, rate_hz=st.sampled_from([128, 250.5, 1000]), channel_count=st.integers(1, 3))
def test_read_uses_the_stated_rate_in_any_dialect(tmp_path_factory, dialect, rate_hz, channel_count):
    signal = make_signal(channel_count)
    names = [f"V{index + 1} (mV)" for index in range(channel_count)]
    rows = [["Sampling rate", Numeric(f"{rate_hz} Hz")], names, *map(format_numbers, signal.T)]
    recording = read(dialect.save_rows(rows, tmp_path_factory.getbasetemp() / "rate.csv"))
    assert (recording.rate_hz, set(recording.units)) == (rate_hz, {"mV"})
    assert_allclose(recording.signal, signal, rtol=1e-6)


@pytest.mark.parametrize(
    ("number", "rate_hz"),
    [("1,000", 1000), ("1.024", 1024), ("1 000", 1000), ("1,000.0", 1000), ("511,992", 511.992), ("250.000", 250)],
)
def test_read_distinguishes_thousands_from_decimals_in_a_stated_rate(save_text, number, rate_hz):
    assert read(save_text(f"# Sample rate: {number} Hz\nII\n{SAMPLES}")).rate_hz == rate_hz


@pytest.mark.parametrize(
    "line",
    [
        "Heart rate: 72",
        "Rate,72",
        "Rate: 72 bpm",
        "Line frequency: 50 Hz",
        "Low-pass 40 Hz",
        "QT interval: 400 ms",
        "FS: 10 mV",
    ],
)
def test_read_takes_no_other_quantity_for_the_rate(save_text, line):
    with pytest.raises(DataError, match="states no sampling rate"):
        read(save_text(f"{line}\nII\n{SAMPLES}"))


@pytest.mark.parametrize(
    ("text", "cause", "rate_hz"),
    [
        (f"ECG sample rate: 500\nACC sample rate: 50\nII\n{SAMPLES}", "ambiguous: 50 or 500 Hz", 500),
        (f"Sample rate: 16,000 Hz\nII\n{SAMPLES}", "ambiguous: 16 or 16000 Hz", 16_000),
        ("# fs=500\ntime_ms,II\n0,1\n4,0\n8,2\n", "stated rate is 500, but its time column gives 250 Hz", 250),
    ],
)
def test_read_requires_rate_hz_if_the_file_gives_two_rates(save_text, text, cause, rate_hz):
    with pytest.raises(DataError, match=cause):
        read(save_text(text))
    assert read(save_text(text), rate_hz=rate_hz).rate_hz == rate_hz


def test_find_recordings_lists_a_table_with_a_stated_rate(save_text):
    path = save_text(f"# fs=500\nchest\n{SAMPLES * 40}")
    assert find_recordings([path.parent]) == ([path], {})
    assert find_recordings([save_text("Sampled at 500 Hz\n\nSubjects\n12\n").parent])[0] == []


def test_read_skips_a_row_of_dashes_for_units(save_text):
    assert_array_equal(read(save_text("time,II\n,-\n0,1\n0.004,3\n")).signal, [[1, 3]])


@pytest.mark.parametrize(
    ("text", "location"),
    [
        (f"II\nerror\n{SAMPLES}", "line 2, column II"),
        (f"II (mV)\n{PATIENT}\n{SAMPLES}", "line 2, column II"),
        (f"II\napprox. 0.5\n{SAMPLES}", "line 2, column II"),
        (f"II\n#DIV/0!\n{SAMPLES}", "line 2, column II"),
        (f"II\nmV\nerror\n{SAMPLES}", "line 3, column II"),
        (f"II\nerror\nerror\n{SAMPLES}", "line 2, column II"),
        (f"II\nerror: lead off\n{SAMPLES}", "line 2, column II"),
        (f"# fs=250\nII\n\nerror\n{SAMPLES}", "line 4, column II"),
        (f"{PATIENT}\nerror\n{SAMPLES}", "line 2, column 1"),
        (f"#VALUE!\n{SAMPLES}", "line 1, column ch1"),
        (f"~0.5\n{SAMPLES}", "line 1, column ch1"),
        ("I,II\nerror,5\n1,2\n3,4\n", "line 2, column I"),
        ("I,II\nerror,error\n1,2\n3,4\n", "line 2, column I"),
        ("index,II\n0,1\n1,5\nTotal,6\n", "line 4, column 1"),
        ("0.5,error\n1,2\n3,4\n", "line 1, column ch2"),
    ],
)
def test_read_rejects_text_in_a_data_row(save_text, text, location):
    with pytest.raises(DataError, match=f"{location}: expected a number") as error:
        read(save_text(text), rate_hz=250)
    assert PATIENT not in str(error.value)


@pytest.mark.parametrize(
    ("header", "channel"),
    [
        ("Resting ECG\nII", "II"),
        ("Exported signal\n\nchest", "chest"),
        ("# exported signal\nchest", "chest"),
        ("# II", "II"),
        ("II\n# filtered", "II"),
        ("II\n# fs: 250", "II"),
        ("II\nunit: raw\nII", "II"),
        (f"Patient: {PATIENT}", "ch1"),
        (f"Patient,{PATIENT}", "ch1"),
        (f"{PATIENT}\nSample rate: 250 Hz", "ch1"),
    ],
)
def test_read_distinguishes_the_heading_of_one_column_from_its_preamble(save_text, header, channel):
    recording = read(save_text(f"{header}\n{SAMPLES}"), rate_hz=250)
    assert recording.channels == (channel,)
    assert_array_equal(recording.signal, [[0.5, -0.25, 1.5]])


def test_read_keeps_a_missing_first_sample_without_a_header(save_text):
    assert_array_equal(read(save_text(f"NaN\n{SAMPLES}"), rate_hz=250).signal, [[np.nan, 0.5, -0.25, 1.5]])


@pytest.mark.parametrize("preamble", ["", "# fs: 250\n", "Sample rate,250 Hz\n"])
def test_read_distinguishes_decimal_commas_from_two_integer_columns(save_text, preamble):
    signal = make_signal(1)
    decimal_text = join_columns(signal[0]).replace(".", ",")
    assert_allclose(read(save_text(preamble + decimal_text), rate_hz=250).signal, signal, rtol=1e-6)
    counts = (signal[0] * 50 + 512).astype(int)
    assert_array_equal(read(save_text(preamble + join_columns(range(5, 305), counts)), rate_hz=250).signal, [counts])


def test_read_accepts_spaces_between_numbers_with_decimal_commas(tmp_path):
    signal = make_signal(2)
    path = Dialect(" ", ",").save_rows([["I", "II"], *map(format_numbers, signal.T)], tmp_path / "table.txt")
    assert_allclose(read(path, rate_hz=250).signal, signal, rtol=1e-6)


@pytest.mark.slow
def test_open_stream_uses_constant_memory_for_a_wrapping_counter(save_text, monkeypatch):
    monkeypatch.setattr(table.rows, "BATCH_CELL_COUNT", 8192)
    monkeypatch.setattr(table, "CHUNK_VALUES", 1024)
    peak_bytes = []
    for repeat_count in (1000, 8000):
        path = save_text(join_columns(range(16), make_signal(1, 16)[0]) * repeat_count)
        tracemalloc.start()
        stream = open_stream(path, rate_hz=250)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert stream.samples == 16 * repeat_count
    assert peak_bytes[1] < peak_bytes[0] + 200_000
