"""Arrays with multipliers, to measure the ⊕ array against. No engine is built from them."""

from typing import Any

from amaranth import Cat, ClockSignal, Const, Instance, Module, Shape, Signal, Value

from polyplus.engine import Engine
from polyplus.hdl.array import Array, adder_tree
from polyplus.hdl.parts import register

UP5K_DSP_LANES = 16  # Each of the 8 blocks holds two 8 × 8 multipliers.


def _choose(bit: Value, wider: Value, other: Value) -> Value:
    """A Mux made of gates, so that no flip-flop after it gets a reset of its own."""
    mask = bit.replicate(len(wider))
    return wider & mask | other & ~mask


class MultiplierArray(Array):
    """Sums `x·w` for unsigned x, with the same latency and the same savings as the ⊕ array.

    Products are negated by complementing, so each negative weight adds `largest_product` to the
    sum, and each row of a product is one conditional add: a logic cell a bit on the iCE40.
    """

    @property
    def largest_product(self) -> int:
        return (1 << self.engine.act_bits + self.engine.weight_bits - 1) - 1

    def sum_shape(self) -> Shape:
        return Shape.cast(range(self.largest_product * self.engine.channels + 1))

    def column(self, m: Module, xs: Any, ws: Any, name: str) -> Value:
        terms = []
        for c, (x, w) in enumerate(zip(xs, ws)):
            product = self.product(m, x.level, w.magnitude, f"{name}_c{c}")
            negative = register(m, w.negative, f"{name}_negative{c}")
            shape = range(self.largest_product + 1)
            terms.append(register(m, product ^ negative.as_signed(), f"{name}_term{c}", shape))
        return adder_tree(m, terms, self.largest_product, f"{name}_sum")

    def product(self, m: Module, x: Value, magnitude: Value, name: str) -> Value:
        """A cycle later. Up to three rows go in a chain, which is what one cycle has time for."""
        total: Any = None
        chains = [magnitude[n : n + 3] for n in range(0, len(magnitude), 3)]
        for n, bits in reversed(list(enumerate(chains))):
            chain = _choose(bits[0], x, Const(0))
            for place in range(1, len(bits)):
                upper = chain[place:]
                chain = Cat(chain[:place], _choose(bits[place], (upper + x)[: len(x) + 1], upper))
            chain = register(m, chain, f"{name}_rows{n}")
            total = chain if total is None else Cat(chain[:3], chain[3:] + total)
        product: Value = total
        return product


class DspArray(MultiplierArray):
    """The same, with its first lanes in the UP5K's DSP blocks."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._halves: list[tuple[Value, Value, Value]] = []

    def product(self, m: Module, x: Value, magnitude: Value, name: str) -> Value:
        if len(self._halves) == UP5K_DSP_LANES:
            return super().product(m, x, magnitude, name)
        a, b, product = Signal(8), Signal(8), Signal(16, name=f"{name}_product")
        m.d.comb += [a.eq(x), b.eq(magnitude)]
        self._halves.append((a, b, product))
        if len(self._halves) % 2 == 0:
            both_a, both_b, products = (Cat(pair) for pair in zip(*self._halves[-2:]))
            m.submodules[f"{name}_dsp"] = Instance(
                "SB_MAC16",
                p_MODE_8x8=1,
                p_TOP_8x8_MULT_REG=1,
                p_BOT_8x8_MULT_REG=1,
                p_TOPOUTPUT_SELECT=2,
                p_BOTOUTPUT_SELECT=2,
                i_CLK=ClockSignal(),
                i_CE=1,
                i_IRSTTOP=0,
                i_IRSTBOT=0,
                i_A=both_a,
                i_B=both_b,
                o_O=products,
            )
        return product
