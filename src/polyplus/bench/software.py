"""The bundled models' accuracy, and the time that commands and Python calls take."""

import os
import pty
import select
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from polyplus import datasets, images, model_file
from polyplus.bench.engines import MODELS, noise
from polyplus.bench.tables import Cell, Figure, Table
from polyplus.boards import Board
from polyplus.compiler import compile_network
from polyplus.errors import PolyplusError
from polyplus.network import Operator
from polyplus.sim.connect import VIRTUAL_PORT, connect

_COMMAND = (sys.executable, "-m", "polyplus")
_REPEATS = 3


def accuracy(_: Sequence[Board]) -> Table:
    rows: list[dict[str, Cell]] = []
    for name in model_file.bundled():
        network = model_file.load(name)
        batch, labels = datasets.held_out(name.removesuffix("-best"), network)
        ops = network.layer_ops
        oplus = sum(n for n, layer in zip(ops, network.layers) if layer.operator is Operator.OPLUS)
        rows.append(
            {
                "Model": name,
                "Test accuracy": Figure((network(batch).argmax(1) == labels).mean(), ".2%"),
                "Operations": network.ops,
                "Of them ⊕": Figure(oplus / network.ops, ".1%"),
                "Weights": sum(layer.weights.size for layer in network.layers),
                "Stored": sum(layer.stored_weights for layer in network.layers),
            }
        )
    return Table(rows)


def virtual(boards: Sequence[Board]) -> Table:
    """All of the MNIST test set on the first board."""
    network = model_file.load("mnist")
    batch, labels = datasets.held_out("mnist", network)
    with connect(VIRTUAL_PORT, network, boards[0].name) as board:
        started = perf_counter()
        scores = board(batch)
        seconds = perf_counter() - started
    row: dict[str, Cell] = {
        "Virtual board": boards[0].name,
        "Images": len(batch),
        "Accuracy": Figure((scores.argmax(1) == labels).mean(), ".2%"),
        "Mismatches": int((scores != network(batch)).any(1).sum()),
        "Images/s": Figure(len(batch) / seconds),
    }
    return Table([row])


def _run(line: str, folder: Path) -> None:
    command = [*_COMMAND, *line.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise PolyplusError(f"`polyplus {line}` failed:\n{done.stderr}")


def _first_byte(image: Path) -> None:
    """Start `run` on a pseudo-terminal, and wait until it speaks."""
    board, port = pty.openpty()
    command = [*_COMMAND, "run", "mnist", str(image), "--port", os.ttyname(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        spoke, _, _ = select.select([board], [], [], 30)
        process.kill()
    os.close(board)
    os.close(port)
    if not spoke:
        raise PolyplusError("`polyplus run` sent nothing to its port")


def _seconds(job: Callable[[], object]) -> Figure:
    """The median, after a first run that fills the caches."""
    times = []
    for _ in range(1 + _REPEATS):
        started = perf_counter()
        job()
        times.append(perf_counter() - started)
    return Figure(median(times[1:]), ".2f")


def timings(boards: Sequence[Board]) -> Table:
    board = boards[0]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        digit = images.draw_digits(folder)[0]
        lines = ["--help", "models"]
        for command in ("estimate", "explore", "compile", "verilog", "sim", "build"):
            lines += [f"{command} {model} --board {board.name}" for model in MODELS]
        lines += [f"eval {model} --data {model}" for model in MODELS]
        lines.append(f"run mnist {digit.name} --port sim")
        jobs: dict[str, Callable[[], object]] = {
            f"`polyplus {line}`": partial(_run, line, folder) for line in lines
        }
        jobs["`polyplus run`, to its first byte on a port"] = partial(_first_byte, digit)
        for name in MODELS:
            network = model_file.load(name)
            jobs[f"`load` of {name}"] = partial(model_file.load, name)
            jobs[f"`compile_network` of {name}"] = partial(compile_network, network, board.engine)
            jobs[f"`net(x)` of {name}, 1,000 images"] = partial(network, noise(network, 1000))
        return Table([{"Job": name, "Seconds": _seconds(job)} for name, job in jobs.items()])
