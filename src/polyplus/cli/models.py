"""`polyplus models`."""

from argparse import ArgumentParser, Namespace

from polyplus import model_file
from polyplus.cli.report import Report, table


def configure(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> Report:
    models, rows = [], []
    for name in model_file.bundled():
        network = model_file.load(name)
        figures = {
            "layers": len(network.layers),
            "ops": network.ops,
            "weights": sum(layer.weights.size for layer in network.layers),
            "stored_weights": sum(layer.stored_weights for layer in network.layers),
        }
        shape = network.input.shape
        models.append({"name": name, "input": shape, "classes": network.classes, **figures})
        rows.append((name, " × ".join(map(str, shape)), *figures.values()))
    headers = ["Model", "Input", "Layers", "Operations", "Weights", "Stored"]
    return Report(models, [table(headers, rows, text=2)])
