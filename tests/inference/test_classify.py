from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest

import medts
from medts.errors import ChannelError, ConfigError, DataError
from medts.evaluation.classification import ClassificationEvaluator
from medts.inference import pooling
from medts.schemas import PREDICTIONS
from medts.signals.channels import canonicalise_channel
from medts.signals.readers import find_recordings
from tests.signals.writers import make_edf_signal, write_edf

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def raw_paths(trained_project, tmp_path_factory):
    """Return the paths of the raw recordings that the models were trained and evaluated on."""
    directory = tmp_path_factory.mktemp("raw")
    with ZipFile(trained_project.paths.dataset("eeg").raw / "files.zip") as archive:
        archive.extractall(directory)
    return find_recordings([directory])[0]


@pytest.fixture(scope="module")
def compact_bundle(trained_project):
    return trained_project.root / "models" / "compact"


@pytest.fixture(scope="module")
def model(compact_bundle):
    return medts.load(compact_bundle)


@pytest.fixture
def recording(raw_paths):
    recording = medts.read(raw_paths[0])
    return replace(recording, channels=tuple(map(canonicalise_channel, recording.channels)))


@pytest.mark.parametrize("name", ["compact", "ttt"])
def test_classify_command_matches_evaluation_probabilities(run_cli, trained_project, raw_paths, name, monkeypatch):
    monkeypatch.setattr(pooling, "MAX_PENDING_VALUES", 20_000)  # The pool flushes after several files.
    bundle_directory = trained_project.root / "models" / name
    predictions = PREDICTIONS.read(trained_project.paths.experiment(name).predictions)
    classes, rows = medts.load(bundle_directory).classes, predictions.filter(split="test").sort("record", "start_s")
    expected = ClassificationEvaluator(predictions, classes).compute_predictions(rows, calibrated=True).probabilities
    paths = [path for path in raw_paths if path.stem in rows["record"]]

    assert run_cli("classify", *paths, "--model", bundle_directory, "--out", "windows.csv", "--per-window")[0] == 0
    windows = pl.read_csv("windows.csv")
    assert windows.columns == ["file", "start_s", "label", *(f"p_{label}" for label in classes)]
    assert windows["start_s"].to_list() == rows["start_s"].to_list()
    np.testing.assert_allclose(windows[:, 3:], expected, atol=1e-6)

    assert run_cli("classify", *paths, "--model", bundle_directory, "--out", "recordings.csv")[0] == 0
    expected_means, actual = expected.reshape(len(paths), -1, len(classes)).mean(1), pl.read_csv("recordings.csv")
    np.testing.assert_allclose(actual[:, 3:], expected_means, atol=1e-6)
    assert actual["label"].to_list() == [classes[index] for index in expected_means.argmax(1)]


def test_predict_matches_channels_by_name(model, raw_paths, recording):
    names = ("SpO2", *(f"EEG {name.upper()}-REF" for name in recording.channels[::-1]))
    signal = np.vstack([recording.signal[:1], recording.signal[::-1]])
    shuffled = medts.Recording(signal, recording.rate_hz, names, ("%", *recording.units))
    assert model.predict(shuffled).tolist() == model.predict(raw_paths[0]).tolist()
    assert model.predict(shuffled).sum() == pytest.approx(1)


def test_predict_requires_rename_for_placeholder_channel(model, recording):
    first_channel, *other_channels = recording.channels
    unnamed = replace(recording, channels=("ch1", *other_channels))
    with pytest.raises(ChannelError, match=f"missing channel {first_channel}; .*map it"):
        model.predict(unnamed)
    assert model.predict(unnamed, rename={"CH1": first_channel}).tolist() == model.predict(recording).tolist()


def test_predict_requires_unit_only_if_model_uses_amplitude(trained_project, model, recording):
    uncalibrated = replace(recording, signal=1024 * recording.signal, units=("",) * len(recording.units))
    with pytest.raises(DataError, match="uses amplitude"):
        model.predict(uncalibrated)
    scale_invariant_model = medts.load(trained_project.root / "models" / "ttt")
    assert scale_invariant_model.predict(uncalibrated) == pytest.approx(
        scale_invariant_model.predict(recording), abs=1e-3
    )


def test_predict_per_window_omits_windows_that_overlap_gap(model, recording):
    all_starts_s, _ = model.predict_per_window(recording)
    recording.signal[0, 10:60] = np.nan
    assert model.predict_per_window(recording)[0].tolist() == all_starts_s[1:].tolist()


def test_predict_rejects_short_or_flat_recording(model, recording):
    with pytest.raises(DataError, match=r"length: the duration is 0\.1 s; expected at least 1 s"):
        model.predict(replace(recording, signal=recording.signal[:, :20]))
    with pytest.raises(DataError, match="flat: channel Fp1 is 100% flat"):
        model.predict(replace(recording, signal=0 * recording.signal))


def test_predict_per_window_rejects_delineator(recording):
    with pytest.raises(ConfigError, match="expected a model for classification"):
        medts.load().predict_per_window(recording)


def test_classify_command_reports_each_invalid_file_and_continues(run_cli, compact_bundle, recording):
    def write_recording(name, channels, signal):
        traces = [
            make_edf_signal(channel, np.round(1000 * values), int(recording.rate_hz))
            for channel, values in zip(channels, signal, strict=True)
        ]
        return write_edf(Path(name), traces)

    first_channel, *other_channels = recording.channels
    paths = [
        write_recording("=1+1.edf", ["ch1", *other_channels], recording.signal),
        write_recording("missing_channel.edf", other_channels, recording.signal[1:]),
        write_recording("flat.edf", recording.channels, np.vstack([0 * recording.signal[:1], recording.signal[1:]])),
        write_recording("partly_flat.edf", recording.channels, recording.signal * (np.arange(800) >= 200)),
    ]
    exit_code, output = run_cli(
        "classify", *paths, "--model", compact_bundle, "--out", "new/out.csv", "--rename-channels.ch1", first_channel
    )
    assert exit_code == 1
    assert f"error: missing_channel.edf: missing channel {first_channel};" in output
    assert f"error: flat.edf: flat: channel {first_channel} is 100% flat" in output
    assert f"warning: partly_flat.edf: flat for part of the time: {first_channel} 25%" in output
    assert pl.read_csv("new/out.csv")["file"].to_list() == ["'=1+1.edf", "partly_flat.edf"]


def test_classify_command_does_not_overwrite_recording(run_cli, compact_bundle):
    Path("signal.csv").write_text(text := "time,Fz\n0,1\n")
    assert run_cli("classify", "signal.csv", "--model", compact_bundle, "--out", "./signal.csv")[0] == 1
    assert Path("signal.csv").read_text() == text
