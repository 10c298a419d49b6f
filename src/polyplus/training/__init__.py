"""Train a quantised network from a recipe."""

from polyplus.training.run import Result, train

__all__ = ["Result", "train"]
