import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from medts.errors import DataError
from medts.signals.readers import open_stream, read, streaming
from tests.signals.writers import PATIENT, make_counts, make_edf_signal, replace_bytes, truncate_file, write_edf


@pytest.fixture(params=["a.edf", "a.bdf"])
def path(request, tmp_path):
    return tmp_path / request.param


def test_read_converts_each_channel_by_its_unit(path):
    units = ["uv", "UV", "µV", b"\xb5V", "mv", "V", "mmHg", "", "blips"]
    recording = read(
        str(write_edf(path, [make_edf_signal(f"c{index}", [-50] * 100, unit=unit) for index, unit in enumerate(units)]))
    )
    assert recording.signal.dtype == np.float32
    assert_allclose(recording.signal[:, 0], [-0.05] * 4 + [-50, -50_000, -50, -50, -50])
    assert recording.units == ("mV",) * 6 + ("mmHg", "", "")


def test_read_treats_empty_physical_range_as_uncalibrated(path):
    recording = read(write_edf(path, [make_edf_signal("I", make_counts(100), physical=(0, 0))]))
    assert recording.units == ("",)
    assert_array_equal(recording.signal[0], make_counts(100))


def test_read_selects_channels_before_resampling(path):
    def make_sine(rate_hz):
        return 900 * np.sin(2 * np.pi * 30 * np.arange(4 * rate_hz) / rate_hz)

    write_edf(
        path,
        [
            make_edf_signal(name, make_sine(rate_hz).round(), rate_hz)
            for name, rate_hz in [("EMG", 1000), ("MLII", 250), ("avr", 100)]
        ],
    )
    single_channel, two_channels = read(path, ["aVR"]), read(path, ["aVR", "II"])
    assert (single_channel.rate_hz, two_channels.rate_hz, two_channels.channels) == (100, 250, ("avr", "MLII"))
    assert_allclose(single_channel.signal[0], make_sine(100).round() / 1000, atol=1e-7)
    assert_allclose(two_channels.signal[0, 50:-50], make_sine(250)[50:-50] / 1000, atol=0.002)


def test_read_upsamples_trend_without_overshoot(path):
    write_edf(path, [make_edf_signal("II", make_counts(400)), make_edf_signal("SpO2", [100, 100, 90, 90], 1, unit="%")])
    oxygen = read(path).signal[1]
    assert (oxygen.min(), oxygen[150], oxygen.max()) == (90, 95, 100)


@pytest.mark.parametrize("resume_s", [60, 60.25])
def test_read_fills_gap_with_nan_and_preserves_onsets(path, resume_s):
    write_edf(
        path,
        [make_edf_signal("II", make_counts(400)), make_edf_signal("I", make_counts(80), 20)],
        onsets_s=[0, 1, resume_s, resume_s + 1],
    )
    recording, resume_index = read(path), round(resume_s * 100)
    assert recording.duration_s == resume_s + 2
    assert_allclose(recording.signal[0, resume_index:], make_counts(400)[200:] / 1000, atol=1e-7)
    for row in recording.signal:
        assert_array_equal(np.flatnonzero(np.isnan(row)), np.arange(200, resume_index))


def test_read_accepts_unknown_record_count_and_latin_1_annotations(path):
    traces = [make_edf_signal("II", make_counts(300))]
    expected_signal = read(write_edf(path, traces)).signal
    write_edf(path, traces, declared_record_count=-1, onsets_s=[0.5, 1.5, 2.5], note="Réveil".encode("latin-1"))
    assert_array_equal(read(path).signal, expected_signal)


def test_read_skips_dummy_channel_and_rejects_duplicate_label_only_if_requested(path):
    dummy = make_edf_signal("dummy", [0] * 100, digital_range=(0, 0))
    write_edf(
        path,
        [
            dummy,
            make_edf_signal("V1", make_counts(100)),
            make_edf_signal("V1", make_counts(100)),
            make_edf_signal("II", [7] * 100),
        ],
    )
    assert read(path).channels == ("V1", "V1", "II")
    assert_allclose(read(path, ["II"]).signal, 0.007)
    with pytest.raises(DataError, match="V1 is ambiguous"):
        read(path, ["V1"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"declared_record_count": 99_999_999}, "shorter than its header says"),
        ({"record_s": "1e-9"}, "samples per second, and the limit is 100,000"),
        ({"record_s": 99_999_999}, "days of signal"),
        ({"record_s": 0}, "last more than 0 s"),
        ({"record_s": PATIENT[:8]}, "duration of a data record is not a number"),
        ({"onsets_s": [0, 10**12]}, "days of signal"),
        ({"onsets_s": [0, 0.5]}, "record 2 starts before"),
        ({"onsets_s": [0, "x"]}, "record 2 has no onset"),
    ],
)
def test_open_stream_rejects_invalid_header_with_cause(path, options, cause):
    with pytest.raises(DataError, match=cause) as error_info:
        open_stream(write_edf(path, [make_edf_signal("II", make_counts(200))], **options))
    assert str(error_info.value).startswith(str(path))
    assert PATIENT[:8] not in str(error_info.value)


