from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medts.datasets.own.files import Files
from medts.datasets.own.labels import build_labelled_catalogue
from medts.datasets.own.options import FolderOptions
from medts.errors import ConfigError, DataError
from tests.own.files import PATIENT, told


def read_catalogue(directory, sheet, names, sheet_name="labels.csv", **options):
    path = Path(directory, sheet_name)
    path.write_text(sheet, encoding="utf-8")
    return build_labelled_catalogue(path, Files({name: [name] for name in names.split()}, {}), FolderOptions(**options))


def get_valid_entries(catalogue):
    excluded = told(catalogue.findings)
    return {entry.record: (entry.subject, entry.label) for entry in catalogue.entries if entry.record not in excluded}


def test_build_labelled_catalogue_normalises_headers_names_and_labels(tmp_path):
    sheet = (
        "Cohort\n\nFile Name;Patient ID;Diagnosis \n"
        "A.EDF;007;AD\n\nb;7.0;ad \nC:\\data\\x\\c.edf;7;AD.\n./d.edf;p1;NA\ne.edf;P1;None\n"
    )
    catalogue = read_catalogue(tmp_path, sheet, "a.edf b.edf x/c.edf d.edf y/e.edf")
    assert catalogue.findings == []
    assert get_valid_entries(catalogue) == {
        "a.edf": ("007", "AD"),
        "b.edf": ("7", "AD"),
        "x/c.edf": ("7", "AD"),
        "d.edf": ("P1", "NA"),
        "y/e.edf": ("P1", "None"),
    }


def test_build_labelled_catalogue_reports_every_invalid_row_and_file(tmp_path):
    rows = ["a,1,AD", "a,1,HC", "b,2,AD", "b,3,AD", "c,4,", "d,,AD", "e,5,AD", "e,5,ad", "gone,6,AD", "f,7,#N/A"]
    rows += ["twin,8,AD", f"g,{PATIENT},9,AD", ",10,AD", "z/h,11,AD"]
    names = "a.edf b.edf c.edf d.edf e.edf f.edf g.edf x/twin.edf y/twin.edf y/h.edf"
    catalogue = read_catalogue(tmp_path, "\n".join(["file,subject,label", *rows]), names)
    ambiguity_message = "row 12 of labels.csv: 'twin' could be x/twin.edf or y/twin.edf; add its directory and suffix"
    assert told(catalogue.findings) == {
        "a.edf": "rows 2, 3 of labels.csv assign it different labels: 'AD' and 'HC'",
        "b.edf": "rows 4, 5 of labels.csv assign it different subjects: 2, 3",
        "c.edf": "row 6 of labels.csv: the label is empty",
        "d.edf": "row 7 of labels.csv: the subject is empty",
        "f.edf": "row 11 of labels.csv: the label is #N/A",
        "g.edf": "row 13 of labels.csv: has more cells than the header; quote any value that contains the separator",
        "x/twin.edf": ambiguity_message,
        "y/twin.edf": ambiguity_message,
        "y/h.edf": "labels.csv has no row for it",
    }
    assert told(catalogue.findings, "noted") == {
        "e.edf": "rows 8, 9 of labels.csv assign it the same label",
        None: "row 10 of labels.csv: found no recording for the file 'gone' | row 14 of labels.csv: names no file | "
        "row 15 of labels.csv: found no recording for the file 'z/h'",
    }
    assert get_valid_entries(catalogue) == {"e.edf": ("5", "AD")}
    assert PATIENT not in repr(catalogue)


def test_build_labelled_catalogue_applies_a_subject_row_to_all_its_files(tmp_path):
    names = "P1.edf p1_sleep.edf P10/ecg.edf P1/P10.edf P100.edf 007.edf"
    catalogue = read_catalogue(tmp_path, "subject,label\nP1,AD\nP10,HC\n7,HC\n", names)
    assert get_valid_entries(catalogue) == {
        "P1.edf": ("P1", "AD"),
        "p1_sleep.edf": ("P1", "AD"),
        "P10/ecg.edf": ("P10", "HC"),
    }
    assert "could name the subject P1 or P10" in told(catalogue.findings)["P1/P10.edf"]
    assert told(catalogue.findings, "noted") == {None: "row 4 of labels.csv: found no recording for the subject '7'"}


def test_build_labelled_catalogue_treats_n_a_as_a_missing_label_only_in_bids(tmp_path):
    sheet, names = "participant_id\tGroup\nsub-01\tA\n02\tn/a\n", "sub-01/eeg/sub-01_eeg.edf sub-02/eeg/sub-02_eeg.edf"
    assert list(get_valid_entries(read_catalogue(tmp_path, sheet, names, "participants.tsv")).values()) == [
        ("sub-01", "A")
    ]
    assert list(get_valid_entries(read_catalogue(tmp_path, sheet, names)).values()) == [("sub-01", "A"), ("02", "n/a")]


