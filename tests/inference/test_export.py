import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import medts
from medts.inference import export

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.mark.parametrize("name", ["compact", "ttt", "unet", "delineator"])
@pytest.mark.slow
def test_export_command_matches_predict_windows_at_new_batch_size(run_cli, trained_project, name):
    bundle_directory = trained_project.root / "models" / name
    exit_code, output = run_cli("export", bundle_directory if bundle_directory.exists() else name)
    assert exit_code == 0, output
    assert str(Path(medts.__file__).parent).encode() not in Path(f"{name}.onnx").read_bytes()

    model = medts.load(bundle_directory) if bundle_directory.exists() else medts.load()
    model.device_context = replace(model.device_context, bfloat16=False)
    session, config = onnxruntime.InferenceSession(f"{name}.onnx"), model.manifest.network
    assert json.loads(session.get_modelmeta().custom_metadata_map["medts.manifest"])["classes"] == list(model.classes)
    windows = np.random.default_rng(0).normal(0, 0.05, (7, config.channels, config.samples)).astype(np.float32)
    windows[-1] = 0
    np.testing.assert_allclose(session.run(None, {"windows": windows})[0], model.predict_windows(windows), atol=1e-4)


@pytest.mark.slow
def test_export_command_writes_nothing_if_verification_fails(run_cli, trained_project, monkeypatch):
    monkeypatch.setattr(export, "TOLERANCE", -1)
    exit_code, output = run_cli("export", trained_project.root / "models" / "compact", "--out", "model.onnx")
    assert (exit_code, Path("model.onnx").exists()) == (1, False)
    assert "found a difference" in output


def test_export_command_reports_install_command_for_missing_extra(run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    exit_code, output = run_cli("export", "delineator")
    assert exit_code == 1
    assert "pip install" in output and "[onnx]" in output
