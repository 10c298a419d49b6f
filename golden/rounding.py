"""Rounding that a gradient can pass through."""

from typing import Any

import torch
from torch import Tensor


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, surrogate: Tensor) -> Tensor:
        return value

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, gradient


def straight_through(value: Tensor, surrogate: Tensor) -> Tensor:
    """Exactly `value`, with the gradient of `surrogate`."""
    result: Tensor = _StraightThrough.apply(value.detach().to(surrogate.dtype), surrogate)  # type: ignore[no-untyped-call]
    return result


def saturate(x: Tensor, low: int, high: int) -> Tensor:
    """Clip to what rounds into the range, so that the end values still get a gradient."""
    return torch.nn.functional.hardtanh(x, low - 0.49, high + 0.49)


def round_to(x: Tensor, low: int, high: int) -> Tensor:
    """The nearest whole number in the range. The gradient is 1 inside it and 0 outside."""
    return straight_through(x.detach().round().clamp_(low, high), saturate(x, low, high))