@pytest.mark.parametrize("marker", ["NA", "n/a", "NaN", "<NA>", "NULL", "None", "unknown", ".", "-", "?", r"\N"])
def test_build_labelled_catalogue_excludes_a_missing_subject_marker(tmp_path, marker):
    sheet = f"file,subject,label\na,Nat1,AD\nb,{marker},AD\nc,{marker},HC\n"
    catalogue = read_catalogue(tmp_path, sheet, "a.edf b.edf c.edf")
    assert get_valid_entries(catalogue) == {"a.edf": ("Nat1", "AD")}
    assert told(catalogue.findings)["b.edf"] == f"row 3 of labels.csv: the subject is {marker!r}, a missing value"


def test_build_labelled_catalogue_excludes_a_missing_subject_marker_in_a_path(tmp_path):
    names = "P1_a.edf NA_a.edf"
    assert list(get_valid_entries(read_catalogue(tmp_path, "subject,label\nP1,AD\nNA,AD\n", names))) == ["P1_a.edf"]
    catalogue = read_catalogue(tmp_path, "file,label\nP1_a,AD\nNA_a,AD\n", names, subject_pattern="(.+)_")
    assert list(get_valid_entries(catalogue)) == ["P1_a.edf"]


@pytest.mark.parametrize(
    ("header", "message", "options"),
    [
        ("file", "nothing states its subject", {"subject_pattern": ".+"}),
        ("id", "the column 'id' may identify files", {"columns": {"subject": "id"}}),
    ],
)
def test_build_labelled_catalogue_requires_an_opt_in_for_one_subject_per_file(tmp_path, header, message, options):
    sheet, names = f"{header},label\nfirst,AD\nsecond,HC\n", "first.edf second.edf"
    catalogue = read_catalogue(tmp_path, sheet, names)
    assert get_valid_entries(catalogue) == {}
    assert message in told(catalogue.findings)["first.edf"]
    expected = {"first.edf": ("first", "AD"), "second.edf": ("second", "HC")}
    assert get_valid_entries(read_catalogue(tmp_path, sheet, names, **options)) == expected


def test_build_labelled_catalogue_accepts_an_id_column_that_groups_paths(tmp_path):
    assert (
        len(get_valid_entries(read_catalogue(tmp_path, "id,label\nP1,AD\nP2,HC\n", "P1_a.edf P1_b.edf P2_a.edf"))) == 3
    )


@pytest.mark.parametrize(
    "headers",
    [
        *("onset,duration", "start,end", "Onset (s),Duration (s)", "start_time,stop_time", "startTime,endTime"),
        *("STARTSEC,ENDSEC", "Seizure Start Time,Seizure End Time", "from,to", "tmin,tmax", "t_start,t_end"),
        *("begin_sample,length", "onset_ms,offset_ms", "onset_s"),
    ],
)
def test_build_labelled_catalogue_rejects_interval_columns(tmp_path, headers):
    sheet = f"file,subject,label,{headers}\na,1,AD{',2' * len(headers.split(','))}\n"
    with pytest.raises(DataError) as error:
        read_catalogue(tmp_path, sheet, "a.edf")
    assert f"the columns {', '.join(map(repr, headers.split(',')))} describe intervals" in str(error.value)
    assert get_valid_entries(read_catalogue(tmp_path, sheet, "a.edf", columns={"onset": ""})) == {"a.edf": ("1", "AD")}


@pytest.mark.parametrize(
    "headers", ["age at onset,disease duration", "start date,end date", "start,gender", "duration_s,sex", "onset,total"]
)
def test_build_labelled_catalogue_accepts_columns_that_resemble_intervals(tmp_path, headers):
    assert get_valid_entries(read_catalogue(tmp_path, f"file,subject,label,{headers}\na,1,AD,2,3\n", "a.edf")) == {
        "a.edf": ("1", "AD")
    }


def test_build_labelled_catalogue_extracts_subjects_with_subject_pattern(tmp_path):
    sheet, names = "file,label\nx_P1_a,AD\nx_P1_b,AD\nodd,AD\n", "x_P1_a.edf x_P1_b.edf odd.edf"
    catalogue = read_catalogue(tmp_path, sheet, names, subject_pattern=r"_(P\d+)")
    assert get_valid_entries(catalogue) == {"x_P1_a.edf": ("P1", "AD"), "x_P1_b.edf": ("P1", "AD")}
    assert "finds no subject in 'odd'" in told(catalogue.findings)["odd.edf"]
    with pytest.raises(ConfigError, match=r"source\.subject_pattern: expected a regular expression"):
        FolderOptions.parse({"subject_pattern": "("}, "source")


