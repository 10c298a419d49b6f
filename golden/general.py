"""PolyCNN's general convolutional layer (eq. 20)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polyplus.errors import PolyplusError
from polyplus.golden.layers import Size
from polyplus.golden.operators import signed_power

Function = Callable[[Tensor], Tensor]


class Power(nn.Module):
    """`sgn(x)·|x|^exponent`."""

    def __init__(self, exponent: float) -> None:
        super().__init__()
        self.exponent = exponent

    def forward(self, x: Tensor) -> Tensor:
        return signed_power(x, x.new_tensor(self.exponent))


class GeneralConv2d(nn.Module):
    """`sum(α[k, l] · activation(φ[k](w) * ψ[l](x)))`, with `w` and `α` learned.

    `of_weights` is φ and `of_inputs` is ψ. Each is a list of element-wise functions, in which a
    number stands for that signed power. `mix` holds α, ordered by l, then k, then seed.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        *,
        of_weights: Sequence[Function | float] = (1,),
        of_inputs: Sequence[Function | float] = (1,),
        seeds: int = 1,
        activation: Function = F.relu,
    ) -> None:
        super().__init__()
        if not (of_weights and of_inputs):
            raise PolyplusError("of_weights and of_inputs each need at least one function")
        self.of_weights, self.of_inputs = (
            self._kept(name, functions)
            for name, functions in {"phi": of_weights, "psi": of_inputs}.items()
        )
        self.activation = activation
        self.conv = nn.Conv2d(in_channels, seeds, kernel_size, stride, padding, bias=False)
        maps = len(of_inputs) * len(of_weights) * seeds
        self.mix = nn.Conv2d(maps, out_channels, 1, bias=False)

    def _kept(self, name: str, given: Sequence[Function | float]) -> list[Function]:
        """Those that are modules get registered, so that they move and train with the layer."""
        functions = [each if callable(each) else Power(each) for each in given]
        self.add_module(name, nn.ModuleList(f for f in functions if isinstance(f, nn.Module)))
        return functions

    def forward(self, x: Tensor) -> Tensor:
        conv = self.conv
        filters = torch.cat([function(conv.weight) for function in self.of_weights])
        maps = [F.conv2d(f(x), filters, None, conv.stride, conv.padding) for f in self.of_inputs]
        mixed: Tensor = self.mix(self.activation(torch.cat(maps, -3)))
        return mixed
