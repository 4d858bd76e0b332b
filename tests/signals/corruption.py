"""Corruption for property tests: overwrite a few bytes, mostly near the ends of a file, where its metadata is."""

from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from medts.errors import DataError
from medts.signals.readers import open_stream, read
from tests.signals.writers import PATIENT

_OFFSETS = st.integers(-1000, 1000) | st.integers(0, 1 << 20)
_BYTES = st.binary(min_size=1, max_size=4) | st.sampled_from([b"\x7f\xff\xff\x7f", b"\0\0\0\0", b"99999999", b"-"])
CORRUPTIONS = st.lists(st.tuples(_OFFSETS, _BYTES), min_size=1, max_size=3)


def corrupt_bytes(content, corruption):
    """Return `content` with each (offset, bytes) of `corruption` written over it. Offsets wrap around."""
    corrupt_content = bytearray(content)
    for signed_offset, replacement in corruption:
        offset = signed_offset % len(content)
        corrupt_content[offset : offset + len(replacement)] = replacement
    return bytes(corrupt_content)


def check_corruption_handling(path, expected_signal, rate_hz=None):
    """Assert that the intact file at `path` gives `expected_signal`, and a corrupt copy a signal or a `DataError`.

    Return the number of corrupt copies that were accepted.
    """
    content, accepted_count = path.read_bytes(), 0

    @given(CORRUPTIONS)
    @example([])
    @example([(content.find(PATIENT.encode()), b"-")])  # in a field that is not read, or else in the last byte
    def check_corruption(corruption):
        nonlocal accepted_count
        path.write_bytes(corrupt_bytes(content, corruption))
        if path.read_bytes() == content:
            assert_allclose(read(path, rate_hz=rate_hz).signal, expected_signal, rtol=1e-6, atol=1e-7)
            return
        try:
            stream = open_stream(path, rate_hz=rate_hz)
            sample_count = min(stream.samples, 100)
            assert stream.load(0, sample_count).shape == (len(stream.channels), sample_count)
            accepted_count += 1
        except DataError as error:
            assert str(error).startswith(str(path))
            assert PATIENT not in str(error)

    check_corruption()
    return accepted_count
