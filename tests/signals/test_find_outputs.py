"""File discovery recognises the outputs of medts by their content."""

import numpy as np
import pytest

from medts.cli.delineate import delineate
from medts.errors import DataError
from medts.signals.readers import find_recordings, read
from tests.inference.ecg import generate_ecg

PROBABILITY_TABLE = "file,start_s,label,p_0,p_1\n" + "".join(f"a.edf,{second},1,0.25,0.75\n" for second in range(200))


@pytest.mark.parametrize("name", ["out.csv", "out.txt", "out.npy", "out.edf", "out.hea", "out.dat", "out.mat", "out"])
def test_find_recordings_skips_probability_table_under_any_name(tmp_path, name):
    (path := tmp_path / name).write_text(PROBABILITY_TABLE)
    assert find_recordings([tmp_path]) == find_recordings([path]) == ([], {path: "output of medts"})


def test_read_rejects_probability_table(tmp_path):
    (tmp_path / "out.csv").write_text(PROBABILITY_TABLE)
    with pytest.raises(DataError, match="result table that medts wrote"):
        read(tmp_path / "out.csv", rate_hz=250)


@pytest.mark.slow
def test_find_recordings_is_unchanged_by_delineating_into_input_directory(tmp_path):
    path = tmp_path / "holter.beats.csv"
    np.savetxt(path, generate_ecg(5, rate_hz=250), fmt="%.4f", header="II (mV)", comments="")
    delineate([tmp_path], out=tmp_path, rate_hz=250, annotations=True, picture=True)
    output_paths = sorted(set(tmp_path.iterdir()) - {path})
    assert len(output_paths) >= 4
    expected_result = [path], dict.fromkeys(output_paths, "output of medts")
    assert find_recordings([tmp_path]) == find_recordings(tmp_path.iterdir()) == expected_result
