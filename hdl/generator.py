"""The polynomial weight generator: PolyCNN's early fan-out, in the integers of `fanout`."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from polyplus import fanout
from polyplus.engine import Engine
from polyplus.hdl.parts import Unit, delayed, register

SEED = data.StructLayout({"magnitude": fanout.SEED_BITS - 1, "negative": 1})


def lookup(table: Sequence[int], index: Value) -> Value:
    """A table as plain logic, so that it needs no memory with initial contents."""
    columns = (
        sum((entry >> bit & 1) << n for n, entry in enumerate(table))
        for bit in range(max(table).bit_length())
    )
    return Cat(Const(column, len(table)).bit_select(index, 1) for column in columns)


class Generator(Unit):
    """Turns `load_rate` seeds of consecutive channels into weights, every cycle.

    Latency: `pipeline.GENERATOR_LATENCY`. `restart` makes the next cycle's seeds channel 0 onward.
    A filter's constants must hold from its first restart until a cycle after its last seeds.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        weight = data.StructLayout({"magnitude": engine.generated_bits - 1, "negative": 1})
        super().__init__(
            {
                "seeds": In(data.ArrayLayout(SEED, engine.load_rate)),
                "restart": In(1),
                "per_channel": In(1),
                "limit": In(engine.generated_bits - 1),
                "pattern": In(fanout.PATTERN_BITS),
                "log_gain": In(fanout.LOG_BITS),
                "offset": In(signed(fanout.MEAN_BITS)),
                "negate": In(1),
                "weights": Out(data.ArrayLayout(weight, engine.load_rate)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        half_step = 1 << fanout.FRACTION_BITS - 1
        offset = delayed(m, self.offset + half_step, 2, "rounding_offset")
        for n, (seed, choice) in enumerate(zip(self.seeds, self._choices(m))):
            name = f"lane{n}"
            power = self._power(m, seed, choice, name)
            negative = delayed(m, seed.negative ^ choice[2] ^ self.negate, 2, f"{name}_negative")
            # Stage 3 ends by complementing, and stage 4's carry completes the negation.
            complement = register(m, power ^ negative.as_signed(), f"{name}_power")
            centred = complement + offset + complement[-1]
            rounded = register(
                m, centred >> fanout.FRACTION_BITS, f"{name}_rounded", signed(len(complement) - 2)
            )
            m.d.comb += self.weights[n].eq(register(m, self._saturate(rounded), f"{name}_weight"))
        return m

    def _choices(self, m: Module) -> list[Value]:
        state = Signal(fanout.PATTERN_BITS, reset_less=True)
        used = fanout.CHOICE_BITS * self.engine.load_rate
        # Each later bit of the stream is the parity of some bits of the state.
        masks = [1 << n for n in range(len(state))]
        while len(masks) < used + len(state):
            masks.append(masks[-len(state)] ^ masks[fanout.PATTERN_TAP - len(state)])
        bits = Cat((state & mask).xor() for mask in masks)
        m.d.sync += state.eq(Mux(self.restart | ~self.per_channel, self.pattern, bits[used:]))
        return [
            Mux(
                self.per_channel,
                bits.word_select(n, fanout.CHOICE_BITS),
                bits[: fanout.CHOICE_BITS],
            )
            for n in range(self.engine.load_rate)
        ]

    def _power(self, m: Module, seed: Any, choice: Value, name: str) -> Value:
        """Stages 1 to 3: `2^(log_gain - attenuation)`, saturated where the weight would be too."""
        # Complemented, the attenuation is subtracted by a plain adder.
        table = (2**fanout.LOG_BITS - 1 - fanout.attenuations(self.engine.exponents)).flatten()
        index = Cat(seed.magnitude, choice[:2])
        complement = register(m, lookup(table.tolist(), index), f"{name}_log", fanout.LOG_BITS)
        nonzero = delayed(m, seed.magnitude.any(), 2, f"{name}_nonzero")
        log = register(m, self.log_gain + complement + 1, f"{name}_log_power", fanout.LOG_BITS + 1)

        octave_bits = self.engine.generated_bits + fanout.FRACTION_BITS
        octave = log[fanout.LOG_FRACTION_BITS : -1]
        mantissa = lookup(fanout.MANTISSAS.tolist(), log[: fanout.LOG_FRACTION_BITS])
        exact_bits = max(octave_bits, fanout.MEAN_BITS)
        power = (mantissa << octave[:3])[fanout.MANTISSA_BITS :][:exact_bits]
        # The top bits are enough to saturate the weight, whatever the offset takes away.
        saturated = Cat(power[:-3], power[-3:] | (octave >= exact_bits).replicate(3))
        return Mux(nonzero & log[-1], saturated, 0)

    def _saturate(self, rounded: Value) -> Value:
        negative = rounded[-1]
        size = Cat(bit ^ (negative & rounded[:n].any()) for n, bit in enumerate(rounded))
        bits = len(self.limit)
        outside = size[bits:].any() | (size[:bits] & ~self.limit).any()
        return Cat(Mux(outside, self.limit, size[:bits]), negative)
