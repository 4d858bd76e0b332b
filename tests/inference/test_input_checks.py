"""Validation and prediction reject the same recordings, for the same causes."""

import json
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import medts
from medts.errors import ChannelError, DataError
from medts.inference.montage import check_model_input, extract_model_windows
from medts.signals.input_checks import Checks
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Recording
from tests.datasets.test_validation import run_validation
from tests.workspaces import DATASET_STAGES, EXPERIMENT_STAGES, Project

pytestmark = pytest.mark.slow

CHANNELS = ("C3", "C4")


@pytest.fixture(scope="module")
def bundle_directory(tmp_path_factory):
    """Train `compact_classifier` on C3 and C4 at 250 Hz, with one threshold changed from its default."""
    dataset = {
        "source": {"name": "simulated_eeg", "subjects": 15, "seconds": 4},
        "preprocessing": {"channels": list(CHANNELS), "rate_hz": 250, "window_samples": 500},
        "checks": {"max_flat_share": 0.2},
    }
    experiment = {"dataset": "eeg", "model": "compact_classifier", "training": {"epochs": 1}}
    params = {"datasets": {"eeg": dataset}, "own_datasets": {}, "experiments": {"compact": experiment}}
    project = Project.create(tmp_path_factory.mktemp("checks") / "workspace", params=params)
    project.run_stages(*DATASET_STAGES, *EXPERIMENT_STAGES)
    return project.root / "models" / "compact"


@pytest.fixture(scope="module")
def model(bundle_directory):
    return medts.load(bundle_directory)


