"""Processor time on one thread. `pytest -m slow -s` prints the figures in docs/pytorch.md."""

from time import process_time

import pytest
import torch
from torch import nn

import polyplus
from polyplus.cli import main

pytestmark = pytest.mark.slow


def seconds(function):
    start = process_time()
    function()
    return process_time() - start


def cnn(hidden):
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(1600, hidden), nn.ReLU(), nn.Linear(hidden, 10)),
    ).eval()


def test_quantize_and_estimate_grow_linearly(tmp_path, capsys):
    x, file, times = torch.rand(256, 1, 28, 28), str(tmp_path / "model"), []
    for hidden in (8, 612, 6200):  # The first only warms up the imports.
        model = cnn(hidden)
        quantizing = seconds(lambda model=model: polyplus.quantize(model, x).save(file))
        estimating = seconds(lambda: main(["estimate", file, "--board", "ulx3s-85f"]))
        times.append((sum(each.numel() for each in model.parameters()), quantizing, estimating))
    capsys.readouterr()
    for weights, quantizing, estimating in times[1:]:
        print(f"{weights:,} weights: quantize {quantizing:.1f} s, estimate {estimating:.1f} s")
        assert max(quantizing, estimating) < 10 * weights / 1e6


@pytest.mark.parametrize("operator", ["dot", "oplus"])
@torch.no_grad()
def test_the_integer_model_keeps_up_with_the_float_one(operator):
    model, x = cnn(128), torch.rand(2048, 1, 28, 28)
    source = model if operator == "dot" else polyplus.convert(model, x[:64])
    network = polyplus.quantize(source, x[:64], report=None)
    chunks = x.split(32)
    runs = [lambda: [model(chunk) for chunk in chunks], lambda: network(x)]
    floats, integers = (min(seconds(run) for _ in range(3)) for run in runs)
    print(f"{operator}: float {floats:.2f} s, integer {integers:.2f} s")
    assert integers <= 3 * floats
