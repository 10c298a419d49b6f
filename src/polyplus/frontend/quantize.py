"""`polyplus.quantize`."""

import sys
from collections.abc import Callable, Sequence

from numpy.typing import ArrayLike
from torch import nn

from polyplus.errors import PolyplusError
from polyplus.frontend.converted import Converted
from polyplus.frontend.plan import check_bits, described, plan
from polyplus.frontend.report import LayerError, as_text, layer_errors
from polyplus.frontend.trace import Model, checked, trace
from polyplus.golden import QuantizedNetwork
from polyplus.network import Network


def _show(errors: list[LayerError]) -> None:
    print(as_text(errors), file=sys.stderr)


def quantize(
    model: Model,
    samples: ArrayLike,
    act_bits: int | None = None,
    weight_bits: int | None = None,
    *,
    classes: Sequence[str] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    framing: str | None = None,
    report: Callable[[list[LayerError]], object] | None = _show,
) -> Network:
    """The model in eval mode as integers, with scales picked from a float batch of `samples`.

    Both widths default to 8. A model from `convert` keeps its widths and its learned scales, and
    loses nothing. `mean`, `std` and `framing` say how picture files become the model's input.
    `report` is given each layer's error on the samples; by default it prints them.
    """
    batch, widths = checked(samples), {"act_bits": act_bits, "weight_bits": weight_bits}
    if isinstance(model, Converted | QuantizedNetwork):
        for name, bits in widths.items():
            if bits not in (None, getattr(model, name, None)):
                raise PolyplusError(f"the model was trained at its own {name}; leave that out")
        network = model.export()
        network.input.checked(batch)
        return described(network, classes, mean, std, framing)
    for name, part in model.named_modules() if isinstance(model, nn.Module) else ():
        if isinstance(part, Converted | QuantizedNetwork):
            raise PolyplusError(f"layer {name!r} is quantised already; pass it without the wrapper")
    chosen = {name: 8 if bits is None else bits for name, bits in widths.items()}
    check_bits(**chosen)
    planned = plan(trace(model, batch), batch, chosen["act_bits"], chosen["weight_bits"])
    network = described(planned.network, classes, mean, std, framing)
    if report:
        report(layer_errors(planned, batch))
    return network
