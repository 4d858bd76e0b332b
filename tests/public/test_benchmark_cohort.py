"""A benchmark's cohort rules apply only under `benchmark: true`."""

import pytest

from medts import params
from medts.datasets.public.ptbxl import DATABASE_FILE, STATEMENTS_FILE
from medts.schemas import ANNOTATED
from medts.signals.recording import Recording
from tests.public.layouts import write_physionet
from tests.public.steps import get_included_entries
from tests.public.test_ptb import generate_pulses

PTBXL_TABLE = """ecg_id,patient_id,filename_hr,scp_codes
1,1,a,"{'NORM': 100.0}"
2,2,b,"{'NORM': 100.0}"
3,2,c,"{'IMI': 80.0, 'NORM': 50.0}"
4,3,d,"{'AFIB': 100.0, 'IMI': 50.0}"
5,4,e,"{'AFIB': 100.0}"
6,4,f,"{'NORM': 100.0}"
"""


def parse_dataset(source_name, **options):
    return params.parse_params({"datasets": {"ecg": {"source": source_name, **options}}}).datasets["ecg"]


@pytest.mark.parametrize(
    ("benchmark", "expected_labels"),
    [(True, {"1": "NORM"}), (False, {"1": "NORM", "2": "NORM", "3": "MI", "4": "MI", "6": "NORM"})],
)
def test_ptbxl_catalogue_excludes_mixed_patients_only_under_benchmark(fetch_raw, tmp_path, benchmark, expected_labels):
    statements = b",diagnostic_class\nNORM,NORM\nIMI,MI\nAFIB,\n"
    write_physionet(tmp_path / "ptbxl", {DATABASE_FILE: PTBXL_TABLE.encode(), STATEMENTS_FILE: statements})
    source = parse_dataset("ptbxl", benchmark=benchmark).source
    assert {
        entry.record: entry.label for entry in get_included_entries(source.catalogue(fetch_raw(source, tmp_path)))
    } == expected_labels


@pytest.mark.parametrize("benchmark", [True, False])
def test_ptb_screen_excludes_slow_heart_rate_only_under_benchmark(benchmark):
    recording = Recording(generate_pulses(range(200, 2900, 350), 3000), 250, ("I", "II"), ("mV", "mV"))
    assert bool(parse_dataset("ptb", benchmark=benchmark).source.screen(recording.stream())) == benchmark


@pytest.mark.parametrize("benchmark", [True, False])
@pytest.mark.slow
def test_ludb_annotations_reject_incomplete_marks_only_under_benchmark(fetch_raw, real_data, benchmark):
    source = parse_dataset("ludb", benchmark=benchmark).source
    raw_directory = fetch_raw(source, real_data)
    entry = source.catalogue(raw_directory).entries[6]
    waves = source.annotations(raw_directory, entry, source.open(raw_directory, entry.path, None)).waves
    assert (len({wave.channel for wave in waves if wave.wave == ANNOTATED}) < 12) == benchmark


def test_is_benchmark_requires_benchmark_cohort():
    options = {"split": {"method": "benchmark"}, "checks": {"strict": False}, "preprocessing": {"resampling": "linear"}}
    assert not parse_dataset("ptbxl", **options).is_benchmark
    assert parse_dataset("ptbxl", benchmark=True).is_benchmark
