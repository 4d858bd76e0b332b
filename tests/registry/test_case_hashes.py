"""Golden values of the case hash, computed with medts 0.2.0. Never update them.

Releases store the hash, and promotion compares two versions only on subjects whose hashes are equal.
"""

import shutil
from pathlib import Path

import polars as pl

from medts.layout import Workspace
from medts.registry.subjects import _compute_case_hashes
from medts.schemas import LABELS, RECORDINGS, WAVES

FORMAT_1_ROOT = Path(__file__).parents[1] / "formats" / "1"


def test_compute_case_hashes_matches_golden_values_for_delineation():
    assert _compute_case_hashes(Workspace(FORMAT_1_ROOT).dataset("ecg"), ["sim000", "sim003"]) == {
        "sim000": "3a0d3d389a88730d22b8a0840ab1cd50f4517b1f333b393d823de62065e265b5",
        "sim003": "d0596b0fd4edfe5c2e0f189e7e84490e0737eabcdae80227088944b8eba96485",
    }


def test_compute_case_hashes_matches_golden_value_for_classification_with_several_recordings(tmp_path):
    shutil.copytree(FORMAT_1_ROOT / "data", tmp_path / "data")
    paths = Workspace(tmp_path).dataset("ecg")
    subject = pl.lit("patient")
    RECORDINGS.write(RECORDINGS.read(paths.recordings).reverse().with_columns(subject=subject), paths.recordings)
    LABELS.write(LABELS.read(paths.labels).with_columns(subject=subject, label=pl.lit("healthy")), paths.labels)
    WAVES.write(WAVES.frame(), paths.waves)
    assert _compute_case_hashes(paths, ["patient"]) == {
        "patient": "f7a5b588c5be98f1f844f5b87e2f3b8b7820ce2cf2e7ebdbfca1b1f9f2faef02"
    }
