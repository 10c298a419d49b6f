import numpy as np
import pytest
import torch
from torch import nn

import polyplus
from polyplus import golden
from polyplus.errors import PolyplusError
from polyplus.golden import addnet, polycnn


@pytest.mark.parametrize(
    "make",
    [
        lambda: golden.SignConv2d(2, 4, 3, scale="l1"),
        lambda: golden.PolyConv2d(2, 4, 3, groups=2, exponents=[1, 2, -1, 0.5], operator="sign"),
        lambda: polycnn.network(layers=1, channels=4, hidden=8, filters=8, in_channels=2),
        lambda: addnet.leaky_relu(3),
    ],
)
def test_a_float_layer_without_oplus_keeps_its_answers(make):
    model, x = make().eval(), torch.randn(32, 2, 6, 6)
    got, expected = polyplus.quantize(model, x, report=None)(x.numpy()), model(x).detach().numpy()
    assert np.linalg.norm(got - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: golden.OplusConv2d(2, 4, 3, scale_shape=(4, 4, 4)), "OplusConv2d"),
        (lambda: golden.OplusLinear(6, 3, threshold=0.5), "OplusLinear"),
        (lambda: golden.PolyConv2d(2, 4, 3, operator="oplus"), "polyplus.convert"),
        (lambda: golden.LatePolyConv2d(2, 4, 3), "late fan-out"),
        (lambda: golden.LatePolyConv2d(2, 4, 3, statistics="frozen"), "late fan-out"),
        (lambda: golden.GeneralConv2d(2, 4, 3, of_inputs=[1, 2]), "general layer"),
    ],
)
def test_the_others_are_refused_by_name(make, message):
    with pytest.raises(PolyplusError, match=f"layer '1.*{message}"):
        polyplus.quantize(nn.Sequential(nn.ReLU(), make()), torch.randn(4, 2, 6, 6))
