"""Pairs each tile's run with the next tile's load, and counts what each layer costs."""

from collections import Counter
from dataclasses import dataclass

from polyplus import isa
from polyplus.compiler import timing
from polyplus.compiler.lowering import LoweredLayer
from polyplus.compiler.tiling import Tile
from polyplus.engine import Engine
from polyplus.program import LayerCost


@dataclass(frozen=True)
class Placed:
    """A tile in the tile memory's ring."""

    layer: LoweredLayer
    tile: Tile
    row: int
    constants: int  # Which half holds its filters' constants.


@dataclass(frozen=True)
class Instruction:
    run: Placed | None
    load: Placed | None


def schedule(layers: list[LoweredLayer], engine: Engine) -> list[Instruction]:
    instructions = []
    held: Placed | None = None
    row = 0
    tiles = [(layer, tile) for layer in layers for tile in layer.tiles]
    for n, (layer, tile) in enumerate(tiles):
        if held and held.tile.rows + tile.rows > engine.tile_rows:
            instructions.append(Instruction(held, None))
            held = None
        placed = Placed(layer, tile, row, n % 2)
        instructions.append(Instruction(held, placed))
        held, row = placed, (row + tile.rows) % engine.tile_rows
    return [*instructions, Instruction(held, None)]


def _cycles(instructions: list[Instruction], engine: Engine) -> Counter[tuple[LoweredLayer, str]]:
    """A wait for weights is charged to the layer that they belong to."""
    spent: Counter[tuple[LoweredLayer, str]] = Counter()
    for instruction in instructions:
        run, load = instruction.run, instruction.load
        owner = run or load
        assert owner
        cycles = run.layer.run_cycles(run.tile) if run else timing.RunCycles()
        spent[owner.layer, "array"] += cycles.array
        spent[owner.layer, "port"] += cycles.port
        spent[owner.layer, "drain"] += cycles.drain
        spent[owner.layer, "control"] += cycles.fill + timing.overhead_cycles(engine)
        if load:
            spent[load.layer, "load"] += max(0, load.layer.load_cycles(load.tile) - sum(cycles))
    return spent


def total_cycles(instructions: list[Instruction], engine: Engine) -> int:
    return _cycles(instructions, engine).total()


def layer_costs(
    layers: list[LoweredLayer],
    ops: list[int],
    instructions: list[Instruction],
    engine: Engine,
) -> tuple[LayerCost, ...]:
    spent = _cycles(instructions, engine)
    descriptor_words = isa.words(isa.descriptor(engine), engine)
    costs = []
    for lowered, count in zip(layers, ops):
        layer = lowered.layer
        descriptors = sum(len(tile.filters) for tile in lowered.tiles)
        words = lowered.stored_words + descriptors * descriptor_words
        costs.append(
            LayerCost(
                name=layer.name,
                operator=layer.role or layer.operator,
                ops=count,
                weights=layer.weights.size,
                stored_weights=layer.stored_weights,
                stored_bits=words * engine.model_word_bits,
                array_cycles=spent[lowered, "array"],
                port_cycles=spent[lowered, "port"],
                drain_cycles=spent[lowered, "drain"],
                load_cycles=spent[lowered, "load"],
                control_cycles=spent[lowered, "control"],
            )
        )
    return tuple(costs)
