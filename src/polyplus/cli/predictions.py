"""Scores as labels."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.table import Table

from polyplus.cli.report import table
from polyplus.errors import PolyplusError
from polyplus.fanout import Ints
from polyplus.network import Network


def predictions(
    network: Network, files: Iterable[object], scores: NDArray[np.float32]
) -> list[dict[str, Any]]:
    """A model that gives a map of scores has no label."""
    results = []
    for file, row in zip(files, scores, strict=True):
        label = int(row.argmax()) if row.ndim == 1 else None
        name = network.classes[label] if network.classes and label is not None else None
        results.append({"file": file, "label": label, "class": name, "scores": row.tolist()})
    return results


def prediction_table(results: Sequence[dict[str, Any]]) -> Table:
    rows = []
    for result in results:
        answer = result["class"] or result["label"]
        shown = "a map of scores: see --json" if answer is None else answer
        rows.append((result["file"], shown, f"{np.max(result['scores']):.2f}"))
    return table(["Image", "Prediction", "Score"], rows, text=2)


def accuracy(scores: NDArray[np.float32], labels: Ints) -> float:
    if scores.ndim != 2:
        raise PolyplusError("accuracy needs one score for each class, and this model gives a map")
    return float(np.mean(scores.argmax(1) == labels))
