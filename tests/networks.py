"""Seeded random networks that between them use everything an engine can do."""

import numpy as np

from polyplus import synthetic
from polyplus.compiler import compile_network
from polyplus.engine import Engine
from polyplus.errors import DoesNotFit
from polyplus.network import Format, Operator, Shape

SMALL = Engine(
    channels=4, filters=4, outputs=1, load_rate=2, tile_rows=64, map_words=1024, model_words=4096
)


def _format(rng, engine):
    bits = engine.act_bits if rng.random() < 0.7 else int(rng.integers(2, engine.act_bits + 1))
    return Format(bits, engine.signed and bool(rng.random() < 0.6))


def _spec(rng, engine, shape, last):
    def pick(*options):
        return options[rng.integers(len(options))]

    operator = pick(Operator.OPLUS, Operator.OPLUS, Operator.SIGN, Operator.DOT)
    fan_out = pick(0, 0, 1, 3, 4, 8) if engine.exponents else 0
    widest = engine.stored_bits if operator is Operator.DOT else engine.weight_bits
    widest = engine.generated_bits if fan_out else widest
    raw = last and rng.random() < 0.7
    common = {
        "filters": int(rng.integers(1, 2 * engine.filters + 4)),
        "operator": operator,
        "weight_bits": pick(widest, int(rng.integers(2, widest + 1))),
        "fan_out": fan_out,
        "output": None if raw else _format(rng, engine),
    }
    if rng.random() < (0.6 if last else 0.1):
        return synthetic.Spec(kernel=None, **common)
    axes = []
    for size in shape[1:]:
        padding = (pick(0, 0, 1, 1, 2), pick(0, 0, 1, 1, 3))
        kernel, stride = min(pick(1, 2, 3, 3, 5), size + sum(padding)), pick(1, 1, 1, 2, 3)
        pool = 1 if raw else min(pick(1, 1, 2, 3), (size + sum(padding) - kernel) // stride + 1)
        axes.append((kernel, stride, padding, pool, 1 if raw else pick(pool, pool, 1, 2)))
    kernel, stride, padding, pool, pool_stride = zip(*axes)
    padding = padding[0] + padding[1]
    return synthetic.Spec(
        kernel=kernel, stride=stride, padding=padding, pool=pool, pool_stride=pool_stride, **common
    )


def random_network(seed, engine=SMALL):
    """A network of one to four layers that fits the engine."""
    rng = np.random.default_rng(seed)
    for _ in range(100):
        channels = int(rng.choice([1, 1, 2, 3, engine.channels, 2 * engine.channels + 1]))
        shape = Shape(channels, *(int(n) for n in rng.integers(1, 14, 2)))
        inputs, specs = _format(rng, engine), []
        for left in reversed(range(rng.integers(1, 5))):
            source = synthetic.network(shape, specs).shapes[-1] if specs else shape
            specs.append(_spec(rng, engine, source, last=not left))
        network = synthetic.network(shape, specs, inputs, seed)
        try:
            compile_network(network, engine)
        except DoesNotFit:
            continue
        return network
    raise AssertionError(f"nothing fits {engine}")


def random_inputs(network, count, seed=0):
    """Floats that reach both ends of the input's range, about a third of them zero."""
    rng, taken = np.random.default_rng(seed), network.input
    codes = rng.integers(taken.format.low, taken.format.high + 1, (count, *taken.shape))
    return (codes * (rng.random(codes.shape) < 0.7) * taken.step).astype(np.float32)
