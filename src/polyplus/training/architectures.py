"""The modules that a recipe describes: the quantised network, and its float teacher."""

from itertools import pairwise

from torch import nn

from polyplus.errors import PolyplusError
from polyplus.golden import GeneratedFilters, QuantizedLayer, QuantizedNetwork, StoredFilters
from polyplus.golden.layers import pair
from polyplus.model_file.checks import MAX_WEIGHTS, check
from polyplus.network import Format, Operator, Shape
from polyplus.training.recipe import LayerTable, Recipe, Teacher


def student(recipe: Recipe, classes: tuple[str, ...]) -> QuantizedNetwork:
    """The untrained network. One that could not be saved afterwards is refused now."""
    spec = recipe.input.spec
    layers, shape, source = [], spec.coded_shape, spec.format
    for position, table in enumerate(recipe.layers, 1):
        output = Format(table.act_bits, table.signed) if position < len(recipe.layers) else None
        try:
            if output and table.filters is None:
                raise PolyplusError("needs `filters`; only the last layer takes it from the data")
            layers.append(_layer(table, table.filters or len(classes), shape, source, output))
            before, shape = shape, layers[-1].export("").output_shape(shape)
            if min(shape) < 1:
                raise PolyplusError(
                    f"its kernel or pool is larger than its {before.height} × {before.width} input"
                )
        except PolyplusError as error:
            raise PolyplusError(f"layer {position} of the recipe: {error}") from error
        source = output or source
    if shape != (len(classes), 1, 1):
        raise PolyplusError(
            f"the recipe's last layer gives {' × '.join(map(str, shape))} values, but the data has"
            f" {len(classes)} classes; leave out its `filters` and `kernel`"
        )
    model = QuantizedNetwork(spec, layers, classes)
    check(model.export())
    return model


def _layer(
    table: LayerTable, count: int, before: Shape, source: Format, output: Format | None
) -> QuantizedLayer:
    height, width = pair(table.kernel or (before.height, before.width))
    if count * before.channels * height * width > MAX_WEIGHTS:
        raise PolyplusError(f"passes the limit of {MAX_WEIGHTS:,} weights")
    shape, bits = (count, before.channels, height, width), table.weight_bits
    # A dot product wants all its range. ⊕ and sign want a third of their weights to be zero.
    spread = table.spread or (max(1, 2**bits / 5.5) if table.operator == Operator.DOT else 1.0)
    filters = (
        StoredFilters(shape, bits, spread)
        if table.fan_out == 1
        else GeneratedFilters(
            shape,
            bits,
            spread,
            factor=table.fan_out,
            exponents=table.exponents,
            per_channel=table.per_channel,
        )
    )
    geometry = table.stride, table.padding, table.pool, table.pool_stride
    return QuantizedLayer(table.operator, filters, source, output, *geometry)


def teacher(table: Teacher, shape: Shape, classes: int) -> nn.Module:
    """An ordinary CNN: for each width, two convolutions with a pool between them."""
    layers: list[nn.Module] = []
    for before, width in pairwise((shape.channels, *table.channels)):
        layers += [
            nn.Conv2d(before, width, 3, padding=1, bias=False),
            nn.MaxPool2d(2, ceil_mode=True),
        ]
        layers += [nn.BatchNorm2d(width), nn.GELU()]
        layers += [nn.Conv2d(width, width, 3, padding=1, bias=False)]
        layers += [nn.BatchNorm2d(width), nn.GELU()]
    remaining = tuple(-(-side // 2 ** len(table.channels)) for side in shape[1:])
    head = nn.Conv2d(table.channels[-1], classes, 1)
    return nn.Sequential(*layers, nn.AvgPool2d((remaining[0], remaining[1])), head, nn.Flatten())
