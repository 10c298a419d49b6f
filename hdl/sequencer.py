"""The loops of one instruction, and the map addresses that they visit."""

from typing import Any

from amaranth import Cat, Const, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from polyplus import isa, pipeline
from polyplus.engine import Engine
from polyplus.hdl.parts import Unit, below, delayed, loop, register, struct

# A step ends a sum when `last` is set. The other marks count only then.
MARKS = data.StructLayout({"valid": 1, "last": 1, "last_pass": 1, "last_in_pool": 1, "final": 1})

# Innermost first. `words` and `maps` exist only with the `gather` option.
_SUM_LOOPS = ("words", "taps", "kernel_rows", "maps")
_OUTPUT_LOOPS = ("passes", "pool_columns", "pool_rows", "columns", "rows")


def read(engine: Engine) -> data.StructLayout:
    """Every bank reads `address`. Pixel p takes bank `p + rotation`, or zero if not `inside`."""
    return data.StructLayout(
        {
            "address": engine.map_address_bits,
            "rotation": range(engine.pixels),
            "inside": engine.pixels,
        }
    )


class Sequencer(Unit):
    """Gives one step each cycle that `advance` is high, from `pipeline.address_latency` + 1 such
    cycles after `start`. `next_marks` belongs to the step after the one on offer."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        super().__init__(
            {
                "instruction": In(struct(isa.instruction(engine))),
                "start": In(1),
                "advance": In(1),
                "read": Out(read(engine)),
                "marks": Out(MARKS),
                "next_marks": Out(MARKS),
            }
        )

    def elaborate(self, platform: object) -> Any:
        m = Module()
        op = self.instruction
        active = Signal()

        turns: dict[str, Value] = {}
        ends: dict[str, Value] = {}
        turn: Value = Const(1)
        sum_loops = [name for name in _SUM_LOOPS if name in op.shape().members]
        for name in (*sum_loops, *_OUTPUT_LOOPS):
            turns[name] = turn
            turn = ends[name] = turn & loop(m, op[name], turn=turn, restart=~active, name=name)
        m.d.sync += active.eq(self.start | active & ~ends["rows"])

        marks = Cat(
            active, *(ends[name] for name in (sum_loops[-1], "passes", "pool_rows", "rows"))
        )
        latency = pipeline.address_latency(self.engine)
        m.d.comb += self.next_marks.eq(delayed(m, marks, latency - 1, "marks", reset=True))
        m.d.sync += self.marks.eq(self.next_marks)

        def offset(name: str, step: Value, bits: int) -> Value:
            """What one loop has added so far."""
            bits = min(bits, len(step) + max(1, len(op[name]) - 1))
            total = Signal(bits, name=f"{name}_offset", reset_less=True)
            with m.If(turns[name] | ~active):
                m.d.sync += total.eq(Mux(ends[name] | ~active, 0, total + step))
            return total

        def position(axis: str, start: Value, steps: dict[str, Value]) -> Any:
            bits = len(start)
            kernel, pool, output = (offset(name, step, bits) for name, step in steps.items())
            tap = register(m, start + kernel, f"{axis}_tap", bits)
            return register(m, tap + register(m, pool + output, f"{axis}_window", bits), axis, bits)

        column = position(
            "column",
            op.first_column,
            {"taps": op.tap_step, "pool_columns": op.pool_column_step, "columns": op.column_step},
        )
        row_step = op.kernel_row_step if self.engine.gather else op.row_words
        row = position(
            "row",
            op.first_row,
            {"kernel_rows": row_step, "pool_rows": op.pool_row_step, "rows": op.row_step},
        )
        source = op.source
        if self.engine.gather:  # These loops move within a pixel, so no border can stop them.
            bits = len(source)
            within = offset("words", Const(1), bits) + offset("maps", op.map_step, bits)
            source += register(m, within, "within_pixel", bits)
            source = delayed(m, source[:bits], latency - 2, "source")
        self._locate(m, column, row, source)
        return EnableInserter(self.advance)(m)

    def _locate(self, m: Module, column: Value, row: Value, source: Value) -> None:
        """A position before the map's start has wrapped around, so it too is past the end."""
        op, bits = self.instruction, self.engine.map_address_bits
        band_bits = isa.band_bits(self.engine)
        band: Value = Cat()
        for place in reversed(range(band_bits)):  # Long division of the row by the band's size.
            rest = row - (op.band_words << place)
            band = register(m, Cat(~rest[-1], band), f"band_{place}")
            row = register(m, Mux(rest[-1], row, rest), f"row_in_band_{place}", bits + place)
        column = delayed(m, column, band_bits, "column")

        in_row = register(m, below(column, op.row_words), "in_row")
        before_end = register(m, below(row, op.end_row), "before_end")
        m.d.sync += self.read.address.eq(register(m, row + column, "offset", bits) + source)
        if not band_bits:
            m.d.sync += self.read.inside.eq(in_row & before_end)
            return
        band = register(m, band + op.first_band, "band", len(op.first_band))
        m.d.sync += self.read.rotation.eq(band)
        for p in range(self.engine.pixels):
            bank = (band + p)[: len(band)]
            in_map = Mux(bank == op.last_band, before_end, bank < op.last_band)
            m.d.sync += self.read.inside[p].eq(in_row & in_map)
