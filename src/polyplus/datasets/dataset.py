"""A data set in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyplus.errors import PolyplusError
from polyplus.fanout import Ints
from polyplus.network import Input


@dataclass(frozen=True, eq=False)
class Split:
    images: NDArray[Any]  # N × channels × height × width: uint8 pixels, or a model's own floats.
    labels: Ints

    @classmethod
    def of(cls, images: NDArray[Any], labels: NDArray[Any]) -> "Split":
        """From arrays as files hold them: pixels are N×H×W or N×H×W×C, and floats N×C×H×W."""
        if images.ndim not in (3, 4) or (images.dtype != np.uint8 and images.dtype.kind != "f"):
            raise PolyplusError(
                "images must be uint8 as N×H×W or N×H×W×C, or floats as N×C×H×W,"
                f" not {images.dtype} of shape {images.shape}"
            )
        if not images.size:
            raise PolyplusError("a split has no images")
        if labels.shape not in ((len(images),), (len(images), 1)) or labels.dtype.kind not in "iu":
            raise PolyplusError(
                f"{len(images)} images need as many whole-number labels,"
                f" not {labels.dtype} of shape {labels.shape}"
            )
        labels = labels.astype(np.int64).ravel()
        if labels.min() < 0:
            raise PolyplusError(f"labels count from 0, but one is {labels.min()}")
        if images.ndim == 3:
            images = images[:, None]
        elif images.dtype == np.uint8:
            images = images.transpose(0, 3, 1, 2)
        return cls(images, labels)

    def floats(self, spec: Input, which: slice | Ints = slice(None)) -> NDArray[np.float32]:
        """Some or all of the images, as the batch that a model takes."""
        if self.images.shape[1:] != spec.shape:
            has, takes = (" × ".join(map(str, s)) for s in (self.images.shape[1:], spec.shape))
            raise PolyplusError(
                f"the data's images are {has} (channels × height × width); the model takes {takes}"
            )
        images = self.images[which]
        return spec.normalize(images) if images.dtype == np.uint8 else spec.checked(images)


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Split | None  # None where the data is for testing only.
    test: Split
    classes: tuple[str, ...] = ()
    labelled_by_name: bool = False  # Folders name their classes, and give them no order.
