"""A wheel must hold all that the checkout runs from."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[1]
FOLDERS = {"src/polyplus": "polyplus"} | {
    n: f"polyplus/{n}" for n in ("golden", "hdl", "sim", "synth")
}


def test_a_wheel_is_complete_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    expected = set()
    for folder, package in FOLDERS.items():
        copy = source / folder
        shutil.copytree(ROOT / folder, copy, ignore=shutil.ignore_patterns("__pycache__"))
        expected |= {f"{package}/{p.relative_to(copy)}" for p in copy.rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    script = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", script], cwd=source, check=True, capture_output=True)
    with ZipFile(*source.glob("dist/*.whl")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(site)

    command = [sys.executable, "-v", "-m", "polyplus", "estimate", "mnist"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True
    )
    assert str(site / "polyplus/synth") in result.stderr
    assert not any(str(ROOT / folder) in result.stderr for folder in FOLDERS)
