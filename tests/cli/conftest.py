import json
from types import SimpleNamespace

import pytest

from polyplus.cli import main
from polyplus.images import draw_digits


@pytest.fixture
def polyplus(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        data = json.loads(out) if out and "--json" in arguments else None
        return SimpleNamespace(status=status, out=out, err=err, json=data)

    return run


@pytest.fixture
def digits(tmp_path):
    draw_digits(tmp_path / "digits")
    return tmp_path / "digits"
