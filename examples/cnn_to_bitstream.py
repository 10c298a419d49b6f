"""An ordinary CNN, from training on MNIST to a bitstream for the iCEBreaker."""

import subprocess
import sys
from pathlib import Path

import torch
from torch import nn

import polyplus
from polyplus import datasets


def cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 5 * 5, 10)),
    )


def train(model: nn.Module, x: torch.Tensor, y: torch.Tensor, epochs: int) -> nn.Module:
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(x)).split(128)]
    optimizer = torch.optim.Adam(model.train().parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def mnist(limit: int | None) -> list[torch.Tensor]:
    """Training images and labels, then test images and labels."""
    data = datasets.load("mnist")
    arrays = (
        data.train.images[:limit],
        data.train.labels[:limit],
        data.test.images,
        data.test.labels,
    )
    return [
        torch.tensor(array) / 255 if array.ndim > 1 else torch.tensor(array) for array in arrays
    ]


@torch.no_grad()
def accuracy(model, x: torch.Tensor, y: torch.Tensor) -> float:
    scores = torch.cat([torch.as_tensor(model(chunk)) for chunk in x.split(250)])
    return int((scores.argmax(1) == y).sum()) / len(y)


def main(folder: Path = Path("build/cnn"), limit: int | None = None) -> dict[str, float]:
    torch.manual_seed(0)
    x, y, *test = mnist(limit)
    model, samples = train(cnn(), x, y, epochs=2), x[:512]

    # At 8 bits it needs no retraining, but it needs an engine with wide lanes.
    eight_bits = polyplus.quantize(model, samples)

    # With ⊕ layers and 4-bit activations it fits the default engine.
    converted = train(polyplus.convert(model, samples), x, y, epochs=2)
    network = polyplus.quantize(converted, samples, classes="0123456789", framing="glyph")
    network.save(file := folder / "cnn.safetensors")

    for command in (
        ["sim", file, "--data", "mnist", "--limit", "2"],
        ["build", file, "-o", folder],
    ):
        subprocess.run([sys.executable, "-m", "polyplus", *command], check=True)
    models = {"float": model, "8 bits": eight_bits, "⊕": network}
    return {name: accuracy(each, *test) for name, each in models.items()}


if __name__ == "__main__":
    print(main())
