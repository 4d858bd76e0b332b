from pathlib import Path

import pytest


@pytest.fixture
def recordings(tmp_path, monkeypatch):
    """An empty `recordings` directory in a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    Path("recordings").mkdir()
    return Path("recordings")
