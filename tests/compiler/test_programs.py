from dataclasses import replace
from itertools import pairwise

import pytest
from networks import SMALL, random_network

from polyplus import model_file
from polyplus.compiler import compile_network
from polyplus.engine import Engine


@pytest.mark.parametrize("pixels", [1, 2, 4, 8])
@pytest.mark.parametrize("seed", range(20))
def test_live_maps_do_not_overlap_and_every_row_has_a_bank(seed, pixels):
    engine = replace(SMALL, pixels=pixels)
    program = compile_network(random_network(seed, engine), engine)
    for layouts in [*pairwise(program.maps), *((program.feed.layout, m) for m in program.maps)]:
        low, high = sorted(layouts, key=lambda layout: layout.address)
        assert low.address + low.bank_words <= high.address <= engine.map_words - high.bank_words
        assert all(len(layout.spans) <= pixels for layout in layouts)
    layouts = pairwise([program.feed.layout, *program.maps])
    for layer, (source, target) in zip(program.network.layers, layouts):
        step = layer.stride[0] * layer.pool_stride[0]
        assert len(target.spans) == 1 or source.band_rows == target.band_rows * step


def test_mnist_stores_a_third_of_its_generated_layers():
    network = model_file.load("mnist")
    costs = compile_network(network, Engine()).layers
    assert all(layer.operator == "oplus" for layer in network.layers[:-1])
    for layer, cost in list(zip(network.layers, costs))[1:-1]:
        assert layer.filters.factor >= 4
        assert 3 * cost.stored_bits <= cost.weights * layer.weight_bits