@pytest.mark.parametrize(("ids", "subjects"), [("112", ["1", "1", "2"]), ("123", ["a", "b", "c"])])
def test_read_table_uses_an_id_column_as_subject_only_if_it_groups_files(tmp_path, ids, subjects):
    sheet = "id,file,label\n{},a,AD\n{},b,AD\n{},c,AD\n".format(*ids)
    assert [entry.subject for entry in read_catalogue(tmp_path, sheet, "a.edf b.edf c.edf").entries] == subjects


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("subject,diagnosis,group", {}, "the label could be in the column 'diagnosis' or 'group'. Choose one"),
        ("subject,label,Label", {}, "Rename all but one"),
        ("subject,rhythm,age", {}, "found no label column among subject, rhythm, age. Name it in columns.label"),
        ("code,label,age", {}, "found no file or subject column"),
        ("subject,rhythm,age", {"columns": {"label": "rythm"}}, "did you mean 'rhythm'"),
    ],
)
def test_read_table_rejects_an_ambiguous_or_missing_column(tmp_path, header, options, message):
    with pytest.raises(DataError, match=message):
        read_catalogue(tmp_path, f"{header}\na,x,y\n", "a.edf", **options)


def test_read_table_prefers_the_specified_column_and_then_the_role_name(tmp_path):
    sheet = "subject,group,label\na,x,y\n"
    assert get_valid_entries(read_catalogue(tmp_path, sheet, "a.edf", columns={"label": "Group"})) == {
        "a.edf": ("a", "x")
    }
    catalogue = read_catalogue(tmp_path, sheet, "a.edf")
    assert get_valid_entries(catalogue) == {"a.edf": ("a", "y")}
    assert "the column 'label', not 'group'" in told(catalogue.findings, "noted")[None]


@given(
    st.lists(
        st.tuples(st.sampled_from("abcd"), st.sampled_from(["1", "2", ""]), st.sampled_from(["x", "y", ""])), min_size=1
    )
)
def test_build_labelled_catalogue_accepts_a_file_if_and_only_if_its_rows_agree(tmp_path_factory, rows):
    sheet = "\n".join(["file,subject,label", *map(",".join, rows)])
    catalogue = read_catalogue(tmp_path_factory.mktemp("sheet"), sheet, "a.edf b.edf c.edf")
    expected = {}
    for name in "abc":
        subjects = {subject for file, subject, _ in rows if file == name and subject}
        labels = {label for file, _, label in rows if file == name}
        if len(subjects) == len(labels) == 1 and labels != {""}:
            expected[f"{name}.edf"] = (*subjects, *labels)
    assert get_valid_entries(catalogue) == expected
    assert len(catalogue.entries) == 3


def test_build_labelled_catalogue_excludes_a_formula_error_as_subject(tmp_path):
    catalogue = read_catalogue(tmp_path, "file,subject,label\na,1,AD\nb,#N/A,AD\n", "a.edf b.edf")
    assert told(catalogue.findings) == {"b.edf": "row 3 of labels.csv: the subject is #N/A"}


def test_read_table_reports_a_guessed_encoding_only_if_a_used_cell_depends_on_it(tmp_path):
    def read_cp1250_sheet(label, name, **options):
        (path := tmp_path / "labels.csv").write_text(f"file,name,subject,label\na,{name},1,{label}\n", "cp1250")
        return build_labelled_catalogue(path, Files({"a.edf": ["a.edf"]}, {}), FolderOptions(**options))

    guessed, stated = (
        read_cp1250_sheet("otępienie", PATIENT),
        read_cp1250_sheet("otępienie", PATIENT, encoding="cp1250"),
    )
    assert f"which gives {guessed.entries[0].label!r}. If that is wrong" in told(guessed.findings, "noted")[None]
    assert (stated.entries[0].label, stated.findings) == ("otępienie", [])
    assert read_cp1250_sheet("AD", "Zieliński").findings == []
    with pytest.raises(ConfigError, match="expected an encoding"):
        FolderOptions.parse({"encoding": "polish"}, "source")


_WORDS = st.sampled_from(["a", "A.edf", "x/b", "..", "/", "sub-1", "P1_", "1.0", "#N/A", "é", " ", ".", "\\", "("])
_CELLS = st.lists(_WORDS, max_size=3).map("".join)


def test_build_labelled_catalogue_lists_every_recording_or_rejects_the_sheet(tmp_path):
    names = ["a.edf", "x/b.edf", "sub-1/P1_a.edf", "P1_b.edf"]
    valid_sheet = "file,subject,label\na,1,AD\nx/b,2,HC"
    expected = {"a.edf": ("1", "AD"), "x/b.edf": ("2", "HC")}
    assert get_valid_entries(read_catalogue(tmp_path, valid_sheet, " ".join(names))) == expected
    accepted_sheets = []

    @given(st.permutations(["file", "subject", "label", "id"]), st.lists(st.lists(_CELLS, max_size=5), max_size=6))
    def check_sheet(header, rows):
        sheet = "\n".join(map(",".join, [header[:3], *rows]))
        try:
            catalogue = read_catalogue(tmp_path, sheet, " ".join(names))
        except DataError:
            return
        accepted_sheets.append(sheet)
        assert [entry.record for entry in catalogue.entries] == names
        assert all(subject and label for subject, label in get_valid_entries(catalogue).values())

    check_sheet()
    assert accepted_sheets
