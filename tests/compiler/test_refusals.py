from dataclasses import replace

import numpy as np
import pytest

from polyplus import synthetic
from polyplus.compiler import compile_network
from polyplus.engine import Engine
from polyplus.errors import DoesNotFit, PolyplusError
from polyplus.network import Format, Operator, Shape
from polyplus.synthetic import Spec

_DEEP = [Spec(128), Spec(128), Spec(8)]
_CASES = {
    "map_words": (Shape(8, 90, 90), [Spec(16)], r"layer0.*map memory: needs 23588, has 16384"),
    "model_words": (
        Shape(8, 8, 8),
        _DEEP,
        r"layer1.*bytes of model memory.*needs 8\d{4}, has 65536",
    ),
    "tile_rows": (Shape(128, 6, 6), [Spec(4, (5, 5))], r"layer0.*tile memory: needs 400, has 256"),
    "weight_bits": (Shape(8, 4, 4), [Spec(4, weight_bits=4)], r"bits of a weight: needs 4, has 3"),
    "stored_bits": (Shape(8, 4, 4), [Spec(4, (3, 3), Operator.DOT, 5)], r"weight: needs 5, has 4"),
    "act_bits": (Shape(8, 4, 4), [Spec(4, output=Format(5))], r"activation bits: needs 5, has 4"),
    "signed": (Shape(8, 4, 4), [Spec(4, output=Format(4, True))], r"layer0.*needs signed ones"),
    "acc_bits": (Shape(200, 4, 4), [Spec(4)], r"layer0.*accumulator bits: needs 15, has 14"),
    "sum_bits": (Shape(64, 8, 8), [Spec(4, None, Operator.DOT, 4)], r"sum: needs 18, has 16"),
}


@pytest.mark.parametrize("parameter", _CASES)
def test_a_refusal_names_the_layer_the_amounts_and_the_remedy(parameter):
    shape, specs, message = _CASES[parameter]
    with pytest.raises(DoesNotFit, match=message) as refusal:
        compile_network(synthetic.network(shape, specs), Engine())
    assert list(refusal.value.remedy) == [parameter]


@pytest.mark.parametrize("exponents", [(), (1.0, 2.0, 3.0, 4.0)])
def test_seeds_need_their_own_exponents(exponents):
    network = synthetic.network(Shape(8, 4, 4), [Spec(4, fan_out=4)])
    with pytest.raises(DoesNotFit, match="exponents"):
        compile_network(network, Engine(exponents=exponents))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bias_one_past_the_range_is_refused(sign):
    network = synthetic.network(Shape(1, 1, 1), [Spec(1, None, output=None)])

    def with_bias(bias):
        layer = replace(
            network.layers[0], filters=np.full((1, 1, 1, 1), sign), biases=np.array([bias])
        )
        return replace(network, layers=(layer,))

    last = 2**15 - 1 - 16 if sign > 0 else 16 - 2**15
    compile_network(with_bias(last), Engine())
    with pytest.raises(DoesNotFit, match="bits of a sum"):
        compile_network(with_bias(last + sign), Engine())


def test_a_network_that_no_model_file_could_hold_is_refused():
    network = synthetic.network(Shape(4, 6, 6), [Spec(4, pool=(2, 2), output=None)])
    with pytest.raises(PolyplusError, match="a pool needs a rescale"):
        compile_network(network, Engine())


def test_a_value_too_large_for_its_field_is_refused():
    network = synthetic.network(Shape(8, 300, 1), [Spec(8, (1, 1))])
    with pytest.raises(DoesNotFit, match="layer0.*output height: needs 300, has 257"):
        compile_network(network, Engine())