@pytest.fixture(scope="module")
def exports_directory(real_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports")
    with ZipFile(real_data / "device-exports.zip") as archive:
        archive.extractall(directory)
    return directory / "device-exports"


def make_eeg(seed=0, rate_hz=250, sample_count=2500, pole=0.9, **fields):
    """Return two channels of autoregressive noise of about 20 µV. `pole=0` gives white noise."""
    innovations = np.random.default_rng(seed).normal(0, 0.01, (2, sample_count))
    signal = lfilter([1], [1, -pole], innovations).astype(np.float32)
    return replace(Recording(signal, rate_hz, CHANNELS, ("mV", "mV")), **fields)


def scale_eeg(*gains):
    return make_eeg(signal=make_eeg().signal * np.array(gains, np.float32)[:, None])


def make_ecg(rate_hz=250, lead_count=1):
    """Return 20 s of R and S waves at 70 beats per minute."""
    times_s = np.arange(20 * rate_hz) / rate_hz
    phase_s = times_s % (60 / 70)
    lead = np.exp(-(((phase_s - 0.4) / 0.015) ** 2)) - 0.2 * np.exp(-(((phase_s - 0.44) / 0.015) ** 2))
    signal = lead + np.random.default_rng(0).normal(0, 0.004, (lead_count, len(lead)))
    return Recording(signal.astype(np.float32), rate_hz, ("II", "V5", "V6")[:lead_count], ("mV",) * lead_count)


def replace_manifest(manifest, *, amplitude=None, **fields):
    if amplitude is not None:
        fields["network"] = manifest.network.model_copy(update={"amplitude": amplitude})
    return manifest.model_copy(update=fields)


INVALID_RECORDINGS = {
    "1000 times too large": ("units", scale_eeg(1e3, 1e3)),
    "1000 times too small": ("units", scale_eeg(1e-3, 1e-3)),
    "one channel too large": ("units", scale_eeg(1, 1e3)),
    "one channel too small": ("units", scale_eeg(1e-3, 1)),
    "unknown unit": ("units", make_eeg(units=("mV", ""))),
    "0.0025 Hz": ("rate", make_eeg(rate_hz=0.0025)),
    "99 Hz": ("rate", make_eeg(rate_hz=99)),
    "shorter than a window": ("length", make_eeg(sample_count=499)),
    "white noise": ("noise", make_eeg(pole=0)),
    "white noise at 1000 Hz": ("noise", make_eeg(rate_hz=1000, sample_count=10_000, pole=0)),
    "one white channel": ("noise", make_eeg(signal=np.stack([make_eeg().signal[0], make_eeg(pole=0).signal[1]]))),
    "flat channel": ("flat", scale_eeg(1, 0)),
    "clipped": ("clipped", make_eeg(signal=make_eeg().signal.clip(-0.02, 0.02))),
    "mostly missing": ("missing", make_eeg(signal=np.where(np.arange(2500) < 1500, np.nan, make_eeg().signal))),
}


@pytest.mark.parametrize("case", INVALID_RECORDINGS)
def test_predict_rejects_with_the_cause_that_validation_reports(model, case):
    check, recording = INVALID_RECORDINGS[case]
    cohort = {f"valid{index}": make_eeg(100 + index) for index in range(8)}
    result = run_validation(cohort | {"invalid": recording}, max_flat_share=0.2)
    (finding,) = result.exclusions
    assert (finding.record, finding.check) == ("invalid", check)
    with pytest.raises(DataError) as error:
        model.predict(recording)
    assert f"{check}: {finding.detail}" in str(error.value)


@pytest.mark.parametrize("recording", [make_eeg(), make_eeg(rate_hz=100), scale_eeg(0.1, 10)])
def test_predict_accepts_a_valid_recording(model, recording):
    assert model.predict(recording).sum() == pytest.approx(1)


def test_predict_rejects_a_low_rate_without_loading_samples(model):
    stream = replace(make_eeg(rate_hz=20).stream(), load=lambda start, stop: pytest.fail("loaded samples"))
    with pytest.raises(DataError, match="sampling rate is 20 Hz; expected at least 100 Hz"):
        model.predict(stream)


def test_predict_rejects_a_bad_input_channel_and_ignores_another(model):
    with pytest.raises(ChannelError, match="marked bad in the file: C4"):
        model.predict(make_eeg(bad_flags=(False, True)))
    signal = make_eeg().signal[[0, 1, 1]]
    with_bad_o1 = Recording(signal, 250, (*CHANNELS, "O1"), ("mV",) * 3, bad_flags=(False, False, True))
    assert model.predict(with_bad_o1).tolist() == model.predict(make_eeg()).tolist()


def test_check_model_input_uses_the_bundles_thresholds_or_the_defaults(model, caplog):
    stream = make_eeg(signal=make_eeg().signal * (np.arange(2500) >= 750)).stream()
    with pytest.raises(DataError, match="30% flat; the limit is 20%"):
        check_model_input(model.manifest, stream, "a.edf")
    check_model_input(replace_manifest(model.manifest, checks=None), stream, "a.edf")
    assert "a.edf: flat for part of the time: C3 30%, C4 30%" in caplog.text


def test_check_model_input_rejects_a_unit_error_unless_training_kept_uncalibrated_recordings(model):
    stream = scale_eeg(1e3, 1e3).stream()
    with pytest.raises(DataError, match=r"expected an amplitude of 0\.002 to 2 mV"):
        check_model_input(replace_manifest(model.manifest, amplitude=False), stream, "a.edf")
    for checks in (Checks(keep_uncalibrated=True), None):
        check_model_input(replace_manifest(model.manifest, amplitude=False, checks=checks), stream, "a.edf")
    check_model_input(replace_manifest(model.manifest, checks=Checks(swing_range_mv=(1, 500))), stream, "a.edf")


def test_check_model_input_requires_one_valid_channel_with_non_strict_checks(model):
    manifest = replace_manifest(model.manifest, checks=Checks(strict=False))
    for case in ("flat channel", "one white channel", "clipped"):
        check_model_input(manifest, INVALID_RECORDINGS[case][1].stream(), "a.edf")
    for check, recording in {"flat": scale_eeg(0, 0), "noise": make_eeg(pole=0), "units": scale_eeg(1e3, 1e3)}.items():
        with pytest.raises(DataError, match=f"a.edf: {check}: "):
            check_model_input(manifest, recording.stream(), "a.edf")


def test_check_model_input_leaves_flat_and_noisy_leads_to_the_delineator():
    manifest = replace_manifest(medts.load().manifest, amplitude=True)
    recording = make_ecg(lead_count=3)
    recording.signal[0] = np.random.default_rng(0).normal(0, 0.001, 5000)
    recording.signal[1] = recording.signal[1].clip(-0.001, 0.001)
    recording.signal[2, 1000:] = 5
    check_model_input(manifest, recording.stream(), "a.edf")
    with pytest.raises(DataError, match="clipped: channel V5"):
        check_model_input(manifest, recording.stream().select_channels([1]), "a.edf")
    for gain in (1e-3, 1e3):
        with pytest.raises(DataError, match="units: "):
            check_model_input(manifest, replace(make_ecg(), signal=gain * make_ecg().signal).stream(), "a.edf")


def get_beat_starts_s(model, source):
    preprocessing = Preprocessing(channels=("II",), window_samples=300, align="beats")
    manifest = replace_manifest(model.manifest, preprocessing=preprocessing)
    return np.concatenate([starts_s for starts_s, _ in extract_model_windows(manifest, source, None, {})])


@pytest.mark.parametrize(("rate_hz", "gap_start_s", "gap_stop_s"), [(250, 7.66, 9.66), (500, 3, 3.1), (360, 0, 2.1)])
def test_extract_model_windows_omits_only_the_beats_beside_a_gap(model, rate_hz, gap_start_s, gap_stop_s):
    recording = make_ecg(rate_hz)
    all_starts_s = get_beat_starts_s(model, recording)
    recording.signal[:, round(gap_start_s * rate_hz) : round(gap_stop_s * rate_hz)] = np.nan
    expected_starts_s = all_starts_s[(all_starts_s + 1.2 <= gap_start_s) | (all_starts_s >= gap_stop_s)]
    assert len(expected_starts_s) >= 19
    np.testing.assert_allclose(get_beat_starts_s(model, recording), expected_starts_s, atol=0.009)


def test_validation_reports_no_window_if_every_beat_touches_a_gap():
    recording = make_ecg()
    recording.signal[:, np.arange(5000) % 300 < 20] = np.nan
    preprocessing = Preprocessing(channels=("II",), align="beats")
    result = run_validation({"gaps": recording}, windows=preprocessing)
    assert [finding.check for finding in result.exclusions if finding.record == "gaps"] == ["no window"]


def test_extract_model_windows_omits_the_gap_in_the_exported_file(model, exports_directory):
    gap = json.loads((exports_directory / "expected.json").read_text())["gap_in_beat.csv"]["gap"]
    starts_s = get_beat_starts_s(model, exports_directory / "gap_in_beat.csv")
    assert len(starts_s) >= 15
    assert ((starts_s + 1.2 <= gap["start_s"]) | (starts_s >= gap["stop_s"])).all()


def test_classify_writes_no_row_for_the_invalid_exported_files(run_cli, bundle_directory, exports_directory):
    valid_path = exports_directory / "channels" / "eeg_ecg_eog.edf"
    paths = exports_directory / "classify", exports_directory / "channels" / "bad_raw.fif", valid_path
    exit_code, output = run_cli("classify", *paths, "--model", bundle_directory, "--out", "out.csv")
    assert exit_code == 1
    assert "unit_error.edf: units: uncalibrated: channel C4 has a typical swing of 175 mV" in output
    assert "rate_0_0025.edf: rate: the sampling rate is 0.0025 Hz" in output
    assert "white_noise.edf: noise: " in output
    assert "bad_raw.fif: a required channel is marked bad in the file: C4" in output
    assert [Path(name).name for name in pl.read_csv("out.csv")["file"]] == [valid_path.name]
