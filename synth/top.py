"""A board's top level: the clock, the reset, the UART pins and the LEDs around a system."""

from math import ceil
from typing import Any

from amaranth import ClockDomain, ClockSignal, Elaboratable, Module, ResetSignal, Signal
from amaranth.lib import io, wiring
from amaranth.lib.wiring import In, Out

from polyplus.synth.pll import Ecp5Pll, Ice40Pll

SETTLE_US = 15  # iCE40 block RAM reads as zero for about 3 µs after configuration.


class PowerOnReset(wiring.Component):
    """Holds `reset` until `locked`, which is asynchronous, has been high for `SETTLE_US`."""

    locked: Signal
    reset: Signal

    def __init__(self, clock_mhz: float) -> None:
        self._timer_bits = ceil(SETTLE_US * clock_mhz).bit_length()
        super().__init__({"locked": In(1), "reset": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sampled, steady = Signal(), Signal()
        timer = Signal(self._timer_bits + 1)
        m.d.power_on += [sampled.eq(self.locked), steady.eq(sampled), self.reset.eq(~timer[-1])]
        with m.If(~steady):
            m.d.power_on += timer.eq(0)
        with m.Elif(~timer[-1]):
            m.d.power_on += timer.eq(timer + 1)
        return m


class Top(Elaboratable):
    """`system` has the ports `rx`, `tx`, `ready`, `busy` and `fault`, and runs in `sync`."""

    def __init__(self, system: Any, pll: Ice40Pll | Ecp5Pll) -> None:
        self._system, self._pll = system, pll

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()
        m.domains.power_on = ClockDomain(reset_less=True)
        m.submodules.power_on = timer = PowerOnReset(self._pll.output_mhz)
        pad = platform.request(platform.default_clk, dir="-")
        clock = Signal()
        m.submodules.pll = self._pll.module(pad, clock, timer.locked)
        m.d.comb += [ClockSignal(name).eq(clock) for name in ("sync", "power_on")]
        m.d.comb += ResetSignal().eq(timer.reset)

        m.submodules.system = system = self._system
        uart = platform.request("uart", dir="-")
        m.submodules.rx = rx = io.Buffer(io.Direction.Input, uart.rx)
        m.submodules.tx = tx = io.Buffer(io.Direction.Output, uart.tx)
        m.d.comb += [system.rx.eq(rx.i), tx.o.eq(system.tx)]

        # On a board with two LEDs, a busy engine shows as the second one going out.
        for number, lit in enumerate([system.fault, system.ready & ~system.busy, system.busy]):
            if ("led", number) in platform.resources:
                led = io.Buffer(io.Direction.Output, platform.request("led", number, dir="-"))
                m.submodules[f"led_{number}"] = led
                m.d.comb += led.o.eq(lit)
        if ("pulled_up", 0) in platform.resources:
            m.submodules.pulled_up = io.Buffer(
                io.Direction.Input, platform.request("pulled_up", dir="-")
            )
        return m
