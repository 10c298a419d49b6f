"""AddNet's multiplicative biases (section 4.3.4): what scales each filter's sum."""

from enum import StrEnum

from torch import Tensor


class Scale(StrEnum):
    """N is the number of weights in a filter, and σ their standard deviation before training."""

    NONE = "none"
    INVERSE = "inverse"  # 1 / N (eq. 4.42)
    SIGMA = "sigma"  # σ (eq. 4.43)
    SIGMA_OVER_ROOT = "sigma-over-root"  # σ / √N (eq. 4.44)
    L1 = "l1"  # The filter's mean magnitude (eq. 4.45)
    STD = "std"  # The filter's standard deviation (eq. 4.47)
    TRAINABLE = "trainable"  # Learned, starting from σ

    def start(self, taps: int, sigma: float) -> float | None:
        """The value before training, or None for a scale that follows the weights."""
        return {
            Scale.INVERSE: 1 / taps,
            Scale.SIGMA: sigma,
            Scale.SIGMA_OVER_ROOT: sigma * taps**-0.5,
            Scale.TRAINABLE: sigma,
            Scale.NONE: 1.0,
        }.get(self)

    def of(self, filters: Tensor) -> Tensor:
        """One scale for each filter. Its gradient is the second term of eq. 4.36."""
        flat = filters.flatten(1)
        if self is Scale.L1:
            return flat.abs().mean(1)
        return flat.std(1, correction=int(flat.shape[1] > 1))
