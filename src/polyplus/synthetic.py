"""Networks with random weights, for benchmarks and tests. Cycles depend on shapes alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from polyplus import fanout
from polyplus.fanout import FanOut, Ints
from polyplus.network import Format, Input, Layer, Network, Operator, Rescale, Shape

_FOUR_BITS = Format(4)


@dataclass(frozen=True)
class Spec:
    """The shape of one layer."""

    filters: int
    kernel: tuple[int, int] | None = (3, 3)  # None covers the whole input.
    operator: Operator = Operator.OPLUS
    weight_bits: int = 3
    fan_out: int = 0  # 0 stores the weights.
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    pool: tuple[int, int] = (1, 1)
    pool_stride: tuple[int, int] = (1, 1)
    output: Format | None = _FOUR_BITS


def _filters(rng: np.random.Generator, spec: Spec, source: Shape) -> Ints | FanOut:
    size = (source.channels, *(spec.kernel or source[1:]))
    if not spec.fan_out:
        limit = Format(spec.weight_bits, signed=True).high
        weights = rng.integers(-limit, limit + 1, (spec.filters, *size))
        kept: Ints = weights * (rng.random(weights.shape) < 0.8)
        return kept
    seeds = (ceil(spec.filters / spec.fan_out), *size)
    return FanOut(
        seeds=rng.integers(-fanout.SEED_LIMIT, fanout.SEED_LIMIT + 1, seeds),
        factor=spec.fan_out,
        exponents=fanout.DEFAULT_EXPONENTS,
        per_channel=bool(rng.random() < 0.75),
        patterns=rng.integers(1, 1 << fanout.PATTERN_BITS, spec.filters),
        log_gains=rng.integers(100, 220, spec.filters),
        means=rng.integers(-5, 6, spec.filters),
    )


def _layer(rng: np.random.Generator, name: str, spec: Spec, source: Shape, inputs: Format) -> Layer:
    """Biases and rescales are chosen so that the outputs spread over their range."""
    layer = Layer(
        name,
        spec.operator,
        _filters(rng, spec, source),
        spec.weight_bits,
        np.zeros(spec.filters, np.int64),
        None,
        spec.stride,
        spec.padding,
        spec.pool,
        spec.pool_stride,
    )
    weights = layer.weights.reshape(spec.filters, -1)
    slopes = weights if spec.operator is Operator.DOT else np.sign(weights)
    spread = np.linalg.norm(slopes, axis=1).clip(1) * inputs.high / 3
    centre = slopes.sum(axis=1) * (inputs.low + inputs.high) / 3
    biases = np.rint(rng.normal(-centre, spread / 2)).astype(np.int64)
    if spec.output is None:
        return replace(layer, biases=biases)
    multipliers = rng.integers(8, 16, spec.filters) * rng.choice([-1, 1], spec.filters)
    shifts = np.rint(np.log2(2 * spread / spec.output.high)).clip(0).astype(np.int64)
    return replace(layer, biases=biases, rescale=Rescale(multipliers, shifts, spec.output))


def network(
    shape: Shape, specs: Sequence[Spec], inputs: Format = _FOUR_BITS, seed: int = 0
) -> Network:
    rng = np.random.default_rng(seed)
    taken = Input(shape, inputs, 1.0, (0.0,) * shape.channels, (1.0,) * shape.channels)
    layers = []
    for n, spec in enumerate(specs):
        layers.append(_layer(rng, f"layer{n}", spec, shape, inputs))
        shape, inputs = layers[-1].output_shape(shape), spec.output or inputs
    return Network(taken, tuple(layers), np.ones(shape.channels, np.float32))
