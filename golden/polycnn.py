"""The networks of the PolyCNN paper (sections 4.2 to 4.5)."""

from collections import OrderedDict
from typing import Any

from torch import nn

from polyplus.errors import PolyplusError
from polyplus.golden.modules import PolyModule, Residual

_POOLED = 6  # The side of the map that the dense layers read.

NETWORKS = {
    "mnist": {"in_channels": 1, "layers": 75, "channels": 256, "hidden": 128},
    "svhn": {"layers": 50, "channels": 256, "hidden": 512},
    "cifar10": {"layers": 50, "channels": 384, "hidden": 512},
    "imagenet100": {"layers": 20, "channels": 512, "hidden": 4096, "classes": 100},
}

# Input and output channels, kernel, stride, padding, groups, and whether a pool follows.
_ALEXNET = (
    (3, 96, 11, 4, 2, 1, True),
    (96, 256, 5, 1, 2, 2, True),
    (256, 384, 3, 1, 1, 1, False),
    (384, 384, 3, 1, 1, 2, False),
    (384, 256, 3, 1, 1, 2, True),
)

_RESNET_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


def network(
    *,
    layers: int,
    channels: int,
    hidden: int,
    filters: int = 512,
    in_channels: int = 3,
    classes: int = 10,
    **options: Any,
) -> nn.Sequential:
    """Residual modules, average pooling and two dense layers. `options` go to `PolyModule`.

    The paper calls `filters` m and `channels` q. `network(**NETWORKS[name])` is one of its own.
    """
    features = nn.Sequential(*_normed(_plain(in_channels, channels, 3), channels), nn.ReLU())
    features.extend(
        Residual(PolyModule(channels, filters, channels, **options)) for _ in range(layers)
    )
    features.append(nn.AdaptiveAvgPool2d(_POOLED))
    dense = nn.Linear(channels * _POOLED**2, hidden), nn.ReLU(), nn.Linear(hidden, classes)
    return _joined(features, *dense)


def alexnet(*, baseline: bool = False, filters: int = 256, classes: int = 1000) -> nn.Sequential:
    """Takes N × 3 × 224 × 224. Each convolution is a module with `filters` maps (Table 5)."""
    features = nn.Sequential()
    for p, q, kernel, stride, padding, groups, pooled in _ALEXNET:
        if baseline:
            features.append(nn.Conv2d(p, q, kernel, stride, padding, groups=groups))
        else:
            features.append(PolyModule(p, filters, q, kernel, stride, padding, groups=groups))
        features.append(nn.ReLU())
        if pooled:
            features.append(nn.MaxPool2d(3, 2))
    dense: list[nn.Module] = []
    for inputs in (256 * _POOLED**2, 4096):
        dense += [nn.Linear(inputs, 4096), nn.ReLU(), nn.Dropout()]
    return _joined(features, *dense, nn.Linear(4096, classes))


def resnet(depth: int, *, baseline: bool = False, classes: int = 1000) -> nn.Sequential:
    """Each convolution larger than 1×1 is a module with as many maps as it has outputs."""
    if depth not in _RESNET_BLOCKS:
        raise PolyplusError(f"depth must be one of {list(_RESNET_BLOCKS)}, not {depth}")

    def conv(p: int, q: int, kernel: int, stride: int = 1) -> nn.Sequential:
        if baseline or kernel == 1:
            return _normed(_plain(p, q, kernel, stride), q)
        return _normed(PolyModule(p, q, q, kernel, stride), q)

    features = nn.Sequential(conv(3, p := 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    for stage, blocks in enumerate(_RESNET_BLOCKS[depth]):
        for block in range(blocks):
            width, stride = 64 << stage, 2 if stage and not block else 1
            if depth < 50:
                q, body = width, [conv(p, width, 3, stride), nn.ReLU(), conv(width, width, 3)]
            else:
                q, middle = 4 * width, conv(width, width, 3, stride)
                body = [conv(p, width, 1), nn.ReLU(), middle, nn.ReLU(), conv(width, q, 1)]
            shortcut = None if p == q else conv(p, q, 1, stride)
            features.extend([Residual(nn.Sequential(*body), shortcut), nn.ReLU()])
            p = q
    return _joined(features.append(nn.AdaptiveAvgPool2d(1)), nn.Linear(p, classes))


def _plain(p: int, q: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(p, q, kernel, stride, kernel // 2, bias=False)


def _normed(layer: nn.Module, channels: int) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(channels))


def _joined(features: nn.Sequential, *dense: nn.Module) -> nn.Sequential:
    classifier = nn.Sequential(nn.Flatten(), *dense)
    return nn.Sequential(OrderedDict(features=features, classifier=classifier))