def test_stream_read_rejects_file_truncated_after_opening(path):
    stream = open_stream(write_edf(path, [make_edf_signal("II", make_counts(200))]))
    truncate_file(path, 1)
    with pytest.raises(DataError, match="truncated"):
        stream.read()


def test_open_stream_rejects_channel_count_above_limit(path):
    replace_bytes(write_edf(path, [make_edf_signal("II", make_counts(100))]), b"1   II", b"9999II")
    with pytest.raises(DataError, match="9,999 channels, and the limit is 2,048"):
        open_stream(path)


def test_stream_loads_chunk_of_24_hour_file_but_rejects_full_read(path):
    write_edf(
        path,
        [make_edf_signal(f"V{index}", make_counts(2000), 2000) for index in range(12)],
        declared_record_count=86_400,
    )
    header_bytes = 256 * 13
    with path.open("r+b") as file:
        file.truncate(header_bytes + 86_400 * (path.stat().st_size - header_bytes))  # sparse
    tracemalloc.start()
    stream = open_stream(path)
    last_chunk = stream.load(stream.samples - 2000, stream.samples)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (stream.duration_s, last_chunk.shape) == (86_400, (12, 2000))
    assert peak_bytes < 5e6
    with pytest.raises(DataError, match="read it in chunks"):
        stream.read()
    path.unlink()


@given(
    samples_per_record=st.lists(st.integers(1, 40), min_size=1, max_size=3),
    pauses_s=st.lists(st.sampled_from([0, 0, 0, 0.37, 2]), min_size=1, max_size=60),
    range_fractions=st.tuples(st.floats(0, 1), st.floats(0, 1)),
)
def test_stream_load_equals_slice_of_full_signal(tmp_path_factory, samples_per_record, pauses_s, range_fractions):
    traces = [
        make_edf_signal(f"V{index}", make_counts(count * len(pauses_s), index), count)
        for index, count in enumerate(samples_per_record)
    ]
    onsets_s = (np.cumsum(pauses_s) + np.arange(len(pauses_s))).round(2)
    path = write_edf(tmp_path_factory.getbasetemp() / "ranges.edf", traces, onsets_s=onsets_s)
    full_signal = read(path).signal
    start, stop = sorted(round(fraction * full_signal.shape[1]) for fraction in range_fractions)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "CHUNK_VALUES", 2000)
        assert_array_equal(open_stream(path).load(start, stop), full_signal[:, start:stop])


@pytest.mark.parametrize("version", [b"20160817", b"09.03.24", b"1       ", b"\0" * 8, b" " * 8])
def test_read_accepts_invalid_version_field_if_header_is_consistent(path, version):
    content = write_edf(path, [make_edf_signal("AF3", make_counts(200))]).read_bytes()
    path.write_bytes(version + content[8:])
    assert_allclose(read(path).signal[0], make_counts(200) / 1000, atol=1e-7)

    path.write_bytes(version + content[8:184] + b"999     " + content[192:])
    with pytest.raises(DataError, match="does not begin with an EDF or BDF header"):
        read(path)


def test_read_infers_channel_types_from_label_prefixes(path):
    labels = ["EEG Fpz-Cz", "EOG C3", "EMG submental", "ECG V1", "Resp nasal", "Event marker", "EEG A2-A1"]
    recording = read(write_edf(path, [make_edf_signal(label, make_counts(100)) for label in labels]))
    assert recording.channel_types == ("eeg", "eog", "emg", "ecg", "other", "stim", "reference")


def test_read_returns_signal_or_named_cause_for_corrupt_file(tmp_path):
    traces = [make_edf_signal("I", make_counts(20), 10), make_edf_signal("II", make_counts(10), 5)]
    path = write_edf(tmp_path / "corrupt.edf", traces, onsets_s=[0, 3])
    content, outcomes = path.read_bytes(), []
    expected_signal = np.concatenate([make_counts(20)[:10], np.full(20, np.nan), make_counts(20)[10:]]) / 1000

    @given(st.integers(168, 1100), st.binary(max_size=8) | st.text("0123456789.-e ", max_size=8).map(str.encode))
    @example(168, b"")
    def check_corruption(offset, replacement):
        path.write_bytes(content[:offset] + replacement + content[offset + len(replacement) :])
        if path.read_bytes() == content:
            assert_allclose(read(path).signal[0], expected_signal, atol=1e-7)
            return
        try:
            stream = open_stream(path)
            assert not np.isinf(stream.load(0, min(stream.samples, 100))).any()
            outcomes.append("accepted")
        except DataError as error:
            assert isinstance(error.__context__, DataError), "an exception without a named cause was wrapped"
            assert PATIENT not in str(error)
            outcomes.append("rejected")

    check_corruption()
    assert set(outcomes) == {"accepted", "rejected"}
