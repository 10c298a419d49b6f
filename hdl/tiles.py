"""The tile memory: a ring of rows, each the weights of every lane for one step."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from polyplus.engine import Engine
from polyplus.hdl import array
from polyplus.hdl.parts import delayed, register
from polyplus.hdl.ram import DualPortRam
from polyplus.hdl.sequencer import MARKS


def writes(engine: Engine) -> stream.Signature:
    payload = data.StructLayout(
        {
            "row": range(engine.tile_rows),
            "filter": range(engine.filters),
            "part": range(engine.row_parts),
            "weights": data.ArrayLayout(array.weight(engine), engine.load_rate),
        }
    )
    return stream.Signature(payload, always_ready=True)


class Tiles(wiring.Component):
    """Replays the tile from `first_row` for each output. `weights` follow their step's `marks` by
    a cycle, or by two with registered reads."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        super().__init__(
            {
                "write": In(writes(engine)),
                "start": In(1),
                "first_row": In(range(engine.tile_rows)),
                "marks": In(MARKS),
                "weights": Out(array.grid(array.weight(engine), engine.filters, engine.channels)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        engine, write = self.engine, self.write.payload
        parts = engine.filters * engine.row_parts
        m.submodules.ram = ram = DualPortRam(
            width=self.weights.shape().size, depth=engine.tile_rows, parts=parts
        )
        row = Signal.like(self.first_row, reset_less=True)
        with m.If(self.start | self.marks.valid):
            m.d.sync += row.eq(Mux(self.start | self.marks.last_pass, self.first_row, row + 1))
        chosen = Cat(write.part, write.filter)
        enables = Cat(self.write.valid & (chosen == part) for part in range(parts))
        m.d.comb += [
            ram.write.eq(register(m, enables, "enables")),
            ram.write_address.eq(register(m, write.row, "written_row")),
            ram.write_data.eq(register(m, write.weights.as_value(), "written").replicate(parts)),
            ram.read_address.eq(row),
            self.weights.eq(delayed(m, ram.read_data, engine.registered_reads, "weights")),
        ]
        return m
