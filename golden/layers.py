"""The papers' layers in floating point, as drop-in PyTorch modules."""

from collections.abc import Sequence
from math import log

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polyplus.errors import PolyplusError
from polyplus.golden.operators import correlate, fan_out
from polyplus.golden.rounding import straight_through
from polyplus.network import Operator

Size = int | tuple[int, int]


def pair(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def sides(padding: Size | tuple[int, int, int, int]) -> tuple[int, int, int, int]:
    """Top, bottom, left and right."""
    if not isinstance(padding, int) and len(padding) == 4:
        return padding
    rows, columns = pair(padding)
    return rows, rows, columns, columns


def _initial(*shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.kaiming_uniform_(torch.empty(shape), nonlinearity="linear"))


class _Conv2d(nn.Module):
    """`scale · sum(operator(x, w)) + bias`, with one scale and one bias for each filter."""

    operator: Operator

    def __init__(
        self, out_channels: int, stride: Size, padding: Size, bias: bool, scale: float
    ) -> None:
        super().__init__()
        self.stride, self.padding = pair(stride), sides(padding)
        self.scale = nn.Parameter(torch.full((out_channels,), scale))
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    def filters(self) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        w, signs = self.filters(), None
        if self.operator == Operator.SIGN:  # Without this, nothing would train the weights.
            signs = x, straight_through(w.sign(), w)
        y = correlate(self.operator, x, w, self.stride, self.padding, signs)
        y = y * self.scale[:, None, None]
        return y if self.bias is None else y + self.bias[:, None, None]


class _StoredConv2d(_Conv2d):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        bias: bool = True,
    ) -> None:
        weight = _initial(out_channels, in_channels, *pair(kernel_size))
        super().__init__(out_channels, stride, padding, bias, weight[0].numel() ** -0.5)
        self.weight = weight

    def filters(self) -> Tensor:
        return self.weight


class OplusConv2d(_StoredConv2d):
    """AddNet's convolution. `scale` is its trainable multiplicative bias."""

    operator = Operator.OPLUS


class SignConv2d(_StoredConv2d):
    """A convolution that uses only the signs of its weights."""

    operator = Operator.SIGN


class OplusLinear(nn.Module):
    """AddNet's dense layer: `scale · sum(x ⊕ w) + bias` over the last axis."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = _initial(out_features, in_features)
        self.scale = nn.Parameter(torch.full((out_features,), in_features**-0.5))
        self.bias = nn.Parameter(torch.zeros(out_features)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        y = self.scale * (F.linear(x, self.weight.sign()) + F.linear(x.sign(), self.weight))
        return y if self.bias is None else y + self.bias


class PolyConv2d(_Conv2d):
    """PolyCNN's early fan-out: each of `seeds` learned filters grows one filter per exponent.

    By default the exponents are spaced evenly in their logarithm from 1/3 to 3.
    """

    exponents: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        bias: bool = True,
        *,
        seeds: int = 1,
        exponents: Sequence[float] | None = None,
        operator: Operator | str = Operator.DOT,
    ) -> None:
        if seeds < 1 or out_channels % seeds:
            raise PolyplusError(f"{out_channels} filters do not divide among {seeds} seeds")
        factor = out_channels // seeds
        if exponents is None:
            edges = torch.linspace(-log(3), log(3), 2 * factor + 1)
            exponents = edges[1::2].exp().tolist()
        if len(exponents) != factor:
            raise PolyplusError(f"each seed needs {factor} exponents, not {len(exponents)}")
        weight = _initial(seeds, in_channels, *pair(kernel_size))
        self.operator = Operator(operator)
        scale = 1.0 if self.operator == Operator.DOT else weight[0].numel() ** -0.5
        super().__init__(out_channels, stride, padding, bias, scale)
        self.seeds = weight
        self.register_buffer("exponents", torch.tensor(exponents, dtype=weight.dtype))

    def filters(self) -> Tensor:
        """Every filter, those of the first seed first."""
        return torch.vmap(fan_out, (0, None))(self.seeds, self.exponents).flatten(0, 1)
