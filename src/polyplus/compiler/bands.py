"""How the rows of each map are shared among the banks.

Pixel p of the array computes band p of a layer's output. All banks are read at one address, so the
input's bands must be a whole stride taller than the output's, unless the output has a single band.
"""

from fractions import Fraction
from math import ceil, lcm

from polyplus.network import Network


def _solve(network: Network, banks: int, single: int) -> list[int] | None:
    """The shortest bands, if outputs of up to `single` rows keep to one. None on a conflict."""
    heights = [shape.height for shape in network.shapes]
    least = [ceil(height / banks) for height in heights]
    ties: list[list[tuple[int, Fraction]]] = [[] for _ in heights]

    def tie(source: int, other: int, ratio: int) -> None:
        ties[other].append((source, Fraction(ratio)))
        ties[source].append((other, Fraction(1, ratio)))

    for target, (layer, sources) in enumerate(zip(network.layers, network.sources), 1):
        tie(sources[0], sources[-1], 1)
        if heights[target] > single:
            tie(sources[0], target, layer.stride[0] * layer.pool_stride[0])
        else:
            least[target] = heights[target]

    bands: dict[int, int] = {}
    for root in range(len(heights)):
        if root in bands:
            continue
        ratios, todo = {root: Fraction(1)}, [root]
        for n in todo:
            for other, ratio in ties[n]:
                if other not in ratios:
                    todo.append(other)
                if ratios.setdefault(other, ratios[n] * ratio) != ratios[n] * ratio:
                    return None
        unit = lcm(*(ratio.denominator for ratio in ratios.values()))
        rows = unit * max(ceil(least[n] / (unit * ratio)) for n, ratio in ratios.items())
        bands |= {n: int(rows * ratio) for n, ratio in ratios.items()}
    return [bands[n] for n in range(len(heights))]


def band_rows(network: Network, banks: int) -> list[int]:
    """The rows of each map that one bank holds, for the least work on the busiest pixel."""

    def work(bands: list[int]) -> int:
        return sum(
            min(rows, shape.height)
            * shape.width
            * layer.pool[0]
            * layer.pool[1]
            * layer.weights.size
            for layer, shape, rows in zip(network.layers, network.shapes[1:], bands[1:])
        )

    heights = [shape.height for shape in network.shapes]
    if banks == 1:
        return heights
    choices = (_solve(network, banks, single) for single in sorted({1, *heights}))
    return min((bands for bands in choices if bands), key=work)
