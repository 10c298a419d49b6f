"""The whole flow, with the one full-size build of the test suite."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from filelock import FileLock

from polyplus import boards, synthetic, tools
from polyplus.network import Shape
from polyplus.synth import jobs
from polyplus.synthetic import Spec


def test_the_demo_proves_and_builds_an_engine_that_other_models_share(polyplus, monkeypatch):
    result = polyplus("demo", "--json")
    assert result.status == 0, result.err
    demo, board = result.json, boards.get("icebreaker")
    assert [each["label"] for each in demo["predictions"]] == list(range(10))
    assert (demo["mismatches"], demo["cycles"]) == (0, demo["predicted_cycles"])
    assert (demo["dsps"], demo["seed"]) == (0, board.seed)
    assert demo["lanes"] >= 64 and demo["fmax_mhz"] >= demo["clock_mhz"] >= 36
    assert all(Path(demo[key]).stat().st_size for key in ("program", "verilog", "bitstream"))

    synthetic.network(Shape(3, 9, 7), [Spec(5)]).save("other.safetensors")
    monkeypatch.setattr(jobs, "started", lambda *_: pytest.fail("a program was started"))
    other = polyplus("build", "other.safetensors", "-o", "other", "--json").json
    assert Path(other["bitstream"]).read_bytes() == Path(demo["bitstream"]).read_bytes()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_demo_stops_its_build(stop, tmp_path):
    (tmp_path / "tools").symlink_to(tools.prefix().parent)
    demo = subprocess.Popen(
        [sys.executable, "-m", "polyplus", "demo"],
        cwd=tmp_path,
        env=os.environ | {"POLYPLUS_CACHE": str(tmp_path)},
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    )
    while demo.poll() is None and not list(tmp_path.glob("builds/*/yosys.log")):
        time.sleep(0.05)
    demo.send_signal(stop)
    message = demo.communicate(timeout=60)[1]
    assert demo.returncode == 130 and "Traceback" not in message
    (log,) = tmp_path.glob("builds/*/yosys.log")
    with FileLock(log.with_name("lock"), timeout=0):
        assert not [*tmp_path.rglob("*.bin"), *tmp_path.rglob(".partial-*")]
