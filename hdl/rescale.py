"""A biased sum becomes an activation, with shifts and adds: see `network.Rescale`."""

from amaranth import Cat, Const, Module, Mux, Shape, Value, signed
from amaranth.lib.wiring import In, Out

from polyplus import isa
from polyplus.engine import Engine
from polyplus.hdl.parts import Unit, delayed, register
from polyplus.network import GUARD_BITS, SCALE_BITS


class Rescale(Unit):
    """Latency: `pipeline.RESCALE_LATENCY`. `high` and `signed` hold still for a whole layer."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        super().__init__(
            {
                "value": In(signed(engine.sum_bits)),
                "shift": In(isa.output_constants(engine)["shift"].bits),
                "fraction": In(SCALE_BITS),
                "high": In(engine.act_bits),
                "signed": In(1),
                "result": Out(engine.act_bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        kept_bits = self.engine.act_bits + GUARD_BITS
        negative = self.value[-1]

        # Stages 1 and 2 shift, long distances first, and drop the bits that can only saturate.
        # Without signed outputs a negative value is cleared at the end, so its bits do not matter.
        sign: Value = negative if self.engine.signed else Const(0)
        bits: Value = Cat(Const(0, GUARD_BITS), self.value[:-1])
        shift: Value = self.shift
        overflow: Value = Const(0)
        for place in reversed(range(len(shift))):
            distance = 1 << place
            bits = Mux(shift[place], Cat(bits[distance:], sign.replicate(distance)), bits)[
                : len(bits)
            ]
            needed = kept_bits + distance - 1
            overflow |= Cat(bit ^ sign for bit in bits[needed:]).any()
            bits = bits[:needed]
            if place in (2, 0):
                bits = register(m, bits, f"shifted_{place}")
                overflow = register(m, overflow, f"overflow_{place}")
                sign = register(m, sign, f"sign_{place}") if self.engine.signed else sign
                shift = register(m, shift, f"shift_{place}")
        scaled = Cat(bits, sign).as_signed() if self.engine.signed else bits

        # Stages 3 and 4 add one shifted copy for each set bit of the multiplier.
        fraction = delayed(m, self.fraction, 2, "fraction")
        ones = Mux(fraction[0], scaled, 0)
        low = register(m, Mux(fraction[1], (ones >> 1) + scaled, ones >> 1) >> 1, "low")
        twice = scaled << 1
        high = register(m, Mux(fraction[2], twice + scaled, twice), "high_part")
        shape = Shape(self.engine.act_bits + 1 + self.engine.signed, self.engine.signed)
        product = register(m, (low + high) >> GUARD_BITS + 1, "product", shape)

        overflow = delayed(m, overflow, 2, "overflow")
        negative = delayed(m, negative, 4, "negative")
        if self.engine.signed:
            lowest = Mux(self.signed, -self.high, 0)
            outside = overflow | (product > self.high) | (product < lowest)
            result = Mux(outside, Mux(negative, lowest, self.high), product)
        else:
            outside = overflow | product[-1] | (product[:-1] & ~self.high).any()
            result = Mux(negative, 0, Mux(outside, self.high, product))
        m.d.comb += self.result.eq(register(m, result, "clipped", self.engine.act_bits))
        return m
