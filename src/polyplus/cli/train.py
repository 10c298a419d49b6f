"""`polyplus train`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from polyplus.cli import options
from polyplus.cli.report import Report


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="a TOML file, or a bundled model's name")
    parser.add_argument("--data", metavar="D", help="a data set's name or path (default: RECIPE)")
    options.add_output(parser, "FILE", "the model to write", default="RECIPE.safetensors")
    parser.add_argument("--epochs", type=options.count, metavar="N", help="instead of the recipe's")


def run(args: Namespace) -> Report:
    from polyplus.training import train  # Here, so that --help does not wait for torch.

    name = Path(args.recipe).stem
    output = args.output or Path(f"{name}.safetensors")
    result = train(args.recipe, args.data or name, output, args.epochs)
    data = {
        "file": output,
        "accuracy": result.accuracy,
        "validation_accuracy": result.validation_accuracy,
        "epochs": result.epochs,
    }
    lines = {
        "Validation": f"{result.validation_accuracy:.2%}",
        "Test": f"{result.accuracy:.2%}, as the hardware computes",
        "Model": output,
    }
    return Report(data, [lines])
