"""PolyCNN's basic module (its figure 1), and the shortcut around it."""

from collections.abc import Sequence
from enum import StrEnum

from torch import Tensor, nn

from polyplus.errors import PolyplusError
from polyplus.golden.choices import choose
from polyplus.golden.late import LatePolyConv2d, Statistics
from polyplus.golden.layers import PolyConv2d
from polyplus.golden.powers import fan_out_factor, random_exponents
from polyplus.golden.scales import Scale
from polyplus.network import Operator


class Form(StrEnum):
    EARLY = "early"
    LATE = "late"
    BASELINE = "baseline"  # Every filter is learned.


class PolyModule(nn.Module):
    """Fan-out to `filters` maps, batch norm, ReLU, and a 1×1 convolution.

    Without `exponents`, each seed keeps itself and gets random fractional ones for the rest.
    """

    def __init__(
        self,
        in_channels: int,
        filters: int,
        out_channels: int,
        kernel_size: int = 3,
        stride: int = 1,
        padding: int | None = None,
        *,
        form: Form | str = Form.EARLY,
        seeds: int = 1,
        exponents: Sequence[float] | None = None,
        operator: Operator | str = Operator.DOT,
        statistics: Statistics | str = Statistics.IMAGE,
        groups: int = 1,
    ) -> None:
        super().__init__()
        padding = kernel_size // 2 if padding is None else padding
        shape = in_channels, filters, kernel_size, stride, padding
        if exponents is None:
            exponents = random_exponents(fan_out_factor(filters, seeds))
        grown: nn.Module
        match choose(Form, form):
            case Form.EARLY:
                grown = PolyConv2d(
                    *shape,
                    bias=False,
                    seeds=seeds,
                    exponents=exponents,
                    operator=operator,
                    groups=groups,
                    scale=Scale.NONE,
                )
            case Form.LATE if groups == 1:
                grown = LatePolyConv2d(
                    *shape,
                    seeds=seeds,
                    exponents=exponents,
                    operator=operator,
                    statistics=statistics,
                )
            case Form.BASELINE if operator == Operator.DOT:
                grown = nn.Conv2d(*shape, groups=groups, bias=False)
            case _:
                raise PolyplusError("late fan-out has no groups, and the baseline no operator")
        self.grow, self.norm = grown, nn.BatchNorm2d(filters)
        self.mix = nn.Conv2d(filters, out_channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.mix(self.norm(self.grow(x)).relu())
        return y


class Residual(nn.Module):
    """`body(x) + shortcut(x)`. The shortcut is the identity by default."""

    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, nn.Identity() if shortcut is None else shortcut

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x) + self.shortcut(x)
        return y
