"""An 8N1 UART at any ratio of clock to baud, with a receive FIFO."""

from itertools import count

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer  # type: ignore[import-untyped]
from amaranth.lib.wiring import In, Out

from polyplus.errors import PolyplusError
from polyplus.hdl.parts import Unit
from polyplus.hdl.ram import DualPortRam
from polyplus.protocol import FIFO_BYTES, MIN_BIT_CYCLES, QUIET_SECONDS

RATE_TOLERANCE = 0.003


def phase_step(clock_hz: int, baud: int) -> tuple[int, int]:
    """The width and the step of the narrowest accumulator that wraps once a bit."""
    if not 0 < MIN_BIT_CYCLES * baud <= clock_hz:
        raise PolyplusError(
            f"a {clock_hz} Hz clock allows 1 to {clock_hz // MIN_BIT_CYCLES} baud, not {baud}"
        )
    steps = ((bits, (baud << bits) / clock_hz) for bits in count(1))
    return next(
        (bits, round(step)) for bits, step in steps if abs(round(step) / step - 1) <= RATE_TOLERANCE
    )


class Receiver(Unit):
    """Samples each bit at its middle. A byte is on `o` for one cycle, and cannot wait."""

    def __init__(self, *, clock_hz: int, baud: int) -> None:
        self._bits, self._step = phase_step(clock_hz, baud)
        super().__init__({"pin": In(1, init=1), "o": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        line = Signal()
        m.submodules.synchronizer = FFSynchronizer(self.pin, line, init=1)
        running, first, sample = Signal(), Signal(reset_less=True), Signal(reset_less=True)
        phase = Signal(self._bits, reset_less=True)
        bits = Signal(9, reset_less=True)  # Ones, until the start bit reaches the bottom.

        with m.If(running):
            m.d.sync += Cat(phase, sample).eq(phase + self._step)
            with m.If(sample):
                m.d.sync += [bits.eq(Cat(bits[1:], line)), first.eq(0)]
                glitch = first & line
                m.d.sync += running.eq(bits[0] & ~glitch)
        with m.Else():
            # Half a bit, less the mean delay from an edge to the first sample.
            head_start = min((1 << self._bits - 1) + 2 * self._step, (1 << self._bits) - 1)
            m.d.sync += [phase.eq(head_start), sample.eq(0), bits.eq(-1), first.eq(1)]
            m.d.sync += running.eq(~line)
        m.d.comb += [self.o.payload.eq(bits[1:]), self.o.valid.eq(running & sample & ~bits[0])]
        return m


class Transmitter(Unit):
    """Sends bytes back to back. `tick` pulses once a bit, whether or not it is sending."""

    def __init__(self, *, clock_hz: int, baud: int) -> None:
        self._bits, self._step = phase_step(clock_hz, baud)
        super().__init__({"i": In(stream.Signature(8)), "pin": Out(1, init=1), "tick": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        phase = Signal(self._bits)
        bits = Signal(9)  # The stop bit leads zeros in from the top.
        empty, low = Signal(), Signal()  # `low` powers up at 0, which leaves the line idle.
        m.d.sync += [Cat(phase, self.tick).eq(phase + self._step), empty.eq(bits == 0)]
        m.d.comb += [self.i.ready.eq(self.tick & empty), self.pin.eq(~low)]
        with m.If(self.tick & ~empty):
            m.d.sync += [low.eq(~bits[0]), bits.eq(bits[1:])]
        with m.Elif(self.tick & self.i.valid):
            m.d.sync += [low.eq(1), bits.eq(Cat(self.i.payload, 1))]
        return m


class Uart(Unit):
    """Two pins as two byte streams. `quiet` is high once `received` has long been empty.

    Nothing can pause the sender, so the FIFO has no full flag. An overrun loses bytes, which the
    link's checksum catches.
    """

    def __init__(self, *, clock_hz: int, baud: int) -> None:
        self._receiver = Receiver(clock_hz=clock_hz, baud=baud)
        self._transmitter = Transmitter(clock_hz=clock_hz, baud=baud)
        self._quiet_bits = int(QUIET_SECONDS * baud).bit_length()
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "received": Out(stream.Signature(8)),
                "send": In(stream.Signature(8)),
                "quiet": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.receiver = receiver = self._receiver
        m.submodules.transmitter = transmitter = self._transmitter
        m.submodules.fifo = fifo = DualPortRam(width=8, depth=FIFO_BYTES)
        wiring.connect(m, wiring.flipped(self.send), transmitter.i)
        m.d.comb += [
            receiver.pin.eq(self.rx),
            self.tx.eq(transmitter.pin),
            fifo.write.eq(receiver.o.valid),
            fifo.write_data.eq(receiver.o.payload),
            self.received.payload.eq(fifo.read_data),
        ]

        head, tail = fifo.write_address, fifo.read_address
        with m.If(receiver.o.valid):
            m.d.sync += head.eq(head + 1)
        m.d.sync += self.received.valid.eq(head != tail)
        with m.If(self.received.valid & self.received.ready):
            m.d.sync += [tail.eq(tail + 1), self.received.valid.eq(0)]

        silence = Signal(self._quiet_bits, reset_less=True)  # Every request begins by clearing it.
        m.d.comb += self.quiet.eq(silence[-1])
        with m.If(self.received.valid):
            m.d.sync += silence.eq(0)
        with m.Elif(transmitter.tick & ~self.quiet):
            m.d.sync += silence.eq(silence + 1)
        return m
