"""Dropping small weights from a trained model, and what that saves (AddNet 4.3.5 and 5.1)."""

from math import inf

import torch
from torch import nn

from polyplus.errors import PolyplusError
from polyplus.golden.layers import FloatLayer, PolyConv2d
from polyplus.golden.operators import checked_threshold, suppressed
from polyplus.network import Operator

_ORDINARY = nn.Conv1d | nn.Conv2d | nn.Linear


def sparsify(model: nn.Module, threshold: float) -> None:
    """Makes every ⊕ layer sparse (eq. 4.48). The weights stay, so a threshold of 0 undoes it."""
    layers = [layer for layer in model.modules() if isinstance(layer, FloatLayer)]
    if not (layers := [layer for layer in layers if layer.operator is Operator.OPLUS]):
        raise PolyplusError("the model has no ⊕ layer; `prune` is for ordinary ones")
    for layer in layers:
        layer.threshold = checked_threshold(threshold)


@torch.no_grad()
def prune(model: nn.Module, threshold: float) -> None:
    """Zeroes the small weights of every ordinary convolution and linear layer (eq. 5.1)."""
    if not (layers := [layer for layer in model.modules() if isinstance(layer, _ORDINARY)]):
        raise PolyplusError("the model has no ordinary layer; `sparsify` is for ⊕ ones")
    for layer in layers:
        layer.weight.masked_fill_(suppressed(layer.weight, threshold), 0)


def stored_bits(model: nn.Module, bits: int = 32) -> int:
    """The size of the weights, with one bit for each of which only the sign is used."""
    total = 0
    for layer in model.modules():
        if isinstance(layer, PolyConv2d):
            total += bits * layer.seeds.numel()
        elif isinstance(layer, FloatLayer):
            w = layer.filters()
            threshold = 1 if layer.operator is Operator.SIGN else layer.threshold
            signs = int(suppressed(w, threshold).sum())
            total += signs + bits * (w.numel() - signs)
        elif isinstance(layer, _ORDINARY):
            total += bits * layer.weight.numel()
    return total


def score(error: float, size: float) -> float:
    """`1 / (error · size)` (eq. 5.2). The ratio of two models' scores is eq. 5.3."""
    if not (error >= 0 and size > 0):
        raise PolyplusError(f"a score needs an error of 0 or more and a size, not {error}, {size}")
    return 1 / (error * size) if error else inf
