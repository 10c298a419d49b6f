"""`polyplus eval`."""

from argparse import ArgumentParser, Namespace

import numpy as np

from polyplus import datasets, model_file
from polyplus.cli import options
from polyplus.cli.noise import add_noise, noisy
from polyplus.cli.port import add_port, ask_board
from polyplus.cli.predictions import quality
from polyplus.cli.report import Report
from polyplus.progress import step


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_data(parser)
    add_noise(parser)
    add_port(parser, "no board, only the integer model")


def run(args: Namespace) -> Report:
    network = model_file.load(args.model)
    batch, labels = datasets.held_out(args.data, network, args.limit)
    batch = noisy(args, network.input, batch)
    answered = None if args.port is None else ask_board(args, network, batch)[0]
    with step("Running the integer model"):
        golden = network(batch)
    data, lines = quality(network, batch, golden if answered is None else answered, labels)
    failure = None
    if answered is not None:
        wrong = np.flatnonzero((answered != golden).reshape(len(batch), -1).any(axis=1))
        data["mismatches"], lines["Mismatches"] = len(wrong), f"{len(wrong):,}"
        if len(wrong):
            failure = (
                f"the board differs from the integer model, first on image {wrong[0]}; "
                "`polyplus sim` names the layer if the design is at fault"
            )
    return Report(data, [lines], failure)
