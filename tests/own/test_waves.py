import math
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medts.datasets.own.files import Files
from medts.datasets.own.options import FolderOptions
from medts.datasets.own.wave_table import WaveTable
from medts.errors import DataError
from medts.signals.waves import Wave
from tests.own.files import folder, told, write_waves, write_wfdb
from tests.signals.corruption import CORRUPTIONS, corrupt_bytes

RAW = Path()


def read_waves_by_record(source):
    """Return the waves of each record of `source`, as validation reads them."""
    entries = source.catalogue(RAW).entries
    return {entry.record: source.annotations(RAW, entry, source.open(RAW, entry.path, None)).waves for entry in entries}


def make_table_source(recordings, text, **options):
    write_wfdb(recordings / "a")
    write_wfdb(recordings / "b")
    Path("waves.csv").write_text(text, encoding="utf-8")
    return folder("delineation", "waves.csv", **{"subject_pattern": ".+"} | options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("file,lead,wave,onset_s,offset_s\na,II,QRS,0.4,0.5\na,II,T,0.6,0.8", {}),
        ("Record;Channel;Type;Start (s);End (s)\nA.dat;ii;t wave;0,6;0,8\na;MLII;qrs ;0,4;0,5\na;II;T;0,6;0,8", {}),
        ("file,lead,wave,onset [ms],peak [ms],offset [ms]\na,II,P,,,\na,II,R,400,NA,500 ms\na,II,T,600,,8e2", {}),
        ("file,lead,wave,onsetSample,offsetSample\na,II,QRS,100,125.0\na,II,T,150,200", {}),
        (
            "file,lead,wave,on,off\na,II,QRS,400,500\na,II,T,600,800",
            {"time_unit": "ms", "columns": {"onset": "on", "offset": "off"}},
        ),
    ],
)
def test_wave_table_reads_equivalent_formats_identically(recordings, text, options):
    actual_waves = read_waves_by_record(make_table_source(recordings, text, **options))
    assert sorted(actual_waves["a.hea"], key=lambda wave: wave.wave) == [
        Wave("II", "QRS", 0.4, None, 0.5),
        Wave("II", "T", 0.6, None, 0.8),
        Wave("II", "annotated", 0.4, None, 0.8),
    ]
    assert actual_waves["b.hea"] == []


@pytest.mark.parametrize("times", ["1,000;1,500.0", "1.000;1500,0", "1 000;1 500"])
def test_wave_table_infers_the_decimal_separator_from_other_cells(recordings, times):
    actual_waves = read_waves_by_record(make_table_source(recordings, f"file;wave;onset_ms;offset_ms\na;QRS;{times}"))
    assert actual_waves["a.hea"][0] == Wave(None, "QRS", 1, None, 1.5)


def test_wave_table_uses_an_explicit_annotated_interval(recordings):
    actual_waves = read_waves_by_record(
        make_table_source(recordings, "file,wave,onset_s,offset_s\na,QRS,0.4,0.5\na,annotated,0,4")
    )
    assert actual_waves["a.hea"] == [Wave(None, "QRS", 0.4, None, 0.5), Wave(None, "annotated", 0, None, 4)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a;2;1;2", "expected the wave P, QRS, T, U or annotated, found '2'"),
        ("a;T;soon;2", "expected the onset in ms from the start of the recording, found 'soon'"),
        ("a;T;-1;2", "expected the onset in ms"),
        ("a;annotated;900;", "expected an annotated interval to have an onset and a later offset"),
        ("a;T;1;inf", "expected the offset in ms"),
        ("a;T;900;1.100", "the offset '1.100' may have a thousands separator"),
    ],
)
def test_wave_table_excludes_only_the_recording_of_an_unparsable_wave(recordings, row, cause):
    source = make_table_source(recordings, f"file;wave;onset_ms;offset_ms\nb;QRS;1;2\n{row}")
    [(record, detail)] = told(source.catalogue(RAW).findings).items()
    assert record == "a.hea"
    assert detail.startswith(f"row 3 of waves.csv: {cause}")


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("onset,offset", {}, "does not state its unit"),
        ("onsets,offsets", {}, "does not state its unit"),
        ("onset_s,offset_s", {"time_unit": "ms"}, "but time_unit is ms"),
    ],
)
def test_wave_table_rejects_a_missing_or_conflicting_time_unit(recordings, header, options, message):
    with pytest.raises(DataError, match=message):
        make_table_source(recordings, f"file,wave,{header}\na,QRS,1,2", **options).catalogue(RAW)


def test_wave_table_takes_the_subject_of_an_unlabelled_recording_from_its_name(recordings):
    write_wfdb(recordings / "P1_later")
    source = make_table_source(recordings, "file,subject,wave,onset_s,offset_s\na,P1,QRS,1,2", subject_pattern=None)
    catalogue = source.catalogue(RAW)
    assert [entry.subject for entry in catalogue.entries] == ["P1", "P1", "b"]
    assert list(told(catalogue.findings)) == ["b.hea"]  # It could be from a test subject.


