"""`polyplus verilog`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from polyplus.cli import options
from polyplus.cli.report import Report
from polyplus.hdl import export


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser, optional=True)
    options.add_board(parser)
    options.add_output(parser, "DIR", "the folder to write", default="build/BOARD")


def run(args: Namespace) -> Report:
    board, engine = options.target(args, options.optional_model(args))
    path = export.write_accelerator(engine, args.output or Path("build", board.name))
    return Report(
        {"files": [path], "top": export.TOP, "lanes": engine.lanes},
        [{"Engine": options.describe(engine), "Top module": export.TOP, "Verilog": path}],
    )
