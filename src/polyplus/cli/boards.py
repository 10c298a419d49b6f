"""`polyplus boards`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from polyplus.boards import BOARDS
from polyplus.cli.options import describe
from polyplus.cli.report import Report, table


def configure(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> Report:
    boards = BOARDS.values()
    rows = [(b.name, b.chip.name, describe(b.engine), f"{b.clock_mhz:g} MHz") for b in boards]
    return Report(
        [asdict(board) | {"lanes": board.engine.lanes} for board in boards],
        [table(["Board", "FPGA", "Default engine", "Clock"], rows, text=3)],
    )
