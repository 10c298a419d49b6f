"""The ⊕ array: pixels × channels × filters lanes, and an adder tree for each pixel and filter."""

from typing import Any

from amaranth import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from polyplus.engine import Engine
from polyplus.hdl.parts import delayed, register


def activation(engine: Engine) -> data.StructLayout:
    return data.StructLayout({"magnitude": engine.act_bits, "nonzero": 1, "negative": 1})


def weight(engine: Engine) -> data.StructLayout:
    return data.StructLayout({"magnitude": engine.weight_bits - 1, "negative": 1})


def grid(element: Any, rows: int, columns: int) -> data.ArrayLayout:
    return data.ArrayLayout(data.ArrayLayout(element, columns), rows)


def within(bound: int) -> Shape:
    return Shape.cast(range(-bound, bound + 1))


def adder_tree(m: Module, terms: list[Value], bound: int, name: str) -> Value:
    """The sum of a power of two of terms, each within ±`bound`. One cycle a level."""
    while len(terms) > 1:
        bound *= 2
        terms = [
            register(m, left + right, f"{name}_sum{len(terms) // 2}_{n}", within(bound))
            for n, (left, right) in enumerate(zip(terms[::2], terms[1::2]))
        ]
    return terms[0]


class Array(wiring.Component):
    """Sums `x ⊕ w = sgn(x)·sgn(w)·(|x| + |w|)` over the channels, for each pixel and filter.

    Latency: `pipeline.array_latency`. It takes operands every cycle, so it has no flow control.

    Lanes come in pairs that negate by complementing. That leaves a sum short by one for each
    negative weight in an even channel, which the compiler adds to the bias. In a signed engine the
    shortfall would depend on the input, so there the array makes it good itself.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.largest_term = 2**engine.act_bits + 2 ** (engine.weight_bits - 1) - 2
        total = within(self.pair_bound * engine.channels // 2)
        super().__init__(
            {
                "activations": In(grid(activation(engine), engine.pixels, engine.channels)),
                "weights": In(grid(weight(engine), engine.filters, engine.channels)),
                "sums": Out(grid(total, engine.pixels, engine.filters)),
            }
        )

    @property
    def pair_bound(self) -> int:
        return 2 * self.largest_term + 1

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for p, xs in enumerate(self.activations):
            for f, ws in enumerate(self.weights):
                name = f"p{p}_f{f}"
                pairs = [
                    self.pair(m, xs[c : c + 2], ws[c : c + 2], f"{name}_c{c}")
                    for c in range(0, self.engine.channels, 2)
                ]
                m.d.comb += self.sums[p][f].eq(adder_tree(m, pairs, self.pair_bound, name))
        return m

    def lane(self, m: Module, x: Any, w: Any, name: str) -> Value:
        """`|x ⊕ w|`, one cycle later."""
        # Kept as one wire, the mask fits in the adder's own LUTs.
        live = Signal(name=f"{name}_live", attrs={"keep": 1})
        m.d.comb += live.eq(x.nonzero & w.magnitude.any())
        shape = range(self.largest_term + 1)
        magnitude: Value = register(
            m, (x.magnitude + w.magnitude) & live.as_signed(), f"{name}_magnitude", shape
        )
        return magnitude

    def pair(self, m: Module, xs: Any, ws: Any, name: str) -> Value:
        """Two lanes as `±(b ± a)`: the outer sign is free, in the LUTs of the adder."""
        a, b = (self.lane(m, xs[n], ws[n], f"{name}_{n}") for n in (0, 1))
        signs = [
            w.negative ^ x.negative if self.engine.signed else w.negative for x, w in zip(xs, ws)
        ]
        differ = register(m, signs[0] ^ signs[1], f"{name}_differ")
        negate = register(m, signs[1], f"{name}_negate")
        inner = Cat(a ^ differ.replicate(len(a)), differ).as_signed() + b
        shape = within(self.pair_bound)
        total: Value = register(m, inner ^ negate.as_signed(), f"{name}_pair", shape)
        if self.engine.signed:
            short = delayed(m, signs[0], 2, f"{name}_short")
            total = register(m, total + short, f"{name}_exact", shape)
        return total


class Accumulators(wiring.Component):
    """Adds up the array's sums, and hands finished ones out `outputs` filters at a time.

    The first filters are on `heads` two cycles after the step marked `last`, while the next sums
    are already accumulating.
    """

    def __init__(self, engine: Engine, sums: Any) -> None:
        self.engine = engine
        self.shape = Shape(engine.acc_bits, signed=True)
        super().__init__(
            {
                "sums": In(sums),
                "valid": In(1),
                "last": In(1),
                "heads": Out(grid(self.shape, engine.pixels, engine.outputs)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        engine = self.engine
        finished = delayed(m, self.valid & self.last, 1, "finished")
        first = Signal(init=1)
        with m.If(self.valid):
            m.d.sync += first.eq(self.last)

        for p, sums in enumerate(self.sums):
            totals, queue = (
                [
                    Signal(self.shape, name=f"p{p}_{role}{f}", reset_less=True)
                    for f in range(len(sums))
                ]
                for role in ("total", "queue")
            )
            for f, (total, place) in enumerate(zip(totals, queue)):
                with m.If(self.valid):
                    m.d.sync += total.eq(Mux(first, sums[f], total + sums[f]))
                behind = queue[f + engine.outputs] if f + engine.outputs < len(queue) else total
                m.d.sync += place.eq(Mux(finished, total, behind))
            m.d.comb += self.heads[p].eq(Cat(queue[: engine.outputs]))
        return m
