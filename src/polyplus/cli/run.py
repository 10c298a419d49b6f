"""`polyplus run`. It must start fast, so it imports neither torch nor Amaranth."""

from argparse import ArgumentParser, Namespace

from polyplus import images, model_file
from polyplus.cli import options
from polyplus.cli.port import add_port, ask_board
from polyplus.cli.predictions import prediction_table, predictions
from polyplus.cli.report import Report


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_images(parser, "+")
    add_port(parser, "search for a board")


def run(args: Namespace) -> Report:
    network = model_file.load(args.model)
    files = images.find(args.images, network.input)
    scores, cycles = ask_board(args, network, images.read(files, network))
    results = predictions(network, files, scores)
    return Report(
        [result | {"cycles": count} for result, count in zip(results, cycles)],
        [prediction_table(results)],
    )
