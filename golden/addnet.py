"""The networks of the AddNet thesis (Tables 5.1 and 5.14)."""

from collections import OrderedDict
from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise
from math import inf

from torch import nn

from polyplus.errors import PolyplusError
from polyplus.golden.choices import choose
from polyplus.golden.layers import Gradients, OplusConv2d, OplusLinear, SignConv2d
from polyplus.golden.scales import Scale

_POOLED = 7 * 7  # Both networks take 28 × 28 pixels, and halve each side twice.


class Kind(StrEnum):
    """The last layer is always ordinary."""

    ORDINARY = "ordinary"
    HYBRID = "hybrid"  # ⊕ convolutions.
    FULL = "full"  # ⊕ convolutions and hidden dense layers.
    BINARY = "binary"  # Convolutions with binary weights.


def leaky_relu(epsilon: float) -> nn.Module:
    """The thesis's `max(x / ε, x)`. An ε of infinity is ReLU, and 1 is the identity."""
    if not epsilon >= 1:
        raise PolyplusError(f"epsilon divides negative values, so it is 1 or more, not {epsilon}")
    return nn.ReLU() if epsilon == inf else nn.LeakyReLU(1 / epsilon)


def mnist(
    kind: Kind | str = Kind.HYBRID,
    scale: Scale | str = Scale.L1,
    epsilon: float = inf,
    gradients: Gradients | str = Gradients.THESIS,
) -> nn.Sequential:
    """Takes N × 1 × 28 × 28. `epsilon` is the leak after each convolution."""
    kind = choose(Kind, kind)
    return _network(kind, scale, epsilon, gradients, (1, 32, 64), (512,), sigma=0.1, dropout=0.5)


def cifar10(
    kind: Kind | str = Kind.HYBRID,
    scale: Scale | str = Scale.TRAINABLE,
    epsilon: float = inf,
    gradients: Gradients | str = Gradients.THESIS,
) -> nn.Sequential:
    """Takes crops of N × 3 × 28 × 28. Only the ordinary one has local response normalisation."""
    kind = choose(Kind, kind)
    lateral = kind is Kind.ORDINARY
    return _network(kind, scale, epsilon, gradients, (3, 64, 64), (384, 192), lateral=lateral)


def _network(
    kind: Kind,
    scale: Scale | str,
    epsilon: float,
    gradients: Gradients | str,
    channels: Sequence[int],
    hidden: Sequence[int],
    *,
    sigma: float | None = None,
    dropout: float = 0,
    lateral: bool = False,
) -> nn.Sequential:
    scale, gradients = choose(Scale, scale), choose(Gradients, gradients)
    if kind is Kind.BINARY and gradients is Gradients.THESIS and scale not in (Scale.L1, Scale.STD):
        raise PolyplusError("binary weights learn only through an l1 or std scale, or 'straight'")
    features, classifier = nn.Sequential(), nn.Sequential(nn.Flatten())
    for p, q in pairwise(channels):
        if kind is Kind.ORDINARY:
            features.append(_drawn(nn.Conv2d(p, q, 5, padding=2), sigma))
        else:
            conv = SignConv2d if kind is Kind.BINARY else OplusConv2d
            features.append(conv(p, q, 5, padding=2, scale=scale, sigma=sigma, gradients=gradients))
        features.append(leaky_relu(epsilon))
        if lateral:
            features.append(nn.LocalResponseNorm(9, alpha=0.001))
        features.append(nn.MaxPool2d(2))
    for p, q in pairwise([channels[-1] * _POOLED, *hidden]):
        if kind is Kind.FULL:
            classifier.append(OplusLinear(p, q, scale=scale, sigma=sigma, gradients=gradients))
        else:
            classifier.append(_drawn(nn.Linear(p, q), sigma))
        if kind is not Kind.FULL or epsilon != 1:  # Only ⊕ is non-linear without an activation.
            classifier.append(nn.ReLU())
        if dropout:
            classifier.append(nn.Dropout(dropout))
    classifier.append(_drawn(nn.Linear(hidden[-1], 10), sigma))
    return nn.Sequential(OrderedDict(features=features, classifier=classifier))


def _drawn(layer: nn.Conv2d | nn.Linear, sigma: float | None) -> nn.Module:
    if sigma is not None:
        nn.init.normal_(layer.weight, std=sigma)
    return layer
