"""The loops with which an instruction walks over its source."""

from math import ceil

from polyplus import isa
from polyplus.compiler.tiling import Tile
from polyplus.compiler.weights import Packing, Source
from polyplus.engine import Engine
from polyplus.errors import DoesNotFit
from polyplus.isa import Fields
from polyplus.network import Layer
from polyplus.program import MapLayout


class Walk:
    """A plain kernel row is one run of words. Any other takes the `gather` option's loops."""

    def __init__(self, layer: Layer, source: Source, target: MapLayout, engine: Engine) -> None:
        self.layer, self.source, self.target, self.engine = layer, source, target, engine
        self.where, self.layout = f"layer {layer.name}", source.layouts[0]
        self.output_rows = min(target.band_rows, target.shape.height)
        needs = {
            "two sources": len(source.layouts) > 1,
            "groups": layer.groups > 1,
            "dilation": layer.dilation != (1, 1),
            "a padded map": self.layout.pixel_words
            > ceil(self.layout.shape.channels / engine.channels),
        }
        self.gathers = next((name for name, needed in needs.items() if needed), None)
        if self.gathers and not engine.gather:
            raise DoesNotFit(self.where, self.gathers, "the option gather", "none", gather=True)

    def fields(self, tile: Tile) -> Fields:
        return self._columns(tile) | self._rows(tile)

    def check_range(self, name: str, reach: int) -> None:
        field = isa.instruction(self.engine)[name]
        if reach > (most := (1 << field.bits) - 1):
            raise DoesNotFit(self.where, f"range of the {field.meaning}", reach, most)

    def _loops(self, axis: int, name: str, count: int, unit: int) -> tuple[Fields, int]:
        """The pool's and the output's loops along one axis, and the most that they add."""
        pool = self.layer.pool[axis]
        # A loop of one turn takes no step, so a step too long for its field is no reason to refuse.
        pool_step = self.layer.stride[axis] * unit * (pool > 1)
        step = self.layer.stride[axis] * self.layer.pool_stride[axis] * unit * (count > 1)
        fields = {f"pool_{name}s": pool, f"pool_{name}_step": pool_step}
        fields |= {f"{name}s": count, f"{name}_step": step}
        return fields, (pool - 1) * pool_step + (count - 1) * step

    def _columns(self, tile: Tile) -> Fields:
        layer, layout, starts = self.layer, self.layout, tile.weights.starts
        fields, reach = self._loops(1, "column", self.target.shape.width, layout.pixel_words)
        first_pixel = self.source.left_margin - layer.padding[2]
        if self.gathers:
            step, words = layer.dilation[1] * layout.pixel_words, tile.weights.tap_words
        else:
            step, words = Packing(self.source.channels, self.engine.channels).pixels_in_word, 1
            first_pixel += (layer.weights.shape[3] - 1) % step  # A word lies at its last pixel.
        first_tap, first_word = divmod(tile.taps.start, words)
        taps = ceil(len(tile.taps) / words)
        first = first_pixel * layout.pixel_words + first_tap * step
        reach += first + (taps - 1) * step
        self.check_range("first_column", max(reach, layout.row_words - first))
        if self.engine.gather:
            fields |= {"words": len(tile.taps) // taps, "maps": len(starts)}
            fields["map_step"] = starts[-1] - starts[0]
        fields |= {"taps": taps, "tap_step": step * (taps > 1), "first_column": first}
        return fields | {"row_words": layout.row_words, "source": starts[0] + first_word}

    def _rows(self, tile: Tile) -> Fields:
        layout, row_words, dilation = self.layout, self.layout.row_words, self.layer.dilation[0]
        fields, reach = self._loops(0, "row", self.output_rows, row_words)
        rows = len(tile.kernel_rows) // len(tile.weights.starts)
        reach += (rows - 1) * dilation * row_words
        first, end = tile.kernel_rows.start * dilation - self.layer.padding[0], layout.shape.height
        if self.engine.gather:
            fields["kernel_row_step"] = dilation * row_words * (rows > 1)
        if self.engine.pixels == 1:
            self.check_range("first_row", max(first * row_words + reach, (end - first) * row_words))
        else:
            first_band, first = divmod(first, layout.band_rows)
            last_band, end = divmod(end, layout.band_rows)
            bands = max((first + reach // row_words) // layout.band_rows + 1, abs(first_band))
            if bands > (most := 1 << isa.band_bits(self.engine)):
                raise DoesNotFit(self.where, "bands of rows under one kernel", bands, most)
            fields |= {"first_band": first_band, "last_band": last_band}
            fields["band_words"] = layout.band_rows * row_words
        return fields | {
            "kernel_rows": rows,
            "first_row": first * row_words,
            "end_row": end * row_words,
        }
