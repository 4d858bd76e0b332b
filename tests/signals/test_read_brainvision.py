"""The sample encodings and header options of BrainVision."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from medts.errors import DataError
from medts.signals.readers import open_stream, read
from tests.signals.writers import make_counts, replace_bytes, truncate_file

DTYPES = {"INT_16": "i2", "UINT_16": "u2", "INT_32": "i4", "IEEE_FLOAT_32": "f4"}
COUNTS = np.abs(make_counts((2, 50)))
COMMENT = "[Comment]\nChannels\n--------\n#  Name  Phys. Chn.\n1  C1  1\nDataType=free text\nSkipLines=9\n[draft]\n100%"


def write_header(directory, channel_count, common_settings, format_section, encoding="utf-8", newline="\n"):
    lines = [
        "Brain Vision Data Exchange Header File Version 1.0",
        "[Common Infos]",
        "DataFile=a.eeg",
        f"NumberOfChannels={channel_count}",
        "SamplingInterval=4000",
        *common_settings,
        *format_section,
        "[Channel Infos]",
        *(f"Ch{number}=C{number},,0.5,µV" for number in range(1, channel_count + 1)),
        COMMENT,
    ]
    (directory / "a.vhdr").write_text("\n".join(lines), encoding, newline=newline)
    return directory / "a.vhdr"


def write_binary(
    directory, counts=COUNTS, binary_format="INT_16", byte_order="<", orientation="MULTIPLEXED", **options
):
    rows = counts if orientation == "VECTORIZED" else counts.T
    (directory / "a.eeg").write_bytes(rows.astype(byte_order + DTYPES[binary_format]).tobytes())
    section = ["[Binary Infos]", f"BinaryFormat={binary_format}"]
    if byte_order == ">":
        section.append("UseBigEndianOrder=YES")
    return write_header(directory, len(counts), [f"DataOrientation={orientation}"], section, **options)


def write_ascii(directory, counts=COUNTS, orientation="VECTORIZED", decimal_symbol=".", skip_count=0, separator=" "):
    rows = counts if orientation == "VECTORIZED" else counts.T
    lines = [separator.join(["label"] * skip_count + [f"{value}{decimal_symbol}0" for value in row]) for row in rows]
    (directory / "a.eeg").write_text("\r\n".join(["title"] * skip_count + lines + [""]))
    settings = ["DataFormat=ASCII", f"DataOrientation={orientation}", f"DataPoints={counts.shape[1]}"]
    section = [
        "[ASCII Infos]",
        f"DecimalSymbol={decimal_symbol}",
        f"SkipLines={skip_count}",
        f"SkipColumns={skip_count}",
    ]
    return write_header(directory, len(counts), settings, section)


SHAPES = st.tuples(st.integers(1, 4), st.integers(1, 40))
ORIENTATIONS = st.sampled_from(["MULTIPLEXED", "VECTORIZED"])


@given(
    shape=SHAPES,
    options=st.fixed_dictionaries(
        {
            "binary_format": st.sampled_from(list(DTYPES)),
            "byte_order": st.sampled_from("<>"),
            "orientation": ORIENTATIONS,
            "encoding": st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
            "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        }
    ),
)
def test_read_decodes_every_binary_encoding(tmp_path_factory, shape, options):
    counts = np.abs(make_counts(shape)) * 60 if options["binary_format"] == "UINT_16" else make_counts(shape)
    stream = open_stream(write_binary(tmp_path_factory.mktemp("binary"), counts, **options))
    assert (stream.rate_hz, set(stream.units)) == (250, {"mV"})
    assert_allclose(stream.read().signal, counts / 2000, rtol=1e-6)
    assert_allclose(stream.load(shape[1] // 2, shape[1]), counts[:, shape[1] // 2 :] / 2000, rtol=1e-6)


@given(SHAPES, ORIENTATIONS, st.sampled_from([(".", " "), (".", ","), (",", "\t"), (",", "   ")]), st.integers(0, 2))
def test_read_decodes_every_ascii_layout(tmp_path_factory, shape, orientation, symbols, skip_count):
    path = write_ascii(
        tmp_path_factory.mktemp("ascii"), make_counts(shape), orientation, symbols[0], skip_count, symbols[1]
    )
    assert_allclose(read(path).signal, make_counts(shape) / 2000, rtol=1e-6)


def test_read_skips_data_offset_and_trailer(tmp_path):
    path = write_binary(tmp_path)
    (tmp_path / "a.eeg").write_bytes(b"header" + (tmp_path / "a.eeg").read_bytes() + b"end")
    replace_bytes(path, b"[Binary Infos]", b"[Binary Infos]\nDataOffset=6\nTrailerSize=3")
    assert_allclose(read(path).signal, COUNTS / 2000, rtol=1e-6)


@pytest.mark.parametrize(
    ("setting", "expected_message"),
    [
        ("DataType=FREQUENCYDOMAIN", "found DataType=FREQUENCYDOMAIN"),
        ("datatype = TimeDomain_Complex", "found DataType=TIMEDOMAIN_COMPLEX"),
        ("SegmentationType=MARKERBASED\nSegmentDataPoints=10", "contains epochs"),
        ("UseBigEndianOrder=1", "expected UseBigEndianOrder=NO or YES"),
        ("SegmentHeaderSize=8", "found SegmentHeaderSize=8"),
        ("SamplingInterval=0", "non-zero number as SamplingInterval"),
    ],
)
def test_read_rejects_unsupported_setting(tmp_path, setting, expected_message):
    replace_bytes(path := write_binary(tmp_path), b"[Common Infos]", f"[Common Infos]\n{setting}".encode())
    with pytest.raises(DataError, match=expected_message):
        read(path)


@pytest.mark.parametrize("orientation", ["MULTIPLEXED", "VECTORIZED"])
def test_read_rejects_truncated_ascii_data(tmp_path, orientation):
    path = write_ascii(tmp_path, orientation=orientation)
    truncate_file(tmp_path / "a.eeg", 40)
    with pytest.raises(DataError, match=r"a\.eeg( is truncated|: expected 2 channels of 50 samples)"):
        read(path)
