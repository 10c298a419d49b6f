"""A small ResNet, converted to ⊕ with generated filters, fine-tuned and checked in simulation."""

import torch
from cnn_to_bitstream import accuracy, mnist, train
from torch import nn
from torch.nn import functional as F

import polyplus


def conv(channels: int, filters: int, kernel: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(filters))


class Block(nn.Module):
    def __init__(self, channels: int, filters: int, stride: int) -> None:
        super().__init__()
        self.first, self.second = conv(channels, filters, 3, stride), conv(filters, filters, 3)
        self.skip = conv(channels, filters, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.relu(self.second(self.first(x).relu()) + self.skip(x))


class ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv(1, 16, 5, 2), nn.ReLU(), nn.MaxPool2d(2))
        self.blocks = nn.Sequential(Block(16, 16, 1), Block(16, 32, 2))
        self.head = nn.Linear(32, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(self.stem(x)).mean((2, 3)))


def main(limit: int | None = None, engine=None) -> dict[str, float]:
    torch.manual_seed(0)
    x, y, *test = mnist(limit)
    model, samples = train(ResNet(), x, y, epochs=2), x[:512]

    # The stem and the head stay dot products.
    converted = polyplus.convert(model, samples, "oplus", fan_out=2, layers=["blocks"])
    network = polyplus.quantize(train(converted, x, y, epochs=2), samples)

    result = polyplus.simulate(network, test[0][:2], board="ulx3s-25f", engine=engine)
    figures = {"float": accuracy(model, *test), "⊕": accuracy(network, *test)}
    return figures | {"mismatches": result.mismatches, "cycles": result.cycles}


if __name__ == "__main__":
    print(main())
