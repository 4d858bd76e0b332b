"""A damaged file is named, and DVC brings it back with no stage run again."""

import os
from pathlib import Path

import pytest

from medts.errors import DataError
from medts.stages import predict
from tests.faults.outputs import hash_outputs, read_stage_outputs

pytestmark = pytest.mark.slow

RECORDING = Path(__file__).parents[1] / "formats" / "1" / "recordings" / "sim009.edf"
READERS = {
    "data/eeg/signals/part00000.parquet": ("python", "-m", "medts.stages", "windows", "eeg"),
    "data/eeg/places.json": ("python", "-m", "medts.stages", "split", "eeg"),
    "models/small/weights.safetensors": ("medts", "classify", RECORDING, "--model", "models/small", "--out", "p.csv"),
}


def flip_middle_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize("path", READERS)
def test_reader_names_corrupt_file_and_dvc_checkout_restores_it(study, path):
    flip_middle_byte(study.root / path)
    result = study.run(*READERS[path], check=False)
    assert result.returncode == 1
    assert f"error: {path}: " in result.stdout
    assert "Traceback" not in result.stdout

    (study.root / path).unlink()
    study.run("dvc", "checkout", path)
    study.run(*READERS[path])


@pytest.mark.parametrize(
    "path", ["data/eeg/windows/test/fold0/signals.npy", "runs/small/trained/seed0-fold0.safetensors"]
)
def test_predict_names_truncated_file(study, path):
    os.truncate(study.root / path, 200)
    with pytest.raises(DataError, match=f"{path}: is corrupt"):
        predict.run(study.paths, "small")


def test_dvc_repro_restores_corrupt_outputs(finished, study):
    for path in (
        "data/eeg/validated/labels.parquet",
        "data/eeg/windows/train/fold0/signals.npy",
        "models/small/README.md",
    ):
        flip_middle_byte(study.root / path)
    assert study.repro() == ["publish@small"]
    for paths in read_stage_outputs(finished).values():
        assert hash_outputs(study, paths) == hash_outputs(finished, paths)


def test_dvc_repro_skips_training_after_lock_file_is_deleted(study):
    (study.root / "dvc.lock").unlink()
    assert study.repro() == ["configure", "download@eeg", "split@eeg", "publish@small", "report"]