def test_annotations_renames_leads_and_rejects_a_missing_lead(recordings):
    text = "file,lead,wave,onset_s,offset_s\na,{},QRS,1,2"
    assert (
        read_waves_by_record(make_table_source(recordings, text.format("I"), rename_channels={"I": "V1"}))["a.hea"][
            0
        ].channel
        == "V1"
    )
    with pytest.raises(DataError, match=r"the waves of a\.hea: missing channel V5"):
        read_waves_by_record(make_table_source(recordings, text.format("V5")))


@pytest.mark.parametrize(
    ("labels", "suffix", "lead"), [("recordings", "q1c", None), ("recordings", "ii", "II"), ("marks", "atr_ii", "II")]
)
def test_wave_files_reads_annotations_in_the_same_or_a_separate_directory(recordings, labels, suffix, lead):
    write_wfdb(recordings / "a")
    write_wfdb(recordings / "b")
    write_waves(Path(labels, f"a.{suffix}"))
    write_waves(Path(labels, f"gone.{suffix}"))
    write_waves(recordings / "b.qrs", symbols="N")
    source = folder("delineation", labels, subject_pattern=".+")
    actual_waves = read_waves_by_record(source)
    assert [wave.wave for wave in actual_waves["a.hea"]] == ["P", "QRS", "T"] * 3 + ["annotated"]
    assert actual_waves["a.hea"][0] == Wave(lead, "P", 0.1, 0.14, 0.18)
    assert actual_waves["b.hea"] == []
    assert list(source.other_files) == ["b.qrs"]
    assert f"gone.{suffix}: found no recording" in told(source.catalogue(RAW).findings, "noted")[None]


def test_wave_files_rejects_a_missing_or_ambiguous_annotator(recordings):
    write_wfdb(recordings / "a")
    with pytest.raises(DataError, match="found no WFDB annotations"):
        folder("delineation", "recordings").catalogue(RAW)
    write_waves(recordings / "a.q1c")
    write_waves(recordings / "a.q2c", beats=1)
    with pytest.raises(DataError, match="Set annotator to one of: q1c, q2c"):
        folder("delineation", "recordings").catalogue(RAW)
    assert len(read_waves_by_record(folder("delineation", "recordings", annotator="q2c"))["a.hea"]) == 4


def parse_wave_table(directory, content):
    (directory / "waves.csv").write_bytes(content)
    return WaveTable(directory / "waves.csv", Files({"a.hea": ["a.hea"]}, {}), FolderOptions())


@given(
    st.lists(st.tuples(st.sampled_from(["P", "QRS", "T"]), st.integers(0, 10**8)), min_size=1, unique=True),
    st.sampled_from([("s", 1000), ("ms", 1), ("samples", 4)]),
    st.sampled_from([",.", ".,", " ,", "_."]),
)
def test_wave_table_round_trips_any_unit_and_number_format(tmp_path_factory, marks, unit, separators):
    def format_time(time_ms):
        return f"{time_ms / unit[1]:,.4f}".translate(str.maketrans(",.", separators)).replace("_", "")

    rows = [f"a;{wave};{format_time(onset_ms)};{format_time(onset_ms + 80)}" for wave, onset_ms in marks]
    text = "\n".join([f"file;wave;onset_{unit[0]};offset_{unit[0]}", *rows])
    actual_waves = parse_wave_table(tmp_path_factory.getbasetemp(), text.encode()).read_record_waves(
        "a.hea", rate_hz=250
    )
    assert [(wave.wave, *(round(mark * 1000) for mark in wave.marks_s)) for wave in actual_waves[: len(marks)]] == [
        (wave, onset_ms, onset_ms + 80) for wave, onset_ms in marks
    ]


def test_wave_table_returns_finite_times_or_rejects_a_corrupt_file(tmp_path):
    content = b"file,lead,wave,onset_ms,offset_ms\n" + b"a,II,QRS,400,500.5\na,II,T,600,800\n" * 3
    assert parse_wave_table(tmp_path, content).read_record_waves("a.hea", rate_hz=250) == [
        Wave("II", "QRS", 0.4, None, 0.5005),
        Wave("II", "T", 0.6, None, 0.8),
        Wave("II", "annotated", 0.4, None, 0.8),
    ]
    accepted_waves = []

    @given(CORRUPTIONS)
    def check_corruption(damage):
        with suppress(DataError):
            actual_waves = parse_wave_table(tmp_path, corrupt_bytes(content, damage)).read_record_waves(
                "a.hea", rate_hz=250
            )
            assert all(0 <= mark < math.inf for wave in actual_waves for mark in wave.marks_s)
            accepted_waves.extend(actual_waves)

    check_corruption()
    assert accepted_waves
