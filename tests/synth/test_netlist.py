"""The iCEBreaker's synthesised netlist, made of yosys's cell models, classifies over its pins."""

import subprocess

import pytest
from networks import random_inputs

from polyplus import boards, model_file, tools
from polyplus.host.driver import Driver
from polyplus.sim import builds
from polyplus.sim.virtual import VirtualPort
from polyplus.synth.netlist import synthesise

# The PLL has no model, and the pads' is three-state, which Verilator is not.
_STAND_INS = """
module SB_PLL40_PAD #(parameter FEEDBACK_PATH = 0, DIVR = 0, DIVF = 0, DIVQ = 0, FILTER_RANGE = 0)
    (input PACKAGEPIN, RESETB, BYPASS, output PLLOUTGLOBAL, LOCK);
  assign PLLOUTGLOBAL = PACKAGEPIN, LOCK = RESETB;
endmodule
module SB_IO #(parameter [5:0] PIN_TYPE = 0, parameter IO_STANDARD = 0, PULLUP = 0)
    (inout PACKAGE_PIN, input D_OUT_0, OUTPUT_ENABLE, CLOCK_ENABLE, output D_IN_0);
  if (PIN_TYPE[5:2]) assign PACKAGE_PIN = D_OUT_0; else assign D_IN_0 = PACKAGE_PIN;
endmodule
"""
_WRAPPER = """
module polyplus_system(input clk, rst, rx, output tx, ready, busy, fault);
  wire clk_pad = clk, rx_pad = rx;
  top top(.clk12_0__io(clk_pad), .uart_0__rx__io(rx_pad), .uart_0__tx__io(tx));
endmodule
"""


@pytest.mark.slow
def test_the_netlist_classifies_from_junk_memory(tmp_path, monkeypatch):
    board, yosys = boards.get("icebreaker"), tools.require("yosys")
    (tmp_path / "top.json").symlink_to(synthesise(board, board.engine).folder / "top.json")
    (tmp_path / "pads.v").write_text(_STAND_INS)
    script = "read_json top.json; techmap -map pads.v; opt_clean -purge; deminout; splitnets"
    command = [yosys, "-q", "-p", f"{script}; write_verilog -noattr cells.v"]
    subprocess.run(command, cwd=tmp_path, check=True)
    models = (yosys.resolve().parents[1] / "share/yosys/ice40/cells_sim.v").read_text()
    parts = ["`define NO_ICE40_DEFAULT_ASSIGNMENTS\n", models, (tmp_path / "cells.v").read_text()]
    (tmp_path / "system.v").write_text("".join([*parts, _WRAPPER]))
    monkeypatch.setattr(builds, "system_verilog", lambda *_: tmp_path / "system.v")

    network = model_file.load("mnist")
    x = random_inputs(network, 2)
    with VirtualPort(board.engine, clock_hz=board.clock_hz, baud=board.baud) as port:
        usual, port.timeout = port.timeout, 50e-6
        assert not port.read()  # Lets the power-on reset end. A retry would take a million cycles.
        port.timeout = usual
        assert (Driver(port, network)(x) == network(x)).all()
