"""The manual's examples run, page by page, in the demo workspace. `tests/test_docs.py` parses those that cannot."""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

from medts.cli import app
from medts.datasets.simulated.eeg import CHANNELS
from tests.inference.ecg import generate_ecg
from tests.manual import PAGES, find_code_blocks, parse_commands
from tests.own.files import write_edf

pytestmark = pytest.mark.slow

RUNNABLE_COMMAND = re.compile(
    r"(medts|cd|rm data|gto|git (add|commit)|dvc (repro|status|checkout|metrics|remote add)) ?(?!.*://)"
)
"""The rest takes minutes, or needs another machine."""
GIT_IDENTITY = {f"GIT_{role}_{key}": "test@localhost" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """The files that the examples name."""
    folder = tmp_path_factory.mktemp("samples")
    write_edf(folder / "holter.edf", [generate_ecg(20, rate_hz=250)] * 2, ("II", "V5"), unit="mV")
    write_edf(folder / "patient.edf", channels=CHANNELS)
    files = [f"r{number:02}.edf" for number in range(12)]
    for name in files:
        write_edf(folder / "recordings" / name, channels=(*CHANNELS, "ECG1"))
    sheet = pl.DataFrame({"file": files, "subject": range(12), "label": ["AD", "Control"] * 6})
    sheet.write_csv(folder / "labels.csv")
    sheet.rename({"label": "Rhythm"}).write_excel(folder / "labels.xlsx")
    return folder


@pytest.fixture
def reader(study, samples, monkeypatch):
    """Someone who has built the demo, and has those files at hand."""
    shutil.copytree(samples, study.root, dirs_exist_ok=True)
    monkeypatch.chdir(study.root)
    for name, value in study.environment.items():
        monkeypatch.setenv(name, value)
    return study


def find_runnable_commands(page):
    every = (
        words for block in find_code_blocks(page, "sh") if "git clone" not in block for words in parse_commands(block)
    )
    return [words for words in every if RUNNABLE_COMMAND.match(shlex.join(words))]


@pytest.mark.parametrize("page", [page for page in PAGES if find_runnable_commands(page)], ids=lambda page: page.name)
def test_documented_commands_succeed(page, reader, samples, tmp_path):
    built = reader.root
    for words in find_runnable_commands(page):
        words = [re.sub(r"^/(data|mnt)/.*", str(tmp_path), word) for word in words]
        match words:
            case ["cd", folder]:
                os.chdir(shutil.copytree(samples, folder, dirs_exist_ok=True))
                reader.root = Path.cwd()
            case ["dvc", "repro"] if reader.root != built:  # a new workspace would download and train
                assert reader.repro("configure") == ["configure"]
            case ["medts", *arguments]:  # in this process, which has imported everything already
                with pytest.raises(SystemExit) as stop:
                    app(arguments)
                assert not stop.value.code, words
            case ["git" | "gto", *_]:
                reader.run(*words, GIT_CONFIG_COUNT="0", **GIT_IDENTITY)
            case _:
                reader.run(*words)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "python")], ids=lambda page: page.name
)
def test_documented_python_examples_return_valid_results(page, reader):
    names = {"windows": torch.randn(2, 12, 250)}
    exec("import medts", names)
    for block in find_code_blocks(page, "python"):
        prepared = np.random.default_rng(0).normal(size=(2, len(CHANNELS), 128))
        names["array"] = prepared if "predict_windows" in block else generate_ecg(10)
        exec(compile(block, page.name, "exec"), names)
    if "beats" in names:
        assert names["beats"].columns[0] == "lead"
    if page.name == "README.md":  # Other pages use the demo's delineator, which is barely trained here.
        assert names["beats"]["r_peak_s"].count() > 10
    if "probabilities" in names:
        assert names["probabilities"].shape == (len(names["starts_s"]), len(names["model"].classes))
        np.testing.assert_allclose(names["probabilities"].sum(1), 1, atol=1e-5)
    if "recording" in names:
        assert names["recording"].signal.shape == (2, 20 * 250)
