import pytest

from polyplus.synth import netlist


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """An empty build cache."""
    folder = tmp_path / "build cache"
    folder.mkdir()
    monkeypatch.setattr(netlist, "cache_dir", lambda name: folder)
    return folder
