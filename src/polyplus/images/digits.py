"""Digits drawn as with a pen, so that a demo needs no data set."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from polyplus.files import replacing

Points = list[tuple[float, float]]

_SHEET = 160


def _arc(x: float, y: float, across: float, down: float, start: int, end: int) -> Points:
    """Part of an ellipse. Angles are degrees, clockwise from three o'clock."""
    angles = np.radians(np.linspace(start, end, 24))
    return list(zip(x + across * np.cos(angles), y + down * np.sin(angles)))


# Each digit is one stroke in a unit square, with y pointing down.
_STROKES: tuple[Points, ...] = (
    _arc(0.5, 0.5, 0.32, 0.5, -90, 270),
    [(0.52, 0), (0.48, 1)],
    [*_arc(0.48, 0.26, 0.3, 0.26, -170, 35), (0.15, 0.98), (0.9, 0.96)],
    _arc(0.45, 0.24, 0.3, 0.24, -150, 90) + _arc(0.45, 0.74, 0.35, 0.26, -90, 150),
    [(0.25, 0), (0.12, 0.56), (0.88, 0.54), (0.7, 0.55), (0.72, 0.02), (0.68, 1)],
    [(0.85, 0), (0.28, 0.02), *_arc(0.45, 0.69, 0.34, 0.31, -130, 150)],
    _arc(0.72, 0.68, 0.52, 0.68, -95, -180) + _arc(0.5, 0.73, 0.3, 0.27, 180, -170),
    [(0.12, 0.03), (0.84, 0), (0.42, 1)],
    _arc(0.5, 0.23, 0.25, 0.23, 90, 450) + _arc(0.5, 0.73, 0.29, 0.27, -90, 270),
    [*_arc(0.48, 0.26, 0.28, 0.26, 0, 360), (0.68, 1)],
)


def draw_digits(folder: Path, seed: int = 0) -> list[Path]:
    """Write `0.png` to `9.png`: dark on light, slanted and off centre, as people write them."""
    rng = np.random.default_rng(seed)
    paths = []
    for digit, stroke in enumerate(_STROKES):
        size, slant = rng.uniform(0.4, 0.6) * _SHEET, rng.uniform(-0.05, 0.2)
        left, top = rng.uniform(0.08 * _SHEET, 0.92 * _SHEET - size, 2)
        points = [(left + size * (x + slant * (0.5 - y)), top + size * y) for x, y in stroke]
        sheet = Image.new("L", (_SHEET, _SHEET), 245)
        ImageDraw.Draw(sheet).line(points, fill=30, width=int(rng.integers(4, 9)), joint="curve")
        paths.append(folder / f"{digit}.png")
        with replacing(paths[-1]) as partial:
            sheet.save(partial)
    return paths
