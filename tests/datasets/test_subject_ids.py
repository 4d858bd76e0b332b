import pytest

from medts.datasets.subject_ids import normalise_subject_id

SPELLINGS = [
    ("7", "007", "7.0", "7,00", " 7 ", "sub-07", "７"),
    ("pt12", "PT12", "pt-012", "Pt_12", "PT 12", "\u200bpt12"),
    ("100000", "100000.0", "1e+05", "1.0E+05"),
    ("Müller", "MU\u0308LLER"),
    ("0", "000"),
    ("70",),
    ("7.5",),
    ("1-12",),
    ("11-2",),
    ("112",),
    ("ludb/7",),
    ("?",),
    ("-",),
]


@pytest.mark.parametrize("spellings", SPELLINGS)
def test_normalise_subject_id_is_equal_for_spellings_of_one_id(spellings):
    assert len({normalise_subject_id(spelling) for spelling in spellings}) == 1


def test_normalise_subject_id_separates_different_ids():
    assert len({normalise_subject_id(spellings[0]) for spellings in SPELLINGS}) == len(SPELLINGS)


def test_normalise_subject_id_keeps_its_stored_values():
    actual_keys = [normalise_subject_id(subject_id) for subject_id in ("sub-P007_b", "10029.0", "ludb/1-02", "Ünal")]
    assert actual_keys == ["p 7 b", "10029", "ludb 1 2", "ünal"]
