"""Packs the contents of model memory: the instructions and descriptors, then the weights."""

from collections import Counter

import numpy as np

from polyplus import isa
from polyplus.compiler.lowering import LoweredLayer
from polyplus.compiler.schedule import Instruction
from polyplus.engine import Engine
from polyplus.errors import DoesNotFit
from polyplus.isa import Fields
from polyplus.program import Bits, to_bits


def _weight_addresses(
    layers: list[LoweredLayer], instructions: list[Instruction], engine: Engine
) -> dict[LoweredLayer, int]:
    instruction_words = isa.words(isa.instruction(engine), engine)
    descriptor_words = isa.words(isa.descriptor(engine), engine)
    code: Counter[LoweredLayer] = Counter()
    for instruction in instructions:
        placed = instruction.load or instruction.run
        assert placed
        descriptors = len(placed.tile.filters) if instruction.load else 0
        code[placed.layer] += instruction_words + descriptors * descriptor_words

    addresses, address, used = {}, code.total(), 0
    needed = address + sum(layer.stored_words for layer in layers)
    for layer in layers:
        addresses[layer] = address
        address += layer.stored_words
        used += layer.stored_words + code[layer]
        if used > engine.model_words:
            sizes = (-(-n * engine.model_word_bits // 8) for n in (needed, engine.model_words))
            what = "bytes of model memory, for the whole model"
            raise DoesNotFit(layer.where, what, *sizes, model_words=needed)
    return addresses


def assemble(
    layers: list[LoweredLayer], instructions: list[Instruction], frees_input: int, engine: Engine
) -> Bits:
    """Model memory from address 0: words × bits."""
    addresses = _weight_addresses(layers, instructions, engine)
    instruction_layout, descriptor_layout = isa.instruction(engine), isa.descriptor(engine)

    def record(layout: isa.Layout, fields: Fields, where: str) -> Bits:
        bits = isa.words(layout, engine) * engine.model_word_bits
        packed = isa.pack(layout, fields, where).to_bytes(-(-bits // 8), "little")
        return np.unpackbits(np.frombuffer(packed, np.uint8), count=bits, bitorder="little")

    parts = []
    for n, instruction in enumerate(instructions):
        run, load = instruction.run, instruction.load
        fields: Fields = {"halt": n == len(instructions) - 1, "frees_input": n == frees_input}
        if load:
            fields |= load.layer.load_fields(load.tile)
            fields |= {"load_row": load.row, "constants": 1 - load.constants}
        if run:
            fields |= run.layer.run_fields(run.tile)
            fields |= {"tile_row": run.row, "constants": run.constants}
        parts.append(record(instruction_layout, fields, run.layer.where if run else "the load"))
        if load:
            descriptors = load.layer.descriptors(load.tile, addresses[load.layer])
            parts += [record(descriptor_layout, each, load.layer.where) for each in descriptors]

    for stored in (block.stored.ravel() for layer in layers for block in layer.blocks):
        parts.append(
            to_bits(abs(stored) | (stored < 0) << engine.stored_bits - 1, engine.stored_bits)
        )
    return np.concatenate(parts).reshape(-1, engine.model_word_bits)
