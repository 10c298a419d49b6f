"""Salt-and-pepper noise (AddNet eq. 5.4)."""

import torch
from torch import Tensor

from polyplus.errors import PolyplusError

MNIST_BIAS = 0.7  # Its images are mostly black, where pepper changes nothing.
EVEN_BIAS = 0.5


def salt_and_pepper(
    images: Tensor,
    level: float,
    bias: float = EVEN_BIAS,
    *,
    black: Tensor | float = 0,
    white: Tensor | float | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """A copy in which each value is hit with probability `level`, each colour by itself.

    A hit is white with probability `bias`, else black. White is 255 for uint8 and 1 for floats.
    """
    for name, value in {"level": level, "bias": bias}.items():
        if not 0 <= value <= 1:
            raise PolyplusError(f"the noise {name} must be from 0 to 1, not {value}")
    if white is None:
        white = 255 if images.dtype == torch.uint8 else 1
    draws = torch.rand(images.shape, generator=generator, device=images.device)
    return torch.where(draws < level * bias, white, torch.where(draws < level, black, images))
