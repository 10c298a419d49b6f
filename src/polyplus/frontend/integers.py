"""Rounds one stage to a layer. Weights take up the error of the rescale's 3-bit multiplier."""

from dataclasses import replace
from math import inf

import numpy as np
import torch
from torch import Tensor

from polyplus.frontend.calibration import Grid
from polyplus.frontend.stage import Stage
from polyplus.golden.filters import to_ints
from polyplus.network import SCALE_BITS, Format, Layer, Leak, Operator, Rescale

_ONE = 1 << SCALE_BITS
# Every rescale that an engine with 32-bit sums can apply, smallest first.
_SHIFTS = torch.arange(31, -1, -1).repeat_interleave(_ONE)
_MULTIPLIERS = torch.arange(_ONE, 2 * _ONE).repeat(32)
_SCALES = _MULTIPLIERS / _ONE / _SHIFTS.exp2()
_UNITY = len(_SCALES) - _ONE
_AXES = (1, 2, 3)
_HARMLESS = 0.5  # An error of this many output steps, at the very end of the range.


def _above(scales: Tensor) -> Tensor:
    return torch.searchsorted(_SCALES, scales * (1 - 1e-6)).clamp(max=len(_SCALES) - 1)


def _nearest(scales: Tensor) -> Tensor:
    return torch.searchsorted((_SCALES[1:] + _SCALES[:-1]) / 2, scales.contiguous())


def nearest_scales(scales: Tensor) -> Tensor:
    """What a rescale comes to, for each positive scale."""
    return _SCALES[_nearest(scales.detach().cpu())].to(scales)


def _for_leak(index: Tensor, direction: int, slope: float, high: int) -> Tensor:
    """Moves each rescale a little, if the slope times it is then nearer to a rescale too."""
    if not 0 < slope < 1:
        return index
    tried = (index + direction * torch.arange(4)[:, None]).clamp(0, len(_SCALES) - 1)
    errors = (_SCALES[_nearest(_SCALES[tried] * slope)] / _SCALES[tried] / slope - 1).abs()
    return tried.gather(0, (errors * high * slope).clamp(min=_HARMLESS).argmin(0)[None])[0]


def _simplest_units(weights: Tensor, limit: int, allowed: Tensor) -> Tensor:
    """For fixed weights: the coarsest unit that they are near multiples of, as it takes fewest passes."""
    sizes = weights.abs().flatten(1)
    sizes = sizes.topk(max(1, int(sizes.count_nonzero(1).max()))).values
    units = sizes[:, 0].clamp(min=1e-30) / torch.arange(1, limit + 1)[:, None]
    errors = torch.stack(
        [(sizes - (sizes / u[:, None]).round() * u[:, None]).abs().sum(1) for u in units]
    )
    return units.gather(0, errors.maximum(allowed).argmin(0)[None])[0]


def _coverage(stage: Stage) -> Tensor:
    """For each tap of the kernel, the share of the windows in which it misses the zero padding."""
    shares = []
    for axis, size in enumerate(stage.sources[0].shape[1:]):
        before, after = (0, 0) if stage.pads_lowest else stage.padding[2 * axis : 2 * axis + 2]
        taps = torch.arange(stage.weights.shape[2 + axis])[:, None] * stage.dilation[axis]
        places = taps + torch.arange(-before, size + after - int(taps[-1]), stage.stride[axis])
        shares.append(((places >= 0) & (places < size)).double().mean(1))
    return shares[0].outer(shares[1])


def to_layer(
    stage: Stage, read: Grid, means: Tensor, wanted: Grid, bits: int, *, raw: bool
) -> tuple[Layer, Grid]:
    """The layer and the grid that it really gives, which may be coarser than `wanted`.

    `means` has two rows in float64: each channel that is read, as floats and as integers. A `raw`
    layer gives its sums.
    """
    limit, high, target = Format(bits, signed=True).high, read.format.high, wanted.format
    weights = stage.weights * stage.by_weight(read.steps)
    terms = weights[0].numel()
    fixed = stage.role is not None and stage.cap == inf
    if fixed:
        units = _simplest_units(weights, limit, wanted.steps * _HARMLESS / high)
        terms = int(weights.flatten(1).count_nonzero(1).max().clamp(min=1))
    else:
        units = weights.abs().amax(_AXES) / limit
    # Weights too small to matter beside the bias would only make every sum wide.
    units = units.maximum(wanted.steps * target.high / (terms * limit * high * (1 + fixed)))

    if raw:
        steps, zeros, scales = units, wanted.zeros * 0, torch.ones_like(units)
    else:
        if fixed:  # The step gives way, so that the weights stay simple.
            index = (_above(units / wanted.steps * 1.03) - 1).clamp(0, _UNITY)
            index = _for_leak(index, -1, stage.slope, target.high)
            steps = units / _SCALES[index]
        else:
            index = _for_leak(_above(units / wanted.steps), 1, stage.slope, target.high)
            steps = wanted.steps.maximum(units / _SCALES[index]).clamp(max=stage.cap / target.high)
        scales = _SCALES[index]
        units = steps * scales
        middle = target.high / 2  # Where a shifted range's centre stays when its step changes.
        zeros = ((wanted.zeros - middle) * wanted.steps / steps + middle).round() * (
            wanted.zeros != 0
        )

    whole = (weights / units.view(-1, 1, 1, 1)).round().clamp(-limit, limit)
    # The sum gets the float sum's mean. That takes out zero points, and any drift from rounding.
    floats, codes = (stage.by_weight(each) for each in means)
    gaps = stage.weights * floats / units.view(-1, 1, 1, 1) - whole * codes
    biases = stage.biases.double() / units + (gaps * _coverage(stage)).sum(_AXES) + zeros / scales
    rescale = None
    if not raw:
        multipliers, shifts = _MULTIPLIERS[index], _SHIFTS[index]
        # The rescale rounds down. On average that loses half a step, less half its finest fraction.
        finest = multipliers.gcd(torch.tensor(_ONE)) / _ONE / shifts.exp2()
        biases += (1 - finest) / 2 / scales
        leak, leaks = None, _nearest(scales * stage.slope)
        if 0 < stage.slope < 1 and target.signed:
            leak = Leak(to_ints(_MULTIPLIERS[leaks]), to_ints(_SHIFTS[leaks]))
        # Beyond this, a bias saturates the output whatever the input.
        reach = whole.abs().sum(_AXES) * high + (target.high + 1) / (
            _SCALES[leaks] if leak else scales
        )
        biases = biases.clamp(-reach.double(), reach.double())
        rescale = Rescale(to_ints(multipliers), to_ints(shifts), target, leak)

    filters = to_ints(whole)
    layer = Layer(
        stage.name,
        Operator.DOT,
        filters,
        max(2, int(np.abs(filters).max()).bit_length() + 1) if stage.role else bits,
        to_ints(biases.round()),
        rescale,
        stage.stride,
        stage.padding,
        stage.pool,
        stage.pool_stride,
        stage.dilation,
        stage.groups,
        role=stage.role,
    )
    return layer, replace(wanted, steps=steps, zeros=zeros)
