"""Test stored files of each format, written from simulated data. Later versions must read them: never regenerate."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import medts
from medts import models, schemas
from medts.datasets.split_history import PartitionAssignment
from medts.datasets.store import SignalStore
from medts.datasets.summaries import Cohort, ValidationSummary, WindowShape
from medts.layout import Workspace
from medts.registry.audit import audit_model

FORMAT_1 = Workspace(Path(__file__).with_name("1"))
GOLDEN = json.loads((FORMAT_1.root / "recorded.json").read_bytes())
TABLES = {table.name: table for table in vars(schemas).values() if isinstance(table, schemas.Table)}
ECG_PATHS = FORMAT_1.dataset("ecg")


def hash_values(values):
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def read_predictions(experiment, record):
    return schemas.PREDICTIONS.read(FORMAT_1.experiment(experiment).predictions).filter(record=record)


@pytest.mark.parametrize("path", GOLDEN["tables"])
def test_table_read_returns_golden_values(path):
    expected = GOLDEN["tables"][path]
    rows = TABLES[expected["table"]].read(FORMAT_1.root / path).select(expected["columns"].split()).rows()
    assert (len(rows), hash_values(rows)) == (expected["rows"], expected["values"])


def test_every_table_has_golden_file():
    assert {expected["table"] for expected in GOLDEN["tables"].values()} == set(TABLES)


@pytest.mark.parametrize("format_number", range(1, schemas.SIGNALS.format + 1))
def test_signal_store_returns_raw_signal_in_each_format(format_number):
    store = SignalStore(Workspace(FORMAT_1.root.with_name(str(format_number))).dataset("ecg").signals)
    recording = medts.read(FORMAT_1.root / "recordings" / "sim000.hea")
    stream = store.open_stream("sim000", recording.signal.shape[1], recording.rate_hz, recording.channels, "mV")
    np.testing.assert_allclose(np.hstack([signal for _, signal in stream.chunks()]), recording.signal, atol=1e-6)


def test_load_reads_format_1_summaries():
    assert Cohort.load(ECG_PATHS.cohort).task == "delineation"
    assert (
        ValidationSummary.load(ECG_PATHS.validation).used == len(PartitionAssignment.load(ECG_PATHS.places).parts) == 5
    )
    assert WindowShape.load(ECG_PATHS.shape).preprocessing.window_samples == 512


@pytest.mark.parametrize("name", ["classifier", "ttt"])
def test_predict_per_window_reproduces_stored_probabilities(name):
    model = medts.load(FORMAT_1.experiment(name).bundle)
    logits = np.array(read_predictions(name, "sim009")["logits"].to_list())
    _, actual = model.predict_per_window(FORMAT_1.root / "recordings" / "sim009.edf")
    np.testing.assert_allclose(np.log(actual), np.log(softmax(logits / model.manifest.temperature, 1)), atol=2e-3)


def test_predict_windows_reproduces_stored_wave_classes():
    windows = np.load(ECG_PATHS.window_files("test", 0).signals)
    actual = medts.load(FORMAT_1.experiment("delineator").bundle).predict_windows(windows).argmax(1)
    assert actual.tolist() == read_predictions("delineator", "sim000")["predicted"].to_list()


def test_audit_model_verifies_format_1_bundle_and_returns_role(tmp_path):
    workspace = Workspace(shutil.copytree(FORMAT_1.root, tmp_path / "workspace"))
    (workspace.root / "dvc.yaml").touch()
    result = audit_model(str(workspace.experiment("classifier").bundle), "sim009")
    assert (result.failed_checks, result.role.role) == ([], "test")


@pytest.mark.parametrize("name", GOLDEN["weights"])
def test_build_preserves_weight_names_and_shapes(name):
    channels = 1 if models.MODELS[name].task == "delineation" else 4
    network_config = models.NetworkConfig(
        name=name, options={}, channels=channels, samples=256, classes=4, amplitude=False
    )
    shapes = sorted((key, list(value.shape)) for key, value in network_config.build().state_dict().items())
    assert hash_values(shapes) == GOLDEN["weights"][name]
