"""Every kind of pooling, with ATen's signatures after the number of spatial axes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from polyplus.frontend.layers import axis, result, spatial, two
from polyplus.frontend.stage import Pair, Sides, Stage, copy, depthwise
from polyplus.frontend.value import (
    Unsupported,
    Value,
    affine,
    as_map,
    extended,
    in_order,
    unfolded,
    unscaled,
)
from polyplus.network import Role

_WIDEST_POOL = 16  # What an instruction counts up to.


class _Windows(NamedTuple):
    """Along one axis."""

    size: int
    kernel: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def starts(self) -> range:
        last = self.size + self.padding - self.reach + self.ceil_mode * (self.stride - 1)
        # A window must start within the map or the padding before it.
        return range(-self.padding, min(last + 1, self.size), self.stride)

    @property
    def sides(self) -> Pair:
        return self.padding, max(0, self.starts[-1] + self.reach - self.size)


def _windows(
    x: Value,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
) -> tuple[_Windows, _Windows, Sides]:
    axes = len(x.shape) - 1
    arguments = (kernel, 1), (stride or kernel, 1), (padding, 0), (dilation, 1)
    pairs = (two(sizes, axes, otherwise) for sizes, otherwise in arguments)
    rows, columns = (_Windows._make((*each, ceil_mode)) for each in zip(x.stage.shape[1:], *pairs))
    return rows, columns, rows.sides + columns.sides


def _adaptive(x: Value, output_size: Sequence[int]) -> list[list[range]]:
    """The windows of each axis."""
    return [
        [range(n * size // count, -(-(n + 1) * size // count)) for n in range(count)]
        for size, count in zip(x.stage.shape[1:], two(output_size, len(x.shape) - 1, 1))
    ]


def _even(windows: list[range]) -> Pair | None:
    """The kernel and the stride that give these windows, if any do."""
    kernel, stride = len(windows[0]), windows[1].start if windows[1:] else 1
    regular = [range(n * stride, n * stride + kernel) for n in range(len(windows))]
    return (kernel, stride) if stride and windows == regular else None


def _oriented(along: int, size: int) -> Pair:
    return (1, size) if along else (size, 1)


def _by_matrix(name: str, stage: Stage, along: int, matrix: Tensor) -> Stage:
    """Any linear map of one axis: each output becomes a channel, then goes back on the axis."""
    outputs, size = matrix.shape
    stage = depthwise(name, stage, matrix.view(outputs, 1, *_oriented(along, size)), Role.POOL)
    return unfolded(name, stage, *_oriented(along, outputs)) if outputs > 1 else stage


def _averaged(x: Value, matrices: Sequence[Tensor]) -> Value:
    stage = x.stage
    for along, matrix in enumerate(matrices):
        if not torch.equal(matrix, torch.eye(len(matrix))):
            stage = _by_matrix(x.name, stage, along, matrix)
    return replace(_scaled_alike(x, stage), alone=x.alone or stage is not x.stage)


def _covered(windows: Sequence[range], size: int) -> Tensor:
    return torch.tensor([[float(n in window) for n in range(size)] for window in windows])


def _scaled_alike(x: Value, stage: Stage) -> Value:
    """For a pool that the scale of `x` commutes with."""
    return replace(result(x, stage), gain=x.gain, offset=x.offset)


def avg_pool(
    axes: int,
    x: Value,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    x = spatial(x, axes)
    rows, columns, sides = _windows(x, kernel_size, stride, padding, (1,), ceil_mode)
    if (any(sides) or divisor_override) and x.offset.any():
        x = unscaled(x)
    windows, counts = [], []
    for each in (rows, columns):
        windows.append([range(start, start + each.kernel) for start in each.starts])
        margin = each.padding * count_include_pad
        ends = (min(w.stop, each.size + margin) - max(w.start, -margin) for w in windows[-1])
        counts.append(torch.tensor(list(ends)))
    if divisor_override or all((count == count[0]).all() for count in counts):
        divisor = divisor_override or int(counts[0][0] * counts[1][0])
        kernel = torch.full((1, 1, rows.kernel, columns.kernel), 1 / divisor)
        steps = (rows.stride, columns.stride)
        return _scaled_alike(
            x, depthwise(x.name, x.stage, kernel, Role.POOL, stride=steps, padding=sides)
        )
    sizes = x.stage.shape[1:]
    return _averaged(
        x, [_covered(w, n) / count[:, None] for w, n, count in zip(windows, sizes, counts)]
    )


def adaptive_avg_pool(axes: int, x: Value, output_size: Sequence[int]) -> Value:
    x = spatial(x, axes)
    windows = _adaptive(x, output_size)
    if (rows := _even(windows[0])) and (columns := _even(windows[1])):
        return avg_pool(axes, x, *zip(rows, columns))  # type: ignore[arg-type]
    covers = [_covered(each, size) for each, size in zip(windows, x.stage.shape[1:])]
    return _averaged(x, [cover / cover.sum(1, keepdim=True) for cover in covers])


def _for_max(x: Value) -> Value:
    return unscaled(x) if (x.gain < 0).any() else x


def _dilated(name: str, stage: Stage, along: int, windows: _Windows) -> Stage:
    """Doubles the window until it is whole, by `max(a, b) = relu(a - b) + relu(b) - relu(-b)`."""
    taps = 1
    while taps < windows.kernel:
        more = min(taps, windows.kernel - taps)
        taps += more
        terms = torch.tensor([[1, -1], [0, 1], [0, -1]]).view(3, 1, *_oriented(along, 2))
        stride = _oriented(along, windows.stride if taps == windows.kernel else 1)
        apart = _oriented(along, more * windows.dilation)
        stage = depthwise(name, stage, terms, Role.POOL, stride=stride, dilation=apart, slope=0.0)
        stage = depthwise(name, stage, torch.tensor([1, 1, -1]).view(1, 3, 1, 1), Role.POOL)
    return stage


def _parts(size: int, kernel: int, stride: int) -> list[Pair]:
    """Windows and strides, each short enough for one layer, that together give this pool."""
    alone = size - kernel < stride  # A single window takes no stride.
    if kernel <= _WIDEST_POOL:
        return [(kernel, min(stride, size))]
    step = max(n for n in range(1, _WIDEST_POOL // 2 + 1) if alone or stride % n == 0)
    first = _WIDEST_POOL - (_WIDEST_POOL - kernel) % step
    size = (size - first) // step + 1
    rest = _parts(size, (kernel - first) // step + 1, size if alone else stride // step)
    return [(first, step), *rest]


def max_pool(
    axes: int,
    x: Value,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Value:
    x = _for_max(spatial(x, axes))
    rows, columns, sides = _windows(x, kernel_size, stride, padding, dilation, ceil_mode)
    if any(sides):
        x = x.on(copy(x.name, x.stage, padding=sides, pads_lowest=True))
    pool, steps = [rows.kernel, columns.kernel], [rows.stride, columns.stride]
    for along, windows in enumerate((rows, columns)):
        if windows.reach > windows.kernel:
            x = x.on(_dilated(x.name, x.stage, along, windows))
            pool[along] = steps[along] = 1
    parts = [_parts(*each) for each in zip(x.stage.shape[1:], pool, steps)]
    for down, across in zip_longest(*parts, fillvalue=(1, 1)):
        window, step = zip(down, across)
        x = _scaled_alike(x, extended(x, not x.stage.pooled, pool=window, pool_stride=step))
    return x


def adaptive_max_pool(axes: int, x: Value, output_size: Sequence[int]) -> Value:
    x = _for_max(spatial(x, axes))
    pools = []
    for along, windows in enumerate(_adaptive(x, output_size)):
        if not (pool := _even(windows)):  # Lay the windows end to end, each as long as the longest.
            longest = max(map(len, windows))
            picks = [min(w.start + n, w[-1]) for w in windows for n in range(longest)]
            matrix = torch.eye(x.stage.shape[1 + along])[picks]
            x, pool = (
                _scaled_alike(x, _by_matrix(x.name, x.stage, along, matrix)),
                (longest, longest),
            )
        pools.append(pool)
    kernel, stride = zip(*pools)
    return max_pool(axes, x, kernel, stride)


def reduction(
    kind: str,
    x: Value,
    dim: Sequence[int] | int | None = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Value:
    """The mean, the sum or the maximum over some spatial axes."""
    if dtype not in (None, torch.float32, torch.float64):
        raise Unsupported(f"it gives {dtype}; leave out dtype")
    dims = sorted(axis(x, each) for each in ([dim] if isinstance(dim, int) else dim or [0]))
    kept = [n for n in range(len(x.shape)) if n not in dims]
    shape = [size if n in kept else 1 for n, size in enumerate(x.shape) if keepdim or n in kept]
    rows = x.index.permute(*kept, *dims).reshape(prod(shape), -1)
    if len(rows) == x.stage.shape.channels and in_order(rows.sort().values):
        x = replace(
            x, index=rows.sort().values.view(x.stage.shape)
        )  # Whole channels, in any order.
        kernel = list(x.shape[1:])
    elif 0 in kept and len(x.shape) <= 3:
        kernel = [size if n in dims else 1 for n, size in enumerate(x.shape)][1:]
    else:
        x, kernel = replace(x, index=rows), [rows.shape[1]]
    x = as_map(x)
    pooled = (max_pool if kind == "max" else avg_pool)(len(kernel), x, kernel)
    return affine(pooled, prod(kernel) if kind == "sum" else 1, 0).viewed(*shape)
