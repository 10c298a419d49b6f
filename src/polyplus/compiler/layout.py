"""Where each feature map lies in the map memory."""

from dataclasses import replace
from math import ceil

from polyplus.engine import Engine
from polyplus.errors import DoesNotFit
from polyplus.fanout import FanOut
from polyplus.network import Format, Network
from polyplus.program import InputFeed, MapLayout

MIN_WORD_BITS = 4  # Narrower words would come off the line faster than the host's slots take them.


def band_rows(network: Network, banks: int) -> list[int]:
    """The rows of each map that one bank holds.

    Pixel p computes band p of a layer's output. All banks are read at one address, so the input's
    bands must be a whole stride taller, unless the output has a single band.
    """
    heights = [shape.height for shape in network.shapes]
    steps = [layer.stride[0] * layer.pool_stride[0] for layer in network.layers]

    def chain(last: int) -> list[int]:
        """For the maps up to `last`, whose own bands are free."""
        if last < 0:
            return []
        rows = ceil(heights[last] / banks)
        while rows < heights[last]:
            bands = [rows]
            for step in reversed(steps[:last]):
                bands.insert(0, bands[0] * step)
            if all(banks * band >= height for band, height in zip(bands, heights)):
                single = max((n for n in range(last) if bands[n] >= heights[n]), default=0)
                return chain(single - 1) + bands[single:]
            rows += 1
        return chain(last - 1) + [heights[last]]

    return chain(len(steps))


def _slot(where: str, values: Format, engine: Engine) -> Format:
    if values.bits > engine.act_bits:
        raise DoesNotFit(
            where, "activation bits", values.bits, engine.act_bits, act_bits=values.bits
        )
    if values.signed and not engine.signed:
        raise DoesNotFit(where, "activations", "signed ones", "unsigned ones", signed=True)
    return Format(engine.act_bits, values.signed)


def _feed(network: Network, engine: Engine, rows: int) -> InputFeed:
    first, shape = network.layers[0], network.shapes[0]
    channels = max(shape.channels, ceil(MIN_WORD_BITS / engine.act_bits))
    words = ceil(channels / engine.channels)
    # The generator's weights follow the channels, so only stored ones can follow a packed word.
    if words > 1 or isinstance(first.filters, FanOut):
        channels = words * engine.channels
    margins = first.padding[2:] if 2 * channels <= engine.channels else (0, 0)
    shape = shape._replace(width=shape.width + sum(margins))
    slot = _slot("the input", network.input.format, engine)
    return InputFeed(
        MapLayout(engine, shape, slot, engine.channels, words, rows), channels, margins
    )


def place_maps(network: Network, engine: Engine) -> tuple[InputFeed, list[MapLayout]]:
    """The input keeps the lowest words to itself, so that the next one can arrive during a run.
    The other maps take turns at the two ends of the rest."""
    bands = band_rows(network, engine.pixels)
    feed = _feed(network, engine, bands[0])
    reserved = feed.layout.bank_words
    maps: list[MapLayout] = []
    for layer, shape, rows in zip(network.layers, network.shapes[1:], bands[1:]):
        where = f"layer {layer.name}"
        if layer.rescale is None:
            slot, slots = Format(engine.sum_bits, signed=True), engine.outputs
        else:
            slot, slots = _slot(where, layer.rescale.format, engine), engine.channels
        layout = MapLayout(engine, shape, slot, slots, ceil(shape.channels / slots), rows)
        needed = reserved + layout.bank_words + (maps[-1].bank_words if maps else 0)
        if needed > engine.map_words:
            raise DoesNotFit(
                where, "words of map memory", needed, engine.map_words, map_words=needed
            )
        address = engine.map_words - layout.bank_words if len(maps) % 2 else reserved
        maps.append(replace(layout, address=address))
    return feed, maps
