"""The same engine with multipliers, in about the same logic of an iCE40 UP5K."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from polyplus import boards, synthetic
from polyplus.bench.baseline import DspArray, MultiplierArray
from polyplus.bench.engines import simulated_cycles
from polyplus.bench.tables import Cell, Figure, Table
from polyplus.boards import Board
from polyplus.engine import Engine
from polyplus.hdl.array import Array
from polyplus.hdl.system import System
from polyplus.network import Format, Network, Operator, Shape
from polyplus.synth.build import build
from polyplus.synth.pll import Ice40Pll
from polyplus.synthetic import Spec

_SEEDS = 2
_UNREACHABLE_MHZ = 60  # So that every design is pushed equally hard, with every seed.


class _Design(NamedTuple):
    name: str
    array: type[Array]
    bits: int
    channels: int
    filters: int
    acc_bits: int  # What the benchmark network's sums need.

    @property
    def engine(self) -> Engine:
        return Engine(
            channels=self.channels,
            filters=self.filters,
            outputs=1,
            load_rate=16 // self.bits,
            act_bits=self.bits,
            weight_bits=self.bits,
            stored_bits=self.bits,
            acc_bits=self.acc_bits,
            sum_bits=max(16, self.acc_bits + 1),
        )


_DESIGNS = (
    _Design("LUT multipliers", MultiplierArray, 4, 8, 8, 15),
    _Design("LUT and DSP multipliers", DspArray, 4, 4, 16, 15),
    _Design("⊕", Array, 4, 4, 24, 13),
    _Design("LUT multipliers", MultiplierArray, 8, 4, 4, 24),
    _Design("LUT and DSP multipliers", DspArray, 8, 4, 8, 24),
    _Design("⊕", Array, 8, 4, 12, 17),
)
_EXACT_DOT = replace(_DESIGNS[-1].engine, sum_bits=24)


def _network(bits: int, operator: Operator, kernels: Sequence[int]) -> Network:
    """48 filters a layer, which every array's width divides."""
    specs = [
        Spec(48, (size, size), operator, bits, padding=(size // 2,) * 4, output=Format(bits))
        for size in kernels
    ]
    return synthetic.network(Shape(48, 12, 12), specs, Format(bits))


def _row(name: str, engine: Engine, array: type[Array], network: Network) -> dict[str, Cell]:
    board = replace(boards.get("icebreaker"), clock_mhz=_UNREACHABLE_MHZ)
    system = System(engine, clock_hz=board.clock_hz, baud=board.baud, array=array)
    built = build(board, engine, seeds=_SEEDS, allow_missed_clock=True, system=system)
    clocks = (pll.output_mhz for pll in Ice40Pll.settings(12))
    clock_mhz = max(clock for clock in clocks if clock <= built.fmax_mhz)
    cycles = simulated_cycles(network, engine)
    return {
        "Engine": f"{engine.act_bits} × {engine.weight_bits} bits, {name}",
        "Lanes": engine.lanes,
        "LUTs": built.luts,
        "DSPs": built.dsps,
        "Clock, MHz": Figure(clock_mhz, "g"),
        "Busy": Figure(network.ops / cycles / engine.lanes, ".0%"),
        "G operations/s": Figure(network.ops / cycles * clock_mhz / 1e3, ".2f"),
    }


def compare(_: Sequence[Board]) -> Table:
    """The array alone differs, so the ⊕ engine of each shape is simulated for the cycles."""
    rows = [
        _row(each.name, each.engine, each.array, _network(each.bits, Operator.OPLUS, (3, 3)))
        for each in _DESIGNS
    ]
    # All seven digit planes of a filter must fit the tile memory.
    dots = _network(8, Operator.DOT, (1, 1, 1))
    rows.append(_row("⊕ array, exact dot product", _EXACT_DOT, Array, dots))
    return Table(rows, chart="G operations/s")
