"""Turns a network into a program for one engine."""

from polyplus.compiler.assembly import assemble
from polyplus.compiler.layout import place_maps
from polyplus.compiler.lowering import LoweredLayer, Source
from polyplus.compiler.schedule import layer_costs, schedule, total_cycles
from polyplus.engine import Engine
from polyplus.network import Network
from polyplus.program import Program


def compile_network(network: Network, engine: Engine) -> Program:
    """Raises `DoesNotFit`, naming the layer, unless the engine is exact on every possible input."""
    feed, maps = place_maps(network, engine)
    source = Source.of_input(feed, network.input.format)
    layers = []
    for layer, target in zip(network.layers, maps):
        layers.append(LoweredLayer(layer, source, target, engine))
        if layer.rescale:
            source = Source.of_map(target, layer.rescale.format)

    instructions = schedule(layers, engine)
    frees_input = max(
        n for n, each in enumerate(instructions) if each.run and each.run.layer is layers[0]
    )
    return Program(
        network=network,
        engine=engine,
        image=assemble(layers, instructions, frees_input, engine),
        feed=feed,
        maps=tuple(maps),
        writes=tuple(each.pixels * sum(map(each.written_words, each.tiles)) for each in layers),
        layers=layer_costs(layers, network.shapes, instructions, engine),
        input_cycles=total_cycles(instructions[: frees_input + 1], engine),
    )
