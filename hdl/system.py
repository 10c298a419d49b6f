"""The two top levels: the engine behind byte streams, and behind UART pins."""

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from polyplus.engine import Engine
from polyplus.hdl import ports
from polyplus.hdl.array import Array
from polyplus.hdl.core import Core
from polyplus.hdl.link import Link
from polyplus.hdl.parts import Unit
from polyplus.hdl.uart import Uart
from polyplus.protocol import Identity

# A model is loaded; a run is under way; a request was damaged since the last complete model.
_LIGHTS = {"ready": Out(1), "busy": Out(1), "fault": Out(1)}


class Accelerator(Unit):
    """The core and its link. Requests enter on `i` and replies leave on `o`.

    `quiet` abandons a request that lacks a byte; tie it low if the transport never loses one.
    `trace` is for test benches. `clock_hz` is only reported to the host.
    """

    def __init__(self, engine: Engine, *, clock_hz: int = 0, array: type[Array] = Array) -> None:
        self._link, self._core = Link(Identity(engine, clock_hz)), Core(engine, array)
        streams = {"i": In(stream.Signature(8)), "o": Out(stream.Signature(8)), "quiet": In(1)}
        super().__init__({**streams, **_LIGHTS, "trace": Out(ports.trace(engine))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.link = link = self._link
        m.submodules.core = core = self._core
        wiring.connect(m, wiring.flipped(self.i), link.i)
        wiring.connect(m, wiring.flipped(self.o), link.o)
        wiring.connect(m, wiring.flipped(self.trace), core.trace)
        wiring.connect(m, link.control, core.control)
        m.d.comb += [
            link.quiet.eq(self.quiet),
            self.ready.eq(link.loaded),
            self.busy.eq(core.control.busy),
            self.fault.eq(link.fault),
        ]
        return m


class System(Unit):
    """All of a board's design but its clock and reset."""

    def __init__(
        self, engine: Engine, *, clock_hz: int, baud: int, array: type[Array] = Array
    ) -> None:
        self._uart = Uart(clock_hz=clock_hz, baud=baud)
        self._accelerator = Accelerator(engine, clock_hz=clock_hz, array=array)
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1), **_LIGHTS})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.uart = uart = self._uart
        m.submodules.accelerator = accelerator = self._accelerator
        wiring.connect(m, uart.received, accelerator.i)
        wiring.connect(m, accelerator.o, uart.send)
        m.d.comb += [uart.rx.eq(self.rx), self.tx.eq(uart.tx), accelerator.quiet.eq(uart.quiet)]
        m.d.comb += [getattr(self, name).eq(getattr(accelerator, name)) for name in _LIGHTS]
        return m
