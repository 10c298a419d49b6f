"""`polyplus estimate`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from rich.table import Table

from polyplus import model_file
from polyplus.cli import options
from polyplus.cli.report import Report, table
from polyplus.compiler import compile_network
from polyplus.errors import DoesNotFit
from polyplus.program import Program
from polyplus.synth.area import estimate_area

_CYCLES = ("array", "port", "drain", "load", "control")
_LEGEND = (
    "Array cycles compute. In the others the array waits: for the map memory's port, for the\n"
    "output stage to drain, for weights to load, or for control. Busy is the share of lane cycles\n"
    "that do an operation of the model."
)


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_board(parser)


def run(args: Namespace) -> Report:
    network = model_file.load(args.model)
    try:
        board, engine = options.target(args, network)
        area, chip = estimate_area(board, engine), board.chip
        chip.check(**asdict(area))
    except DoesNotFit as refusal:
        return Report({"fits": False, "ops": network.ops, "reason": str(refusal)}, [], str(refusal))
    program = compile_network(network, engine)
    latency_ms = program.cycles / board.clock_mhz / 1e3
    rate, busy = network.ops / latency_ms * 1e3, network.ops / (engine.lanes * program.cycles)
    data = {
        "fits": True,
        "ops": network.ops,
        "lanes": engine.lanes,
        "cycles": program.cycles,
        "clock_mhz": board.clock_mhz,
        "latency_ms": latency_ms,
        "ops_per_second": rate,
        "busy": busy,
        **asdict(area),
        "model_words": len(program.image),
        "engine": asdict(engine),
        "layers": [asdict(layer) | {"cycles": layer.cycles} for layer in program.layers],
    }
    lines = {
        "Engine": options.describe(engine),
        "Area": f"about {area.luts:,} of {chip.luts:,} LUTs, "
        f"{area.block_rams} of {chip.block_rams} block RAMs",
        "Model memory": f"{len(program.image):,} of {engine.model_words:,} words",
        "Latency": options.latency(board, program.cycles),
        "Sustained": f"{rate / 1e9:.3g} G operations/s, {busy:.0%} busy",
    }
    return Report(data, [_layers(program), _LEGEND, lines])


def _layers(program: Program) -> Table:
    rows = [
        (
            layer.name,
            layer.operator,
            layer.weights,
            layer.stored_weights,
            layer.ops,
            layer.cycles,
            *(getattr(layer, f"{kind}_cycles") for kind in _CYCLES),
            f"{layer.ops / (program.engine.lanes * max(layer.cycles, 1)):.0%}",
        )
        for layer in program.layers
    ]
    headers = ["Layer", "Kind", "Weights", "Stored", "Ops", "Cycles", *map(str.title, _CYCLES)]
    return table([*headers, "Busy"], rows, text=2)
