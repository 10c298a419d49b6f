"""The operators, the layers and the bit-exact integer model, in PyTorch."""

from polyplus.golden.filters import GeneratedFilters, StoredFilters, generator_gap
from polyplus.golden.layers import OplusConv2d, OplusLinear, PolyConv2d, SignConv2d
from polyplus.golden.operators import fan_out, oplus
from polyplus.golden.quantized import QuantizedLayer, QuantizedNetwork

__all__ = [
    "GeneratedFilters",
    "OplusConv2d",
    "OplusLinear",
    "PolyConv2d",
    "QuantizedLayer",
    "QuantizedNetwork",
    "SignConv2d",
    "StoredFilters",
    "fan_out",
    "generator_gap",
    "oplus",
]
