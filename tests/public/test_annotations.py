from collections import Counter

import numpy as np
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st

from medts.datasets.public.qtdb import Qtdb
from medts.errors import DataError
from medts.schemas import ANNOTATED, UNKNOWN_TARGET
from medts.signals.annotations import read_waves
from medts.signals.waves import Wave, rasterise_waves


def write_marks(directory, beats, **fields):
    """Write `beats`, a mapping of start times in seconds to symbols 0.04 s apart, at 100 Hz. A space writes no mark."""
    marks = [
        (round(100 * start_s) + 4 * index, symbol)
        for start_s, beat_symbols in beats.items()
        for index, symbol in enumerate(beat_symbols)
        if symbol != " "
    ]
    samples, symbols = zip(*marks, strict=True)
    wfdb.wrann("record", "ann", np.array(samples), list(symbols), write_dir=str(directory), **fields)
    return directory / "record.ann"


@pytest.mark.parametrize(
    ("beats", "expected_intervals"),
    [
        (dict.fromkeys([1, 2, 3], "(p)(N)(t)"), [(1, 3.32)]),
        (dict.fromkeys([1, 2, 4, 5], "(p)(N)(t)"), [(1, 2.32), (4, 5.32)]),
        (dict.fromkeys([1, 11, 21], "(N)(t)"), [(1, 1.2), (11, 11.2), (21, 21.2)]),
        (dict.fromkeys([1, 2], "(N) t)"), [(1, 1.08), (1.16, 2.08), (2.16, 2.2)]),
        (dict.fromkeys([1, 2], "(p)(V)"), [(1, 1.2), (2, 2.2)]),
        (dict.fromkeys([1, 2], "(N)(t)u)"), [(1, 2.28)]),
        (dict.fromkeys([1, 2], "(N)+(~t)"), [(1, 2.28)]),
        (dict.fromkeys([1, 2], "N"), []),
    ],
    ids=["consecutive", "skipped beat", "isolated beats", "no T onset", "no T", "U waves", "notes", "only peaks"],
)
def test_read_waves_excludes_unknown_intervals_from_annotated(tmp_path, beats, expected_intervals):
    waves = read_waves(write_marks(tmp_path, beats), 100, "II")
    assert [(wave.onset_s, wave.offset_s) for wave in waves if wave.wave == ANNOTATED] == expected_intervals


def test_read_waves_uses_sampling_rate_of_annotation_file(tmp_path):
    waves = read_waves(write_marks(tmp_path, {1: "(p)(A) t)(u)"}, fs=100), 500, "II")
    assert [wave for wave in waves if wave.wave != ANNOTATED] == [
        Wave("II", "P", 1.0, 1.04, 1.08),
        Wave("II", "QRS", 1.12, 1.16, 1.2),
        Wave("II", "T", None, 1.28, 1.32),
    ]


def test_read_waves_rejects_invalid_file_by_name(tmp_path):
    path = write_marks(tmp_path, {1: "((NN))"}, chan=np.array([0, 1] * 3))
    with pytest.raises(DataError, match=r"record\.ann: expected one set of waves"):
        read_waves(path, 100, None)
    path.write_bytes(path.read_bytes()[:5])
    with pytest.raises(DataError, match=r"record\.ann: cannot be read"):
        read_waves(path, 100, None)


@given(symbols=st.text("()pNtu+", min_size=1, max_size=30))
@pytest.mark.slow
def test_read_waves_returns_one_wave_per_peak_and_sorted_intervals(tmp_path_factory, symbols):
    waves = read_waves(write_marks(tmp_path_factory.mktemp("marks"), {1: symbols}), 100, None)
    interval_boundaries = [mark for wave in waves if wave.wave == ANNOTATED for mark in wave.marks_s]
    assert len(waves) - len(interval_boundaries) // 2 == sum(map(symbols.count, "pNt"))
    assert interval_boundaries == sorted(set(interval_boundaries))


@pytest.mark.slow
def test_qtdb_annotations_match_manual_wave_counts_and_leave_gaps_unknown(real_data, fetch_raw):
    source, raw_directory = Qtdb(), fetch_raw(Qtdb(), real_data)
    catalogue = source.catalogue(raw_directory)
    stream = source.open(raw_directory, "sel39", None)
    waves = {entry.record: source.annotations(raw_directory, entry, stream).waves for entry in catalogue.entries}
    counts = Counter(wave.wave for record_waves in waves.values() for wave in record_waves)
    assert (counts["P"], counts["QRS"], counts["T"]) == (2055, 2400, 2350)
    assert (catalogue.partial, len({entry.subject for entry in catalogue.entries})) == ("70 of 105 records", 69)
    assert rasterise_waves(waves["sel39"], np.array([100, 600.797, 605.5])).tolist() == [
        UNKNOWN_TARGET,
        1,
        UNKNOWN_TARGET,
    ]
