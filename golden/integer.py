"""The integer model: exactly the values that the hardware must produce."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from polyplus.errors import PolyplusError
from polyplus.fanout import Ints
from polyplus.golden.operators import correlate
from polyplus.network import GUARD_BITS, SCALE_BITS, Format, Layer, Network

_VALUES_PER_CHUNK = 1 << 18  # Keeps a chunk's maps in the processor's cache.


def run(network: Network, codes: Ints) -> list[Ints]:
    """Each layer's output, after its pool, for a batch from `network.input.encode`."""
    return [np.concatenate(chunks) for chunks in zip(*_chunks(network, codes))]


def outputs(network: Network, codes: Ints) -> Ints:
    """The last layer's output alone, which suits large batches."""
    return np.concatenate([maps[-1] for maps in _chunks(network, codes)])


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Turn off the shortcuts with which torch's convolutions would lose digits."""
    with (
        torch.autocast(device.type, enabled=False),
        torch.backends.nnpack.flags(enabled=False),
    ):
        yield


def exact_type(terms: int, source: Format, weight_bits: int) -> torch.dtype:
    """The faster float that holds every partial sum of a filter with this many weights."""
    largest_term = (source.high + 1) << weight_bits - 1
    return torch.float32 if terms * largest_term <= 1 << 24 else torch.float64


def rescale(sums: Tensor, multipliers: Tensor, shifts: Tensor, target: Format) -> Tensor:
    """What `network.Rescale` describes, on a batch of biased int64 sums."""
    multipliers, shifts = multipliers[:, None, None], shifts[:, None, None]
    scaled = sums * (multipliers.sign() << GUARD_BITS)
    scaled >>= shifts
    scaled *= multipliers.abs()
    scaled >>= GUARD_BITS + SCALE_BITS
    return scaled.clamp_(target.low, target.high)


def _apply(layer: Layer, weights: Tensor, x: Tensor) -> Tensor:
    x = x.to(weights.dtype, memory_format=torch.channels_last)
    with full_precision(x.device):
        sums = correlate(
            layer.operator,
            x,
            weights,
            layer.stride,
            layer.padding,
            dilation=layer.dilation,
            groups=layer.groups,
        ).long()
    sums += torch.tensor(layer.biases)[:, None, None]
    if layer.rescale is None:
        return sums
    scale = layer.rescale
    x = rescale(sums, torch.tensor(scale.multipliers), torch.tensor(scale.shifts), scale.format)
    if scale.leak:
        multipliers = torch.tensor(scale.leak.multipliers * np.sign(scale.multipliers))
        x = x.where(
            x >= 0, rescale(sums, multipliers, torch.tensor(scale.leak.shifts), scale.format)
        )
    if layer.pool == layer.pool_stride == (1, 1):
        return x
    return F.max_pool2d(x.float(), layer.pool, layer.pool_stride).long()


def _chunks(network: Network, codes: Ints) -> Iterator[list[Ints]]:
    source = network.input.format
    if codes.shape[1:] != network.shapes[0] or codes.dtype.kind not in "iu":
        raise PolyplusError(
            f"the integer model takes a batch of integers of shape {tuple(network.shapes[0])},"
            f" not {codes.dtype} of shape {codes.shape[1:]}"
        )
    if codes.size and not source.low <= codes.min() <= codes.max() <= source.high:
        raise PolyplusError(f"input codes must lie from {source.low} to {source.high}")
    weights = [
        torch.tensor(
            layer.weights, dtype=exact_type(layer.weights[0].size, read, layer.weight_bits)
        )
        for layer, read in zip(network.layers, network.input_formats)
    ]
    size = max(1, _VALUES_PER_CHUNK // max(int(np.prod(shape)) for shape in network.shapes))
    for start in range(0, max(len(codes), 1), size):
        maps = [torch.from_numpy(codes[start : start + size].copy())]
        for layer, filters, sources in zip(network.layers, weights, network.sources):
            x = torch.cat([maps[n] for n in sources], 1) if sources[1:] else maps[sources[0]]
            maps.append(_apply(layer, filters, x))
        yield [x.contiguous().numpy() for x in maps[1:]]
