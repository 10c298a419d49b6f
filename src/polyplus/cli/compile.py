"""`polyplus compile`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from polyplus import model_file
from polyplus.cli import options
from polyplus.cli.report import Report
from polyplus.compiler import compile_network
from polyplus.files import replacing
from polyplus.host.requests import load_stream
from polyplus.program import Program


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_board(parser)
    options.add_output(parser, "FILE", "the file to write", default="build/BOARD/MODEL.program")


def write_program(program: Program, path: Path) -> int:
    with replacing(path) as partial:
        return partial.write_bytes(load_stream(program))


def run(args: Namespace) -> Report:
    network = model_file.load(args.model)
    board, engine = options.target(args, network)
    program = compile_network(network, engine)
    path = args.output or Path("build", board.name, f"{Path(args.model).stem}.program")
    size, words = write_program(program, path), len(program.image)
    lines = {
        "Engine": options.describe(engine),
        "Model memory": f"{words:,} of {engine.model_words:,} words",
        "Latency": options.latency(board, program.cycles),
        "Program": f"{path} ({size:,} bytes)",
    }
    data = {"file": path, "bytes": size, "model_words": words, "cycles": program.cycles}
    return Report(data, [lines])
