import numpy as np
import pytest
import torch
from torch.nn import functional as F

from polyplus.errors import PolyplusError
from polyplus.golden import OplusConv2d, OplusLinear, PolyConv2d, SignConv2d, fan_out, oplus


def test_oplus_adds_magnitudes_and_multiplies_signs():
    x = torch.tensor([3.0, -3, 3, -3, 0, 3, 0])
    w = torch.tensor([2.0, 2, -2, -2, 2, 0, 0])
    assert oplus(x, w).tolist() == [5, -5, -5, 5, 0, 0, 0]


def test_oplus_has_the_thesis_gradients():
    x, w = (torch.randn(20, requires_grad=True) for _ in range(2))
    oplus(x, w).sum().backward()
    assert torch.equal(x.grad, w.sign())
    assert torch.equal(w.grad, x.sign())


@pytest.mark.parametrize(
    ("kind", "term"), [(OplusConv2d, oplus), (SignConv2d, lambda x, w: x * w.sign())]
)
def test_a_convolution_sums_its_operator_over_each_window(kind, term):
    layer = kind(3, 4, (2, 3), stride=(2, 1), padding=(1, 2))
    torch.nn.init.normal_(layer.bias)
    x = torch.randn(2, 3, 6, 5)
    x[x.abs() < 0.5] = 0
    windows = F.unfold(x, (2, 3), padding=(1, 2), stride=(2, 1))
    sums = term(windows[:, None], layer.weight.flatten(1)[..., None]).sum(2)
    expected = sums * layer.scale[:, None] + layer.bias[:, None]
    torch.testing.assert_close(layer(x).flatten(2), expected)


def test_the_dense_layer_sums_oplus():
    layer, x = OplusLinear(7, 3, bias=False), torch.randn(4, 7).relu()
    torch.testing.assert_close(layer(x), oplus(x[:, None], layer.weight).sum(2) * layer.scale)


def test_fan_out_follows_equations_2_and_3():
    seed, exponents = torch.randn(2, 3, 3, dtype=torch.float64), [0.5, 1, 3, -1]
    for grown, exponent in zip(fan_out(seed, exponents), exponents, strict=True):
        z = np.sign(seed.numpy()) * abs(seed.numpy()) ** exponent
        np.testing.assert_allclose(grown, (z - z.mean()) / np.sqrt(((z - z.mean()) ** 2).sum()))
    assert torch.autograd.gradcheck(lambda s: fan_out(s, exponents), seed.requires_grad_())


@pytest.mark.parametrize("values", [[0.0, 0.5, -2], [0.0, 0, 0], [0.1, 0.1, 0.1]])
def test_fan_out_is_finite_at_zero_and_for_constant_seeds(values):
    seed = torch.tensor(values, requires_grad=True)
    grown = fan_out(seed, [-1, 0, 0.5, 1, 2])
    (grown * torch.arange(3)).sum().backward()
    assert grown.isfinite().all() and seed.grad.isfinite().all()
    assert grown.any() == (len(set(values)) > 1)


@pytest.mark.parametrize("seeds", [1, 2])
def test_poly_conv_learns_only_its_seeds(seeds):
    exponents = [0.5, 1, 2, 3][: 4 // seeds]
    layer = PolyConv2d(3, 4, 3, bias=False, seeds=seeds, exponents=exponents)
    assert layer.seeds.shape == (seeds, 3, 3, 3)
    x = torch.randn(2, 3, 5, 5)
    filters = torch.cat([fan_out(seed, exponents) for seed in layer.seeds])
    torch.testing.assert_close(layer(x), F.conv2d(x, filters))


@pytest.mark.parametrize(
    "make",
    [
        lambda: OplusConv2d(2, 4, 3),
        lambda: SignConv2d(2, 4, 3),
        lambda: PolyConv2d(2, 4, 3),
        lambda: PolyConv2d(2, 4, 3, seeds=2, operator="oplus"),
        lambda: PolyConv2d(2, 4, 3, seeds=2, operator="sign"),
    ],
)
def test_every_parameter_gets_a_gradient(make):
    layer = make()
    layer(torch.randn(3, 2, 5, 5)).square().sum().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in layer.parameters())


def test_poly_conv_refuses_counts_that_do_not_divide():
    with pytest.raises(PolyplusError, match="5 filters do not divide among 2 seeds"):
        PolyConv2d(1, 5, 3, seeds=2)
    with pytest.raises(PolyplusError, match="needs 4 exponents"):
        PolyConv2d(1, 4, 3, exponents=[1])
