"""Compare `read` with each format's reference library on real files."""

from zipfile import ZipFile

import edfio
import mne
import numpy as np
import pytest
import wfdb
from numpy.testing import assert_allclose

from medts.errors import DataError
from medts.signals.channels import is_ecg
from medts.signals.readers import find_recordings, read

pytestmark = pytest.mark.slow

EXPECTED_ERRORS = {
    "SC4001EC-Hypnogram.edf": "contains no signal",
    "Analyzer_nV_Export.vhdr": "shorter than its header says",  # 2 of the 64 samples that it states
    "test_epochs.set": "contains epochs",
    "test_raw_h5.set": r"\.fdt is missing",
}


def extract_recordings(archive, output_directory):
    with ZipFile(archive) as file:
        file.extractall(output_directory)
    return find_recordings([output_directory])[0]


def read_with_reference_library(path):
    """Return each channel's values, with voltages in mV."""
    if path.suffix == ".hea":
        return wfdb.read_record(path, layout="expanded").signals.values
    if path.suffix in (".edf", ".bdf"):
        signals = (edfio.read_edf if path.suffix == ".edf" else edfio.read_bdf)(path).signals
        return [signal.data * {"uV": 1e-3, "V": 1e3}.get(signal.physical_dimension, 1) for signal in signals]
    raw = mne.io.read_raw(path, verbose="error")
    volts = mne.io.constants.FIFF.FIFF_UNIT_V
    scales = [1e3 if channel["unit"] == volts else 1 / channel["range"] for channel in raw.info["chs"]]
    return raw.get_data() * np.array(scales)[:, None]


def test_read_matches_reference_library_or_rejects_unusual_file(real_data, tmp_path):
    paths = extract_recordings(real_data / "formats.zip", tmp_path)
    assert len(paths) == 35
    for path in paths:
        if path.name in EXPECTED_ERRORS:
            with pytest.raises(DataError, match=EXPECTED_ERRORS[path.name]):
                read(path)
            continue
        for row, expected in zip(read(path).signal, read_with_reference_library(path), strict=True):
            common_sample_count = np.gcd(len(row), len(expected))  # instants at which both have a sample
            actual_values, expected_values = (
                row[:: len(row) // common_sample_count],
                expected[:: len(expected) // common_sample_count],
            )
            assert_allclose(actual_values, expected_values, rtol=2e-6, atol=1e-6, err_msg=path.name)


@pytest.mark.parametrize(("dataset", "expected_count"), [("ludb", 200), ("qtdb", 70), ("ptb", 10), ("ptbxl", 488)])
def test_read_returns_ecg_channels_for_every_public_record(real_data, tmp_path, dataset, expected_count):
    paths = extract_recordings(real_data / f"{dataset}.zip", tmp_path)
    assert len(paths) == expected_count
    for path in paths:
        recording = read(path)
        assert all(map(is_ecg, recording.channels, recording.units, strict=True)), path
