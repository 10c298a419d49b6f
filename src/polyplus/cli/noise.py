"""`--noise`: salt and pepper on the test images."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from polyplus.errors import PolyplusError
from polyplus.golden.noise import EVEN_BIAS, MNIST_BIAS, salt_and_pepper
from polyplus.network import Input


def add_noise(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--noise", type=float, metavar="LEVEL", help="turn this share of the pixels white or black"
    )
    parser.add_argument(
        "--noise-bias",
        type=float,
        metavar="B",
        help=f"the share of those that are white (default: {MNIST_BIAS} for mnist,"
        f" else {EVEN_BIAS})",
    )


def noisy(args: Namespace, spec: Input, batch: NDArray[np.float32]) -> NDArray[np.float32]:
    """The same noise on every run, so that models can be compared."""
    bias = args.noise_bias
    if args.noise is None:
        if bias is not None:
            raise PolyplusError("--noise-bias needs --noise")
        return batch
    if bias is None:
        bias = MNIST_BIAS if Path(args.data).stem.lower() == "mnist" else EVEN_BIAS
    black, white = (
        torch.tensor(spec.normalize(np.full((1, *spec.shape), pixel, np.uint8)))
        for pixel in (0, 255)
    )
    generator = torch.Generator().manual_seed(0)
    return salt_and_pepper(
        torch.tensor(batch), args.noise, bias, black=black, white=white, generator=generator
    ).numpy()
