"""The dividers against icepll and ecppll, the calculators of the people who mapped these chips."""

import re

import pytest

from polyplus.boards import Family
from polyplus.errors import PolyplusError
from polyplus.synth import jobs
from polyplus.synth.pll import Ecp5Pll, Ice40Pll, exact


def calculated(family, line, folder):
    jobs.run(jobs.yowasp(family, f"{line} -f pll.v"), folder / "log")
    found = re.findall(r"\.(\w+)\((?:\d+'b([01]+)|(\d+))\)", (folder / "pll.v").read_text())
    return {name: int(binary, 2) if binary else int(decimal) for name, binary, decimal in found}


@pytest.mark.parametrize(
    ("source", "clock"),
    [(12, 24), (12, 36), (12, 40.5), (12, 42.75), (12, 48), (48, 72), (100, 50)],
)
def test_ice40_dividers_are_icepll_s(source, clock, tmp_path):
    pll = exact(Ice40Pll.settings(source), clock)
    expected = calculated(Family.ICE40, f"icepll -i {source} -o {clock} -m", tmp_path)
    assert (pll.divr, pll.divf, pll.divq, pll.filter_range) == tuple(
        expected[name] for name in ("DIVR", "DIVF", "DIVQ", "FILTER_RANGE")
    )


@pytest.mark.parametrize("clock", [50, 75, 90, 100, 112.5, 125])
def test_ecp5_dividers_are_ecppll_s(clock, tmp_path):
    pll = exact(Ecp5Pll.settings(25), clock)
    expected = calculated(Family.ECP5, f"ecppll -i 25 -o {clock}", tmp_path)
    assert (pll.input_div, pll.feedback_div, pll.output_div) == tuple(
        expected[name] for name in ("CLKI_DIV", "CLKFB_DIV", "CLKOP_DIV")
    )


@pytest.mark.parametrize(("clock", "nearest"), [(40, "39.75"), (1, "16.125"), (float("nan"), "")])
def test_a_clock_that_cannot_be_made_is_refused_with_the_nearest(clock, nearest):
    with pytest.raises(PolyplusError, match=f"nearest is {nearest}"):
        exact(Ice40Pll.settings(12), clock)
