"""Sizes engines for a model and a board."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

from polyplus import boards
from polyplus.boards import Board
from polyplus.compiler import compile_network
from polyplus.engine import Engine
from polyplus.errors import DoesNotFit, PolyplusError
from polyplus.fanout import FanOut
from polyplus.network import Network
from polyplus.synth.area import Area, estimate_area

FULLEST = 0.9  # Of a chip's LUTs: the estimate may be low, and a full chip routes slowly.
_SHAPES_TO_COMPARE = 12  # How many of the largest engines that fit `choose_engine` looks at.
_ROUNDED_UP = ("tile_rows", "map_words")
_MODEL_WORDS_STEP = 2048


@dataclass(frozen=True)
class Candidate:
    engine: Engine
    area: Area
    cycles: int
    clock_mhz: float

    @property
    def latency_ms(self) -> float:
        return self.cycles / self.clock_mhz / 1e3


def _shapes() -> list[dict[str, int]]:
    """Most lanes first."""
    shapes = [
        {"pixels": pixels, "channels": channels, "filters": filters, "load_rate": channels // parts}
        for pixels, channels, filters, parts in product(
            (1, 2, 4, 8), (2, 4, 8, 16), (2, 4, 8, 12, 16, 24, 32), (1, 2, 4)
        )
        if filters % channels == 0 and parts <= channels and pixels <= channels
    ]
    return sorted(shapes, key=lambda each: -each["pixels"] * each["channels"] * each["filters"])


def _engine(board: Board, values: dict[str, Any]) -> Engine:
    """The parameters, with those that depend on them raised to suit."""
    values = values | {
        "stored_bits": max(values["stored_bits"], values["weight_bits"]),
        "sum_bits": max(values["sum_bits"], values["acc_bits"]),
        "model_words": -(-values["model_words"] // _MODEL_WORDS_STEP) * _MODEL_WORDS_STEP,
        **{name: 1 << (values[name] - 1).bit_length() for name in _ROUNDED_UP},
    }
    values["act_bits"] = max(values["act_bits"], -(-values["sum_bits"] // values["channels"]))
    room = values["channels"] * values["act_bits"] // values["sum_bits"]
    wanted = min(room, max(1, values["filters"] // 4), 4)
    return replace(board.engine, **values, outputs=1 << wanted.bit_length() - 1)


def _check_area(board: Board, engine: Engine) -> Area:
    area = estimate_area(board, engine)
    replace(board.chip, luts=int(board.chip.luts * FULLEST)).check(**asdict(area))
    return area


def _sized(network: Network, board: Board) -> Iterator[Candidate]:
    """Each shape that fits, grown until the compiler accepts the model."""
    generated = [layer.filters for layer in network.layers if isinstance(layer.filters, FanOut)]
    # Widths that one shape needs, every shape does. Sizes of memories count words, so they vary.
    widths: dict[str, Any] = {"act_bits": 2, "weight_bits": 2, "stored_bits": 4, "signed": False}
    widths |= {"leaky": False, "gather": False}
    widths |= {"acc_bits": 12, "sum_bits": 12}
    exponents = generated[0].exponents if generated else ()
    stored = sum(layer.stored_weights for layer in network.layers)
    for shape in _shapes():
        sizes: dict[str, Any] = {"tile_rows": 256, "map_words": 1024}
        sizes["model_words"] = stored // shape["load_rate"] + 1
        while True:
            try:
                engine = _engine(board, shape | widths | sizes | {"exponents": exponents})
                area = _check_area(board, engine)
            except PolyplusError:
                break
            try:
                cycles = compile_network(network, engine).cycles
            except DoesNotFit as refusal:
                if not refusal.remedy or "exponents" in refusal.remedy:
                    break
                for name, value in refusal.remedy.items():
                    (sizes if name in sizes else widths)[name] = value
            else:
                yield Candidate(engine, area, cycles, board.running(engine).clock_mhz)
                break


def _default(network: Network, board: Board) -> Candidate:
    cycles = compile_network(network, board.engine).cycles
    return Candidate(board.engine, estimate_area(board, board.engine), cycles, board.clock_mhz)


def _nothing_fits(network: Network, board: Board, refusal: DoesNotFit) -> DoesNotFit:
    larger = (each for each in boards.BOARDS.values() if each.chip.luts > board.chip.luts)
    other = next((each for each in larger if next(_sized(network, each), None)), None)
    advice = f"It fits with --board {other.name}." if other else "Make the model smaller."
    refusal.args = (f"{refusal}. No other engine on {board.name} takes the model either. {advice}",)
    return refusal


def explore(network: Network, board: Board) -> list[Candidate]:
    """The engines that no smaller one beats, smallest first. The last is the fastest."""
    candidates = list(_sized(network, board))
    try:
        candidates.append(_default(network, board))
    except DoesNotFit as refusal:
        if not candidates:
            raise _nothing_fits(network, board, refusal) from None
    front: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda each: (each.area.luts, each.latency_ms)):
        if not front or candidate.latency_ms < front[-1].latency_ms:
            front.append(candidate)
    return front


def choose_engine(network: Network, board: Board) -> Engine:
    """The board's default engine if the model fits it, else a fast one that it does fit."""
    try:
        return _default(network, board).engine
    except DoesNotFit as refusal:
        largest = [each for _, each in zip(range(_SHAPES_TO_COMPARE), _sized(network, board))]
        if not largest:
            raise _nothing_fits(network, board, refusal) from None
        return min(largest, key=lambda each: each.cycles).engine
