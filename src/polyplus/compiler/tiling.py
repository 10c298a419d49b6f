"""Cuts a layer into tiles: the weights that one instruction runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from polyplus.compiler.weights import Weights, excess, runs, sum_range
from polyplus.engine import Engine
from polyplus.errors import DoesNotFit
from polyplus.network import Format


@dataclass(frozen=True)
class Tile:
    weights: Weights
    filters: range
    planes: range  # Run from the top one down.
    kernel_rows: range  # Of both maps, if there are two.
    taps: range  # Words of a kernel row.
    resume: bool = False
    double: bool = False
    finish: bool = True

    @property
    def steps(self) -> int:
        """In one pass."""
        return len(self.kernel_rows) * len(self.taps)

    @property
    def rows(self) -> int:
        return len(self.planes) * self.steps


def _chunks(weights: Weights, steps: int) -> list[tuple[range, range]]:
    """Parts of a kernel: whole rows, else whole taps of a row, else words of one tap."""
    rows, words = (range(size) for size in weights.values.shape[1:3])
    if steps >= len(words):
        return [(some, words) for some in runs(rows, steps // len(words))]
    if steps >= weights.tap_words:
        taps = runs(words, steps - steps % weights.tap_words)
    else:
        taps = [run for tap in runs(words, weights.tap_words) for run in runs(tap, steps)]
    return list(product(runs(rows, 1), taps))


def _accumulator_bits(
    weights: Weights, chunks: list[tuple[range, range]], inputs: Format, engine: Engine
) -> Iterator[int]:
    for index in range(max(1, weights.planes)):
        plane = weights.plane(index)
        for rows, taps in chunks:
            part = plane[:, rows.start : rows.stop, taps.start : taps.stop]
            _, greatest = sum_range(part, not weights.planes, inputs)
            yield int((greatest + excess(part, inputs, engine)).max()).bit_length()


def cut(where: str, weights: Weights, inputs: Format, dense: bool, engine: Engine) -> list[Tile]:
    """Only a `dense` layer, with one sum for each filter, can carry a sum from tile to tile."""
    _, height, words, _ = weights.values.shape
    groups = runs(weights.filters, engine.filters)
    dense &= len(weights.starts) == 1
    planes = range(max(1, weights.planes))
    whole = (range(height), range(words))
    rows = len(planes) * height * words
    bits = max(_accumulator_bits(weights, [whole], inputs, engine))
    if rows <= engine.tile_rows and bits <= engine.acc_bits:
        return [Tile(weights, group, planes, *whole) for group in groups]
    if not dense and rows > engine.tile_rows:
        raise DoesNotFit(where, "rows of tile memory", rows, engine.tile_rows, tile_rows=rows)

    steps = engine.tile_rows // 2  # So that the next tile loads while this one runs.
    while dense and steps:
        chunks = _chunks(weights, steps)
        bits = max(_accumulator_bits(weights, chunks, inputs, engine))
        if bits <= engine.acc_bits:
            parts = list(product(reversed(planes), chunks))
            return [
                Tile(
                    weights,
                    group,
                    range(plane, plane + 1),
                    *chunk,
                    resume=n > 0,
                    double=chunk is chunks[0],
                    finish=n == len(parts) - 1,
                )
                for group in groups
                for n, (plane, chunk) in enumerate(parts)
            ]
        steps //= 2
    raise DoesNotFit(where, "accumulator bits", bits, engine.acc_bits, acc_bits=bits)
