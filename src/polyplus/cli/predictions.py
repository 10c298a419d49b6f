"""Scores as labels or values, and how good they are."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.table import Table

from polyplus.cli.report import table
from polyplus.errors import PolyplusError
from polyplus.fanout import Ints
from polyplus.images.signals import squeezed
from polyplus.network import Network

_MOST_SHOWN = 10


def predictions(
    network: Network, files: Iterable[object], scores: NDArray[np.float32]
) -> list[dict[str, Any]]:
    """A model that gives one value, or a map of them, has no label."""
    results = []
    for file, row in zip(files, scores, strict=True):
        label = int(row.argmax()) if 1 < row.size == max(row.shape, default=0) else None
        name = (
            network.classes[label]
            if len(network.classes) == row.size and label is not None
            else None
        )
        results.append({"file": file, "label": label, "class": name, "scores": row.tolist()})
    return results


def prediction_table(results: Sequence[dict[str, Any]]) -> Table:
    """Outputs with no class names may be a regression's values, so a few of them are all shown."""
    rows = []
    for result in results:
        scores, answer = np.ravel(result["scores"]), result["class"] or result["label"]
        if result["class"] is None and len(scores) <= _MOST_SHOWN:
            shown = "  ".join(f"{score:.5g}" for score in scores)
            rows.append((result["file"], "" if answer is None else answer, shown))
        else:
            answer = "a map of scores: see --json" if answer is None else answer
            rows.append((result["file"], answer, f"{scores.max():.2f}"))
    return table(["Image", "Prediction", "Score"], rows, text=2)


def accuracy(scores: NDArray[np.float32], labels: Ints) -> float:
    if labels.dtype.kind == "f":
        raise PolyplusError("accuracy needs classes; `polyplus eval` measures a regression's error")
    if len(squeezed(scores.shape[1:])) > 1:
        raise PolyplusError("accuracy needs one score for each class, and this model gives a map")
    return float(np.mean(scores.reshape(len(scores), -1).argmax(1) == labels))


def quality(
    network: Network, batch: NDArray[np.float32], scores: NDArray[np.float32], targets: NDArray[Any]
) -> tuple[dict[str, float], dict[str, str]]:
    """Accuracy on classes or error on values, and how much the input's range cut off."""
    data: dict[str, float] = {"images": len(batch)}
    lines = {"Images": f"{len(batch):,}"}
    if targets.dtype.kind == "f":
        errors = abs(scores.astype(np.float64) - targets)
        data |= {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(errors.mean())}
        lines["Error"] = f"{data['rmse']:.4g} root mean square, {data['mae']:.4g} mean absolute"
    else:
        data["accuracy"] = accuracy(scores, targets)
        lines["Accuracy"] = f"{data['accuracy']:.2%}"
    clipped = network.input.clipped(batch)
    data |= {"clipped": int(np.count_nonzero(clipped)), "clipped_values": int(clipped.sum())}
    lines["Clipped"] = (
        f"{data['clipped']:,} inputs, {data['clipped_values'] / batch.size:.2%} of all values"
    )
    return data, lines
