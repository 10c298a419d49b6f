"""Turns one layer's tiles into the fields of instructions and descriptors."""

from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from polyplus import fanout, isa
from polyplus.compiler import timing, weights
from polyplus.compiler.tiling import Tile, cut
from polyplus.engine import Engine
from polyplus.errors import DoesNotFit
from polyplus.fanout import FanOut, Ints
from polyplus.network import SCALE_BITS, Format, Layer, Operator
from polyplus.program import InputFeed, MapLayout

Fields = dict[str, int]


@dataclass(frozen=True, eq=False)
class Source:
    """The map that a layer reads."""

    layout: MapLayout
    values: Format
    channels: int  # In a pixel, with the zeros that pad them.
    left_margin: int = 0  # Padding that the map already holds.

    @classmethod
    def of_input(cls, feed: InputFeed, values: Format) -> "Source":
        return cls(feed.layout, values, feed.channels, feed.margins[0])

    @classmethod
    def of_map(cls, layout: MapLayout, values: Format) -> "Source":
        return cls(layout, values, layout.pixel_words * layout.slots)


class LoweredLayer:
    """A layer that is proved to fit the array, from one map to another."""

    def __init__(self, layer: Layer, source: Source, target: MapLayout, engine: Engine) -> None:
        self.layer, self.source, self.target, self.engine = layer, source, target, engine
        self.where = f"layer {layer.name}"
        self.packing = weights.Packing(source.channels, engine.channels)
        self.weights = weights.prepare(layer, self.packing, engine)
        self.output_rows = min(target.band_rows, target.shape.height)
        self.pixels = self.output_rows * target.shape.width
        dense = self.pixels * prod(layer.pool) == 1
        pixel_words = source.layout.pixel_words
        self.tiles = cut(self.where, self.weights, source.values, pixel_words, dense, engine)
        self.biases = self._biases()

    def _biases(self) -> Ints:
        prepared, inputs, engine = self.weights, self.source.values, self.engine
        biases: Ints = self.layer.biases * prepared.signs
        least, greatest = weights.sum_range(prepared.values, not prepared.planes, inputs)
        bits = int(max(0, ~(least + biases).min(), (greatest + biases).max())).bit_length() + 1
        if bits > engine.sum_bits:
            raise DoesNotFit(self.where, "bits of a sum", bits, engine.sum_bits, sum_bits=bits)
        shift = int(self.layer.rescale.shifts.max()) if self.layer.rescale else 0
        if shift >= (shifts := 1 << isa.output_constants(engine)["shift"].bits):
            raise DoesNotFit(
                self.where, "shift of a rescale", shift, shifts - 1, sum_bits=shifts + 1
            )
        for index in range(max(1, prepared.planes)):
            biases = biases - (weights.excess(prepared.plane(index), inputs, engine) << index)
        return biases

    @property
    def stored_words(self) -> int:
        return self.weights.stored.size // self.engine.load_rate

    def written_words(self, tile: Tile) -> int:
        """For each pixel."""
        return ceil(len(tile.filters) / self.target.slots) * tile.finish

    def run_cycles(self, tile: Tile) -> timing.RunCycles:
        sums = len(tile.planes) * prod(self.layer.pool)
        words, raw = self.written_words(tile), self.layer.rescale is None
        return timing.run_cycles(self.engine, tile.steps, sums, self.pixels, words, raw)

    def load_cycles(self, tile: Tile) -> int:
        generated = isinstance(self.layer.filters, FanOut)
        return timing.load_cycles(self.engine, len(tile.filters), tile.rows, generated)

    def run_fields(self, tile: Tile) -> Fields:
        layer, target, engine = self.layer, self.target, self.engine
        fields = {
            "run": True,
            "passes": len(tile.planes),
            "source": self.source.layout.address,
            "oplus": layer.operator is Operator.OPLUS,
            "resume": tile.resume,
            "double": tile.double,
            "finish": tile.finish,
            "raw": layer.rescale is None,
            "filters": len(tile.filters),
            "high": layer.rescale.format.high if layer.rescale else 0,
            "destination": target.address + tile.filters.start // target.slots,
        }
        skip = target.pixel_words - engine.filters // target.slots + 1
        if self.pixels > 1:
            self._check_range("pixel_skip", abs(skip) * 2)
            fields["pixel_skip"] = skip
        if engine.signed:
            fields["signed_input"] = self.source.values.signed
            fields["signed_output"] = target.format.signed
        return fields | self._column_fields(tile) | self._row_fields(tile)

    def _check_range(self, name: str, reach: int) -> None:
        field = isa.instruction(self.engine)[name]
        if reach >= 1 << field.bits:
            raise DoesNotFit(
                self.where, f"range of the {field.meaning}", reach, (1 << field.bits) - 1
            )

    def _loops(self, axis: int, name: str, count: int, unit: int) -> tuple[Fields, int]:
        """The pool's and the output's loops along one axis, and the most that they add."""
        pool = self.layer.pool[axis]
        # A loop of one turn takes no step, so a step too long for its field is no reason to refuse.
        pool_step = self.layer.stride[axis] * unit * (pool > 1)
        step = self.layer.stride[axis] * self.layer.pool_stride[axis] * unit * (count > 1)
        fields = {f"pool_{name}s": pool, f"pool_{name}_step": pool_step}
        fields |= {f"{name}s": count, f"{name}_step": step}
        return fields, (pool - 1) * pool_step + (count - 1) * step

    def _column_fields(self, tile: Tile) -> Fields:
        layout, step = self.source.layout, self.packing.pixels_in_word
        fields, reach = self._loops(1, "column", self.target.shape.width, layout.pixel_words)
        # A packed word lies at the last of its pixels.
        first_pixel = (self.layer.weights.shape[3] - 1) % step
        first_pixel += self.source.left_margin - self.layer.padding[2]
        first = first_pixel * layout.pixel_words + tile.taps.start * step
        reach += first + (len(tile.taps) - 1) * step
        self._check_range("first_column", max(reach, layout.row_words - first))
        fields |= {"taps": len(tile.taps), "tap_step": step, "first_column": first}
        return fields | {"row_words": layout.row_words}

    def _row_fields(self, tile: Tile) -> Fields:
        layout, row_words = self.source.layout, self.source.layout.row_words
        fields, reach = self._loops(0, "row", self.output_rows, row_words)
        reach += (len(tile.kernel_rows) - 1) * row_words
        first, end = tile.kernel_rows.start - self.layer.padding[0], layout.shape.height
        if self.engine.pixels == 1:
            self._check_range(
                "first_row", max(first * row_words + reach, (end - first) * row_words)
            )
        else:
            first_band, first = divmod(first, layout.band_rows)
            last_band, end = divmod(end, layout.band_rows)
            bands = max((first + reach // row_words) // layout.band_rows + 1, abs(first_band))
            if bands > (most := 1 << isa.band_bits(self.engine)):
                raise DoesNotFit(self.where, "bands of rows under one kernel", bands, most)
            fields |= {"first_band": first_band, "last_band": last_band}
            fields["band_words"] = layout.band_rows * row_words
        fields |= {"first_row": first * row_words, "end_row": end * row_words}
        return fields | {"kernel_rows": len(tile.kernel_rows)}

    def load_fields(self, tile: Tile) -> Fields:
        layer, parts = self.layer, self.engine.row_parts
        fields = {
            "load": True,
            "load_filters": len(tile.filters),
            "load_planes": len(tile.planes),
            "load_words": tile.steps * parts,
            "load_digits": self.weights.planes > 0,
            "top_plane": 1 << tile.planes[-1],
        }
        if isinstance(layer.filters, FanOut):
            bits = 2 if layer.operator is Operator.SIGN else layer.weight_bits
            fields |= {
                "generate": True,
                "per_channel": layer.filters.per_channel,
                "tap_words": min(self.source.layout.pixel_words, tile.steps) * parts,
                "weight_limit": Format(min(bits, self.engine.generated_bits), signed=True).high,
            }
        return fields

    def descriptors(self, tile: Tile, address: int) -> list[Fields]:
        """Last filter first. The layer's stored words start at `address`."""
        filters, rescale, engine = self.layer.filters, self.layer.rescale, self.engine
        _, height, words, _ = self.weights.stored.shape
        chosen = np.array(tile.filters[::-1])
        stored = chosen // filters.factor if isinstance(filters, FanOut) else chosen
        rows = (stored * height + tile.kernel_rows.start) * words + tile.taps.start
        columns = {"bias": self.biases[chosen], "address": address + rows * engine.row_parts}
        if rescale:
            columns["shift"] = rescale.shifts[chosen]
            columns["fraction"] = abs(rescale.multipliers[chosen]) - (1 << SCALE_BITS)
        if isinstance(filters, FanOut):
            negate, means = self.weights.signs[chosen] < 0, filters.means[chosen]
            channel = tile.taps.start % self.source.layout.pixel_words * engine.channels
            skipped = fanout.CHOICE_BITS * channel * filters.per_channel
            stream = fanout.pattern_stream(filters.patterns[chosen], skipped + fanout.PATTERN_BITS)
            columns |= {
                "pattern": stream[:, skipped:] @ (1 << np.arange(fanout.PATTERN_BITS)),
                "log_gain": filters.log_gains[chosen],
                # Halves round up, so a negated filter's must be nudged to round down.
                "offset": np.where(negate, means - 1, -means),
                "negate": negate.astype(np.int64),
            }
        return [dict(zip(columns, row)) for row in np.stack(list(columns.values()), 1).tolist()]
