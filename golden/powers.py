"""PolyCNN's normalised powers of filters or of maps, with a hand-written backward pass."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from polyplus.errors import PolyplusError

_SPAN = 3.0  # Exponents that are not given lie between its inverse and it.


class _UnitPowers(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, exponents: Tensor) -> Tensor:
        x, alphas = rows[:, None], exponents[:, None]
        zero, sizes, limits = x.logical_not(), x.abs(), torch.finfo(x.dtype)
        largest = sizes.amax(2, keepdim=True).clamp_min_(limits.tiny)
        sizes = largest.where(zero, sizes)
        # Normalising cancels any factor. Taking out the largest power leaves none to overflow.
        units = largest.where(alphas >= 0, sizes.amin(2, keepdim=True))
        z = (sizes.log() - units.log()).mul_(alphas).exp_().mul_(x.sign())
        v = z - z.mean(2, keepdim=True)
        lengths = torch.linalg.vector_norm(v, dim=2, keepdim=True)
        noise = limits.eps * x.shape[2] ** 0.5  # All that is left of a constant row.
        gains = (lengths > noise) / lengths.clamp_min(noise)
        ctx.save_for_backward(x, alphas, zero, sizes, largest, z, v, gains)
        result: Tensor = v * gains  # Not saved, so that a ReLU may overwrite it.
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        x, alphas, zero, sizes, largest, z, v, gains = ctx.saved_tensors
        # The gradient of z, but for `gains`: what neither shifts nor stretches the row (eq. 7).
        free = gradient - gradient.mean(2, keepdim=True)
        free.addcmul_(v, torch.linalg.vecdot(gradient, v)[..., None] * gains * gains, value=-1)
        at_zero = (gains * (alphas == 1) / largest).mT @ free  # As in `signed_power`.
        free.mul_(z)
        of_rows = at_zero.where(zero, (gains * alphas).mT @ free / x)  # dz/dx = α·z / x (eq. 8).
        of_exponents = None
        if ctx.needs_input_grad[1]:
            of_exponents = (free * sizes.log() * gains).sum((0, 2))
        return of_rows[:, 0], of_exponents


def unit_powers(rows: Tensor, exponents: Tensor) -> Tensor:
    """`standardize(signed_power(row, exponent))`, as rows × exponents × values."""
    grown: Tensor = _UnitPowers.apply(rows, exponents.to(rows.dtype))  # type: ignore[no-untyped-call]
    return grown


def fan_out_factor(filters: int, seeds: int) -> int:
    if seeds < 1 or filters < 1 or filters % seeds:
        raise PolyplusError(f"{filters} filters do not divide among {seeds} seeds")
    return filters // seeds


def checked_exponents(factor: int, exponents: Sequence[float] | None) -> list[float]:
    """By default they are spaced evenly in their logarithm."""
    if exponents is None:
        exponents = [_SPAN ** ((2 * n + 1) / factor - 1) for n in range(factor)]
    if len(exponents) != factor:
        raise PolyplusError(f"each seed needs {factor} exponents, not {len(exponents)}")
    if not factor or not all(map(isfinite, exponents)):
        raise PolyplusError(f"exponents must be one or more finite numbers, not {exponents}")
    return [float(each) for each in exponents]


def random_exponents(count: int) -> list[float]:
    """1 for the seed itself, then fractional ones that are uniform in their logarithm."""
    draws = torch.rand(count - 1, device="cpu").tolist()
    return [1.0, *(_SPAN ** (2 * draw - 1) for draw in draws)]
