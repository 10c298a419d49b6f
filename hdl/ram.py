"""The two kinds of memory that the engine is built from. Neither has initial contents."""

from typing import Any

from amaranth import Module
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from polyplus.hdl.parts import Unit

# Tells yosys that nothing depends on a read of the address being written, which saves logic.
_NO_COLLISIONS: Any = {"no_rw_check": 1}


class SinglePortRam(Unit):
    """One read or write a cycle. Latency: 1 cycle. `read_data` is undefined after a write.

    A platform with a method `single_port_ram(ram)` may return its own implementation, or None.
    """

    def __init__(self, *, width: int, depth: int) -> None:
        self.width, self.depth = width, depth
        super().__init__(
            {
                "address": In(range(depth)),
                "write": In(1),
                "write_data": In(width),
                "read_data": Out(width),
            }
        )

    def elaborate(self, platform: object) -> Module:
        vendor: Module | None = getattr(platform, "single_port_ram", lambda ram: None)(self)
        if vendor is not None:
            return vendor
        m = Module()
        m.submodules.ram = ram = DualPortRam(width=self.width, depth=self.depth)
        m.d.comb += [
            ram.write_address.eq(self.address),
            ram.write.eq(self.write),
            ram.write_data.eq(self.write_data),
            ram.read_address.eq(self.address),
            self.read_data.eq(ram.read_data),
        ]
        return m


class DualPortRam(Unit):
    """A read and a write each cycle. Latency: 1 cycle. `write` has a bit for each equal part."""

    def __init__(self, *, width: int, depth: int, parts: int = 1) -> None:
        self.width, self.depth, self.parts = width, depth, parts
        super().__init__(
            {
                "write_address": In(range(depth)),
                "write": In(parts),
                "write_data": In(width),
                "read_address": In(range(depth)),
                "read_data": Out(width),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        cells: Memory = Memory(shape=self.width, depth=self.depth, init=[], attrs=_NO_COLLISIONS)
        m.submodules.cells = cells
        writer, reader = cells.write_port(granularity=self.width // self.parts), cells.read_port()
        m.d.comb += [
            writer.addr.eq(self.write_address),
            writer.en.eq(self.write),
            writer.data.eq(self.write_data),
            reader.addr.eq(self.read_address),
            self.read_data.eq(reader.data),
        ]
        return m
