from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import polyplus
from polyplus.compiler import compile_network
from polyplus.engine import Engine
from polyplus.errors import PolyplusError
from polyplus.fanout import FanOut
from polyplus.frontend.fine_tune import fine_tune


def chain():
    body = nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU6(), nn.MaxPool2d(2)
    stem = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Sequential(*body), nn.Flatten()
    return nn.Sequential(*stem, nn.Linear(72, 16), nn.ReLU(), nn.Dropout(), nn.Linear(16, 3))


@pytest.mark.parametrize("fan_out", [1, 4])
@pytest.mark.parametrize("operator", ["oplus", "sign"])
def test_a_plain_chain_fits_the_default_engine(operator, fan_out):
    x = torch.rand(32, 1, 9, 8)
    network = polyplus.quantize(polyplus.convert(chain(), x, operator, fan_out), x)
    assert [layer.operator for layer in network.layers] == [operator] * 3 + ["dot"]
    generated = [isinstance(layer.filters, FanOut) for layer in network.layers]
    assert generated == [False, fan_out > 1, fan_out > 1, False]
    compile_network(network, Engine())


def test_layers_are_chosen_by_name_or_parent():
    x = torch.rand(32, 1, 9, 8)
    network = polyplus.quantize(polyplus.convert(chain(), x, layers=["2", "7"]), x)
    assert [layer.name for layer in network.layers if layer.operator == "oplus"] == ["2.0", "7"]


def test_it_starts_from_the_trained_weights():
    model, x = chain().eval(), torch.rand(256, 1, 9, 8)
    with torch.no_grad():
        expected, scores = model(x), polyplus.convert(model, x, "dot", 1, 8, 8)(x)
    assert (scores - expected).std() < 0.25 * (expected - expected.mean(0)).std()


def test_fine_tuning_reaches_through_fixed_layers_and_exports_exactly():
    model = nn.Sequential(
        *(nn.Conv1d(2, 8, 3, groups=2, dilation=2), nn.LeakyReLU(0.1), nn.AvgPool1d(2)),
        *(nn.Flatten(), nn.Linear(32, 2)),
    )
    x = torch.randn(512, 2, 12)
    y = x.mean(2) * 50 + 100
    model[-1].bias.data += 100
    model[-1].weight.data *= 50
    converted = polyplus.convert(model, x).eval()
    before, first = F.mse_loss(converted(x), y), converted.layers[0].filters.latent.clone()
    fine_tune(converted, x.__getitem__, y, epochs=40, rate=0.01)
    assert F.mse_loss(converted(x), y) < min(before, y.var()) / 3
    assert not torch.equal(first, converted.layers[0].filters.latent)
    np.testing.assert_array_equal(polyplus.quantize(converted, x)(x), converted(x).detach())


def test_eval_mode_does_not_lag_behind_the_weights():
    x = torch.rand(512, 1, 9, 8)
    converted = polyplus.convert(chain(), x, "dot", 1, 8, 8).train()
    converted.layers[-1].filters.latent.data *= -1
    trained = converted(x).detach()
    network = polyplus.quantize(converted, x)
    assert converted.training
    np.testing.assert_array_equal(network(x), converted.eval()(x).detach())
    assert (trained - converted(x)).abs().mean() < 0.25 * trained.std(0).mean()


def test_it_is_an_ordinary_module():
    model, x = chain(), torch.rand(32, 1, 9, 8)
    converted = polyplus.convert(model, x, fan_out=2)
    fine_tune(converted, x.__getitem__, torch.arange(32) % 3, epochs=2, rate=0.01)
    restored = polyplus.convert(model, x, fan_out=2).eval()
    restored.load_state_dict(converted.state_dict())
    assert torch.equal(deepcopy(restored)(x), converted(x))
    converted.train()(x[:1]).sum().backward()
    converted.layers[1].offset.data[0] = np.nan
    with pytest.raises(PolyplusError, match="'2.0' has NaN"):
        polyplus.quantize(converted, x)
