"""`polyplus flash`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from polyplus.cli.build import add_design, design
from polyplus.cli.options import note
from polyplus.cli.report import Report
from polyplus.errors import PolyplusError
from polyplus.synth import programmer
from polyplus.synth.build import build
from polyplus.synth.platforms import TARGETS


def configure(parser: ArgumentParser) -> None:
    add_design(parser)
    parser.add_argument("--bitstream", type=Path, metavar="FILE", help="write this; build nothing")
    parser.add_argument(
        "--persistent",
        action="store_true",
        help="write the flash, so that the design outlasts a power cut (always on the iCEBreaker)",
    )


def run(args: Namespace) -> Report:
    programmer.require()  # Before a build of minutes.
    board, engine = design(args)
    if args.bitstream and not args.bitstream.is_file():
        raise PolyplusError(f"there is no file {args.bitstream}")
    if not (args.bitstream or programmer.serial_ports(board)):
        note(f"No {board.name} shows among the serial ports. Plug it in while the design builds.")
    bitstream = args.bitstream or build(board, engine, seeds=args.seeds).bitstream
    assert bitstream is not None
    suffix = f".{TARGETS[board.name].suffix}"
    if bitstream.suffix != suffix:
        raise PolyplusError(f"{bitstream} is not a {suffix} file, which {board.name} takes")
    programmer.program(board, bitstream, persistent=args.persistent)
    persistent = programmer.writes_flash(board, args.persistent)
    lasts = "from its flash" if persistent else "until it loses power"
    return Report(
        {"board": board.name, "bitstream": bitstream, "persistent": persistent},
        [
            f"The {board.name} runs the engine {lasts}. Try `polyplus run {args.model or 'mnist'} IMAGE`."
        ],
    )
