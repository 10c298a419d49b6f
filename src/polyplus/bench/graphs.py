"""Residual, depthwise and 1-D networks, on the engines that polyplus sizes for them."""

from collections.abc import Sequence
from dataclasses import replace

from polyplus import boards, synthetic
from polyplus.bench.engines import simulated_cycles
from polyplus.bench.tables import Cell, Figure, Table
from polyplus.boards import Board
from polyplus.explore import choose_engine
from polyplus.network import Format, Network, Operator, Role, Shape
from polyplus.synthetic import Spec

_SAME = (1, 1, 1, 1)


def _head(like: Spec, classes: int) -> list[Spec]:
    """A global average pool and a dense layer."""
    pool = Spec(like.filters, None, Operator.SIGN, 2, groups=like.filters, role=Role.POOL)
    dense = Spec(classes, None, Operator.DOT, max(4, like.weight_bits), output=None)
    return [replace(pool, output=like.output), dense]


def resnet8(operator: Operator, act_bits: int, weight_bits: int) -> Network:
    """The shape of MLPerf Tiny's image classifier."""
    conv = Spec(16, (3, 3), operator, weight_bits, padding=_SAME, output=Format(act_bits))
    specs = [conv]
    for filters, stride in ((16, 1), (32, 2), (64, 2)):
        conv, shortcut = replace(conv, filters=filters), len(specs)
        padding = _SAME if stride == 1 else (0, 1, 0, 1)
        specs += [replace(conv, stride=(stride, stride), padding=padding), conv]
        branch, point = len(specs), replace(conv, kernel=(1, 1), padding=(0, 0, 0, 0))
        if stride > 1:
            specs.append(replace(point, stride=(stride, stride), sources=(shortcut,)))
            shortcut = len(specs)
        specs.append(
            replace(point, operator=Operator.DOT, sources=(branch, shortcut), role=Role.ADD)
        )
    return synthetic.network(Shape(3, 32, 32), [*specs, *_head(conv, 10)], Format(act_bits))


def depthwise() -> Network:
    """The shape of MLPerf Tiny's keyword spotter."""
    first = Spec(64, (10, 4), stride=(2, 2), padding=(4, 5, 1, 1))
    block = [Spec(64, padding=_SAME, groups=64), Spec(64, (1, 1))]
    return synthetic.network(Shape(1, 49, 10), [first, *block * 4, *_head(first, 12)])


def dilated() -> Network:
    specs = [Spec(32, (1, 5), dilation=(1, 1 << n), padding=(0, 0, 4 << n, 0)) for n in range(4)]
    return synthetic.network(Shape(3, 1, 256), [*specs, *_head(specs[-1], 6)])


def measure(_: Sequence[Board]) -> Table:
    cases = {
        "ResNet-8, 8-bit dot": ("ulx3s-85f", resnet8(Operator.DOT, 8, 8)),
        "ResNet-8, 4-bit ⊕": ("icebreaker", resnet8(Operator.OPLUS, 4, 3)),
        "Depthwise, 4-bit ⊕": ("icebreaker", depthwise()),
        "Dilated 1-D, 4-bit ⊕": ("icebreaker", dilated()),
    }
    rows: list[dict[str, Cell]] = []
    for name, (board, network) in cases.items():
        engine = choose_engine(network, boards.get(board))
        cycles = simulated_cycles(network, engine)
        rows.append(
            {
                "Network": name,
                "Board": board,
                "Array": f"{engine.pixels} × {engine.channels} × {engine.filters}",
                "Operations": network.ops,
                "Simulated cycles": cycles,
                "Busy": Figure(network.ops / cycles / engine.lanes, ".0%"),
            }
        )
    return Table(rows)
