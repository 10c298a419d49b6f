"""A 1-D network on three noisy 12-bit sensor channels, run on the virtual iCEBreaker."""

import torch
from cnn_to_bitstream import accuracy, train
from torch import nn

import polyplus

STEPS = 64


def recordings(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A machine vibrates at one of four speeds. Each channel has its own level and swing."""
    speed = torch.randint(4, (count,))
    turns = (
        (3 + 1.5 * speed + 0.3 * torch.randn(count)).view(-1, 1, 1) * torch.arange(STEPS) / STEPS
    )
    waves = torch.sin(2 * torch.pi * (turns + torch.rand(count, 3, 1)))
    level, swing = torch.tensor([[2048, 900, 3300], [400, 25, 120]])[..., None]
    return (level + swing * (waves + 0.7 * torch.randn_like(waves))).round().clamp(0, 4095), speed


def classifier() -> nn.Module:
    return nn.Sequential(
        nn.BatchNorm1d(3, momentum=None),  # Takes raw readings. The host applies this layer.
        *(nn.Conv1d(3, 8, 5, stride=2, padding=2), nn.BatchNorm1d(8), nn.ReLU()),
        *(nn.Conv1d(8, 12, 5, dilation=2), nn.BatchNorm1d(12), nn.ReLU()),
        *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(12, 4), nn.LogSoftmax(1)),
    )


def main(tests: int = 1000) -> dict[str, float]:
    torch.manual_seed(0)
    (x, y), test = recordings(6000), recordings(tests)
    model = train(classifier(), x, y, epochs=8)
    network = polyplus.quantize(model, x[:512])
    with polyplus.connect("sim", network) as board:  # Sizes an engine for the model.
        return {"float": accuracy(model, *test), "board": accuracy(board, *test)}


if __name__ == "__main__":
    print(main())
