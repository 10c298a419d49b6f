"""The tile memory: a ring of rows, each the weights of every lane for one step."""

from amaranth import Cat, Module
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from polyplus.engine import Engine
from polyplus.hdl import array
from polyplus.hdl.parts import Unit, counter, delayed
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


class Tiles(Unit):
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
        restart = self.start | self.marks.valid & self.marks.last_pass
        row = counter(m, self.first_row, restart=restart, step=self.marks.valid, name="row")
        registers, weights = engine.registered_reads, write.weights.as_value()
        chosen = Cat(write.part, write.filter)
        enables = Cat(self.write.valid & (chosen == part) for part in range(parts))
        m.d.comb += [
            ram.write.eq(delayed(m, enables, registers, "enables")),
            ram.write_address.eq(delayed(m, write.row, registers, "written_row")),
            ram.write_data.eq(delayed(m, weights, registers, "written").replicate(parts)),
            ram.read_address.eq(row),
            self.weights.eq(delayed(m, ram.read_data, registers, "weights")),
        ]
        return m
