"""The feature map memory: who has its one port, and the operands that it gives the array."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from polyplus import pipeline
from polyplus.engine import Engine
from polyplus.hdl import array, ports, sequencer
from polyplus.hdl.parts import Unit, delayed, register
from polyplus.hdl.ram import SinglePortRam


class PortArbiter(Unit):
    """Gives each cycle to a write, else to the host if it is owed a slot, else to the sequencer.

    The host's slots pass whether it uses them or not, so it cannot change the cycle count.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        super().__init__(
            {
                "start": In(1),
                "write_next": In(1),
                "marks": In(sequencer.MARKS),
                "next_marks": In(sequencer.MARKS),
                "advance": Out(1),
                "host_turn": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ends_sum = self.advance & self.marks.valid & self.marks.last
        running = Signal()
        m.d.sync += running.eq(self.start | running & ~(ends_sum & self.marks.final))

        timer = Signal(range(pipeline.HOST_SLOT_PERIOD), reset_less=True)
        m.d.sync += timer.eq(Mux(running, timer + 1, 0))
        owed = Signal()
        due = timer == pipeline.HOST_SLOT_PERIOD - 2
        m.d.sync += owed.eq(running & (due | owed & self.write_next))

        spacing = pipeline.sum_spacing(self.engine)
        wait = Signal(range(-1, spacing - 2), init=-1)
        with m.If(ends_sum):
            m.d.sync += wait.eq(spacing - 3)
        with m.Elif(~wait[-1]):
            m.d.sync += wait.eq(wait - 1)
        last_is_next = Mux(
            self.advance,
            self.next_marks.valid & self.next_marks.last,
            self.marks.valid & self.marks.last,
        )
        too_soon = last_is_next & (ends_sum | ~wait[-1])

        m.d.sync += [
            self.advance.eq(~self.write_next & ~owed & ~too_soon),
            self.host_turn.eq(~self.write_next & (owed | ~running)),
        ]
        return m


class Maps(Unit):
    """One bank for each pixel. `activations` follow `read` by `pipeline.operand_latency`."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        super().__init__(
            {
                "read": In(sequencer.read(engine)),
                "write": In(ports.trace(engine)),
                "host": In(stream.Signature(ports.host_access(engine), always_ready=True)),
                "host_turn": In(1),
                "word": Out(engine.map_word_bits),
                "word_valid": Out(1),
                "oplus": In(1),
                "signed": In(1),
                "activations": Out(
                    array.grid(array.activation(engine), engine.pixels, engine.channels)
                ),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        engine, host, write = self.engine, self.host.payload, self.write
        host_bank = host.address[engine.map_address_bits :][: len(self.read.rotation)]
        asked = self.host.valid & self.host_turn & ~host.model
        chosen = Mux(
            write.valid, write.address, Mux(self.host_turn, host.address, self.read.address)
        )
        address = register(m, chosen, "address", engine.map_address_bits)

        words = []
        for b in range(engine.pixels):
            bank = SinglePortRam(width=engine.map_word_bits, depth=engine.map_words)
            m.submodules[f"bank{b}"] = bank
            writing = write.valid | asked & host.write & (host_bank == b)
            written = Mux(write.valid, write.words[b], host.data)
            m.d.comb += [
                bank.address.eq(address),
                bank.write.eq(register(m, writing, f"bank{b}_writing")),
                bank.write_data.eq(register(m, written, f"bank{b}_written", bank.width)),
            ]
            words.append(delayed(m, bank.read_data, engine.registered_reads, f"bank{b}_word"))

        if engine.pixels > 1:
            rotation = Mux(self.host_turn, host_bank, self.read.rotation)
            rotation = delayed(m, rotation, pipeline.read_latency(engine), "rotation")
            words = [
                register(m, Array(words[p:] + words[:p])[rotation], f"pixel{p}_word")
                for p in range(engine.pixels)
            ]

        latency = pipeline.operand_latency(engine) - 1
        m.d.comb += [
            self.word.eq(words[0]),
            self.word_valid.eq(delayed(m, asked & ~host.write, latency, "asked", reset=True)),
        ]
        inside = delayed(m, self.read.inside, latency, "inside")
        for p, word in enumerate(words):
            values = data.ArrayLayout(engine.act_bits, engine.channels)(word)
            for c, value in enumerate(values):
                operand = register(m, self._operand(value, inside[p]), f"p{p}_c{c}_operand")
                m.d.comb += self.activations[p][c].eq(operand)
        return m

    def _operand(self, value: Value, inside: Value) -> Any:
        x = Mux(inside, value, 0)
        level = Cat(x[:-1], x[-1] ^ self.signed)
        return Cat(level, value.any() & (inside & self.oplus), x[-1] & self.signed & self.oplus)
