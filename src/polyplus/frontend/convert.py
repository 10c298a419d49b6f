"""`polyplus.convert`."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from polyplus.errors import PolyplusError
from polyplus.fanout import MAX_WEIGHT_BITS
from polyplus.frontend.converted import Converted, FixedLayer, LearnedLayer
from polyplus.frontend.plan import check_bits, plan
from polyplus.frontend.stage import Stage, copy, rewritten
from polyplus.frontend.trace import Model, checked, trace
from polyplus.golden import GeneratedFilters, StoredFilters
from polyplus.golden.filters import Filters
from polyplus.network import Operator

_DOT_BITS = 4  # At least, for the layers that stay dot products. Every engine stores that many.
_LATENT_SPREAD = 0.02  # Suits Adam at the usual rates.


def convert(
    model: Model,
    samples: ArrayLike,
    operator: str = "oplus",
    fan_out: int = 1,
    act_bits: int = 4,
    weight_bits: int = 3,
    *,
    layers: Iterable[str] | None = None,
) -> Converted:
    """A quantisation-aware copy of the model, to fine-tune and then pass to `quantize`.

    `layers` names the modules, or parents of modules, that get `operator` and `fan_out`. By default
    they are all convolutions and linear layers but the last, and the first layer and grouped ones
    keep stored filters. The others stay dot products, with weights of at least 4 bits.
    """
    check_bits(act_bits=act_bits, weight_bits=weight_bits)
    if operator not in tuple(Operator):
        raise PolyplusError(f"operator must be one of {', '.join(Operator)}, not {operator!r}")
    if type(fan_out) is not int or fan_out < 1:
        raise PolyplusError(f"fan_out must be a whole number of 1 or more, not {fan_out!r}")
    if fan_out > 1 and weight_bits > MAX_WEIGHT_BITS:
        raise PolyplusError(f"with fan_out, weight_bits must be at most {MAX_WEIGHT_BITS}")
    if isinstance(model, Converted):
        raise PolyplusError("the model is converted already; convert the original")
    batch, swapped = checked(samples), Operator(operator)
    graph = trace(model, batch)
    factors = _chosen(graph.stages, [layers] if isinstance(layers, str) else layers, fan_out)

    def multiplies(stage: Stage) -> bool:
        factor = None if stage.role else factors.get(stage.name)
        return factor is None or (factor == 1 and swapped is Operator.DOT)

    graph = replace(graph, stages=rewritten(graph.stages, _with_leak_apart))
    dot_bits = max(weight_bits, _DOT_BITS)
    planned = plan(graph, batch, act_bits, dot_bits, multiplies)
    network = planned.network
    modules: list[FixedLayer | LearnedLayer] = []
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for n, (layer, source) in enumerate(zip(network.layers, network.input_formats)):
            stage = planned.stages[n + 1]
            if stage.role:
                modules.append(FixedLayer(layer, source))
                continue
            own, bits = (
                (swapped, weight_bits) if stage.name in factors else (Operator.DOT, dot_bits)
            )
            weights = stage.weights * stage.by_weight(planned.read(n).steps)
            filters = _filters(weights, own, bits, factors.get(stage.name, 1))
            modules.append(learned := LearnedLayer(layer, own, filters, source))
            values, grid = planned.seen[n + 1].values, planned.grids[n + 1]
            if layer.rescale:
                values = values / grid.steps[:, None] + grid.zeros[:, None]
            learned.start(values.mean(1), values.std(1, correction=0))
    converted = Converted(network, modules, batch, act_bits, weight_bits).eval()
    return converted.train(getattr(model, "training", False))


def _chosen(stages: list[Stage], names: Iterable[str] | None, fan_out: int) -> dict[str, int]:
    """The fan-out of each layer that is swapped."""
    learned = [stage for stage in stages[1:] if not stage.role]
    if not learned:
        raise PolyplusError("the model has no convolution or linear layer to convert")
    if names is None:
        chosen = learned[:-1] or learned
        stored = {s.name for s in chosen if s.groups > 1 or (s is chosen[0] and len(chosen) > 1)}
        return {stage.name: 1 if stage.name in stored else fan_out for stage in chosen}
    factors = {}
    for name in names:
        if not (found := [s for s in learned if f"{s.name}.".startswith(f"{name}.")]):
            known = ", ".join(dict.fromkeys(stage.name for stage in learned))
            raise PolyplusError(f"{name!r} is no convolution or linear layer; those are {known}")
        for stage in found:
            if fan_out > 1 and stage.groups > 1:
                raise PolyplusError(
                    f"layer {stage.name!r} has groups, which generated filters cannot; leave it out"
                )
            factors[stage.name] = fan_out
    return factors


def _with_leak_apart(stage: Stage) -> Stage:
    """A learned rescale has one slope, so a leak gets a fixed layer of its own."""
    if stage.role or stage.slope in (0, 1):
        return stage
    return copy(stage.name, replace(stage, slope=1.0), slope=stage.slope)


def _unit(weights: Tensor) -> Tensor:
    return weights * (weights.square().mean((1, 2, 3), keepdim=True) + 1e-30).rsqrt()


def _filters(weights: Tensor, operator: Operator, bits: int, factor: int) -> Filters:
    """As near to the trained filters as they can be. Their lengths go into the layer's scales."""
    count, channels, height, width = weights.shape
    shape, unit = (count, channels, height, width), _unit(weights)
    # A dot product wants all its range. ⊕ and sign want a third of their weights to be zero.
    spread = max(1, 2**bits / 5.5) if operator is Operator.DOT else 1.0
    filters: Filters
    if factor == 1:
        filters = StoredFilters(shape, 2 if operator is Operator.SIGN else bits, spread)
    else:
        filters = GeneratedFilters(shape, bits, spread, factor=factor)
        seeds = torch.arange(count) // factor
        unit = _unit(torch.zeros_like(filters.latent).index_add(0, seeds, unit * filters.signs))
    filters.latent.copy_(unit * _LATENT_SPREAD)
    return filters
