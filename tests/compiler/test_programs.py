from dataclasses import replace

import pytest
from networks import SMALL, random_network

from polyplus import model_file
from polyplus.compiler import compile_network
from polyplus.engine import Engine


@pytest.mark.parametrize("pixels", [1, 2, 4, 8])
@pytest.mark.parametrize("seed", range(20))
def test_maps_stay_whole_until_read_and_their_bands_line_up(seed, pixels):
    engine = replace(SMALL, pixels=pixels, gather=True)
    program = compile_network(random_network(seed, engine), engine)
    maps, network = [program.feed.layout, *program.maps], program.network
    for n, (layer, sources) in enumerate(zip(network.layers, network.sources), 1):
        assert len(maps[n].spans) <= pixels
        for source in sources:
            step = layer.stride[0] * layer.pool_stride[0]
            assert len(maps[n].spans) == 1 or maps[source].band_rows == maps[n].band_rows * step
        for source in {0, *sources}:
            for later in maps[source + 1 : n + 1]:
                low, high = sorted((maps[source], later), key=lambda layout: layout.address)
                assert low.address + low.bank_words <= high.address
                assert high.address + high.bank_words <= engine.map_words


def test_mnist_stores_a_third_of_its_generated_layers():
    network = model_file.load("mnist")
    costs = compile_network(network, Engine()).layers
    assert all(layer.operator == "oplus" for layer in network.layers[:-1])
    for layer, cost in list(zip(network.layers, costs))[1:-1]:
        assert layer.filters.factor >= 4
        assert 3 * cost.stored_bits <= cost.weights * layer.weight_bits
