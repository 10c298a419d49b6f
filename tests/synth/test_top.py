"""The traps of real boards that a simulation of the engine does not show."""

import json
import re

import pytest
from amaranth import ClockDomain, Module
from amaranth.sim import Simulator
from synth_toys import Toy

from polyplus import boards
from polyplus.synth.netlist import sources, synthesise
from polyplus.synth.top import PowerOnReset

# From the makers' own constraint files: icebreaker.pcf, and ulx3s_v20.lpf and ulx3s_v316.lpf.
ICEBREAKER = {"clk12": "35", "rx": "6", "tx": "9", "led_0": "11", "led_1": "37"}
ULX3S = {"clk25": "G2", "rx": "M1", "tx": "L4", "led_0": "B2", "led_1": "C2", "led_2": "C1"}
ULX3S |= {"io[0]": "L2", "io[1]": "F1"}


@pytest.mark.parametrize("name", boards.BOARDS)
def test_only_the_right_pins_are_used(name):
    files = sources(boards.get(name), Toy())
    if name == "icebreaker":
        expected, pins = ICEBREAKER, re.findall(r"set_io (\S+) (\S+)", files["top.pcf"])
    else:
        expected, pins = ULX3S, re.findall(r'COMP "(\S+)" SITE "(\S+)"', files["top.lpf"])
    assert len(pins) == len(expected)
    for signal, pin in expected.items():
        assert [site for port, site in pins if signal in port] == [pin]


def test_the_ice40_pll_is_on_its_pad_and_out_of_reset(builds):
    board = boards.get("icebreaker")
    netlist = synthesise(board, board.engine, system=Toy())
    top = json.loads((netlist.folder / "top.json").read_text())["modules"]["top"]
    (pll,) = (cell for cell in top["cells"].values() if cell["type"] == "SB_PLL40_PAD")
    assert pll["connections"]["PACKAGEPIN"] == top["ports"]["clk12_0__io"]["bits"]
    assert (pll["connections"]["RESETB"], pll["connections"]["BYPASS"]) == (["1"], ["0"])
    divr, divf, divq = (int(pll["parameters"][name], 2) for name in ("DIVR", "DIVF", "DIVQ"))
    assert 12 / (divr + 1) * (divf + 1) / 2**divq == board.clock_mhz


@pytest.mark.parametrize("clock_mhz", [24, 34.1, 40.5, 100])
def test_reset_lasts_15_us_past_each_lock(clock_mhz):
    m = Module()
    m.domains.power_on = ClockDomain(reset_less=True)
    m.submodules.timer = timer = PowerOnReset(clock_mhz)

    async def bench(ctx):
        assert ctx.get(timer.reset)
        for _ in range(2):
            ctx.set(timer.locked, 0)
            await ctx.tick("power_on").repeat(5000)
            ctx.set(timer.locked, 1)
            levels = [(await ctx.tick("power_on").sample(timer.reset))[-1] for _ in range(5000)]
            held = levels.index(0)
            assert 15 <= held / clock_mhz <= 31
            assert not any(levels[held:])

    simulator = Simulator(m)
    simulator.add_clock(1e-6, domain="power_on")
    simulator.add_testbench(bench)
    simulator.run()
