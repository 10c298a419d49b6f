"""A layer's weights as the array meets them, and the proof that its sums cannot overflow."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from polyplus import fanout
from polyplus.engine import Engine
from polyplus.errors import DoesNotFit
from polyplus.fanout import FanOut, Ints
from polyplus.network import Format, Layer, Operator


@dataclass(frozen=True)
class Packing:
    """How the values of a pixel sit in the words that a layer reads."""

    channels: int  # With the zeros that follow the real ones.
    lanes: int

    @property
    def pixels_in_word(self) -> int:
        return max(1, self.lanes // self.channels)

    def arrange(self, filters: Ints) -> Ints:
        """Filters × channels × height × width becomes filters × height × words × lanes."""
        count, channels, height, width = filters.shape
        pixels = self.pixels_in_word
        groups = ceil(width / pixels)
        padding = ((0, 0), (0, self.channels - channels), (0, 0), (groups * pixels - width, 0))
        rows = np.pad(filters, padding).transpose(0, 2, 3, 1)
        rows = rows.reshape(count, height, -1, min(self.lanes, pixels * self.channels))
        # The newest values are at the top of a packed word, and stale ones below get no weight.
        return np.pad(rows, ((0, 0), (0, 0), (0, 0), (self.lanes - rows.shape[-1], 0)))


@dataclass(frozen=True, eq=False)
class Weights:
    """Filters with a negative multiplier are negated, so that every rescale is positive."""

    values: Ints  # filters × height × words × lanes
    stored: Ints  # What model memory holds: the same, or the seeds.
    signs: Ints
    planes: int  # The binary digits that take a pass each; 0 for ⊕.

    def plane(self, index: int) -> Ints:
        """What the array sees in one pass."""
        if not self.planes:
            return self.values
        digits: Ints = np.sign(self.values) * (abs(self.values) >> index & 1)
        return digits


def prepare(layer: Layer, packing: Packing, engine: Engine) -> Weights:
    where, filters = f"layer {layer.name}", layer.filters
    signs = np.sign(layer.rescale.multipliers) if layer.rescale else np.ones_like(layer.biases)
    values = layer.weights
    if isinstance(filters, FanOut):
        if (needed := filters.exponents) != engine.exponents:
            available = engine.exponents or "no generator"
            raise DoesNotFit(
                where, "the generator's exponents", needed, available, exponents=needed
            )
        # A zero seed does not give a zero weight, so the padding is expanded too.
        spare = (0, packing.channels - filters.seeds.shape[1])
        filters = replace(filters, seeds=np.pad(filters.seeds, ((0, 0), spare, (0, 0), (0, 0))))
        values = fanout.round_weights(filters.eighths(), layer.weight_bits)
    if layer.operator is Operator.SIGN:
        values = np.sign(values)
    digits = max(1, int(abs(values).max()).bit_length())
    in_lanes = layer.operator is Operator.OPLUS or isinstance(filters, FanOut)
    width = "weight_bits" if in_lanes else "stored_bits"
    if digits >= (bits := getattr(engine, width)):
        raise DoesNotFit(where, "bits of a weight", digits + 1, bits, **{width: digits + 1})
    values = packing.arrange(values * signs.reshape(-1, 1, 1, 1))
    stored = packing.arrange(filters.seeds) if isinstance(filters, FanOut) else values
    return Weights(values, stored, signs, 0 if layer.operator is Operator.OPLUS else digits)


def excess(plane: Ints, inputs: Format, engine: Engine) -> Ints:
    """What the array adds to each filter's true sum, whatever the input."""
    zero = inputs.signed << engine.act_bits - 1
    of_x = (plane > 0) * zero + (plane < 0) * (2**engine.act_bits - 1 - zero)
    of_w = ((plane < 0) | engine.signed) * engine.weight_limit
    total: Ints = (of_x + of_w).sum(axis=(1, 2, 3))
    return total


def sum_range(values: Ints, oplus: bool, inputs: Format) -> tuple[Ints, Ints]:
    """The least and the greatest sum of each filter, over every possible input."""
    terms = np.sign(values) * inputs.high + values if oplus else values * inputs.high
    positive, negative = (part.sum(axis=(1, 2, 3)) for part in (terms.clip(0), (-terms).clip(0)))
    if inputs.signed:
        positive = negative = positive + negative
    return -negative, positive
