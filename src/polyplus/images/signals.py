"""Signals and feature vectors: numbers that a model takes as they are."""

import csv
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyplus.errors import PolyplusError
from polyplus.network import Input

TABLE_SUFFIXES = (".csv", ".tsv")
MAX_TABLE_BYTES = 16 << 20


def takes_signals(spec: Input) -> bool:
    return spec.shape.height == 1


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def fitted(path: Path, array: NDArray[Any], spec: Input) -> NDArray[np.float32]:
    """One input in the model's layout. A signal may also have its two axes the other way round."""
    has, takes = squeezed(array.shape), squeezed(spec.given_shape)
    turned = has != takes and takes_signals(spec) and has == takes[::-1]
    if has != takes and not turned:
        raise PolyplusError(f"{path}: the model takes shape {spec.given_shape}, not {array.shape}")
    with np.errstate(over="ignore"):
        values = np.array(array.T if turned else array, np.float32).reshape(spec.given_shape)
    if not np.isfinite(values).all():
        raise PolyplusError(f"{path} holds NaN or infinite values")
    return values


def read_table(path: Path, spec: Input) -> NDArray[np.float32]:
    """A row for each time step and a column for each channel, after any lines of text."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
        table = _numbers(path.read_text("utf-8-sig").splitlines())
    except UnicodeDecodeError:
        raise PolyplusError(f"cannot read {path}: it is not UTF-8; save it as CSV UTF-8") from None
    except (OSError, ValueError, csv.Error) as error:
        raise PolyplusError(f"cannot read {path}: {error}") from error
    if not takes_signals(spec):
        return fitted(path, table, spec)
    channels, _, steps = spec.shape
    if table.shape not in ((steps, channels), (channels, steps)):
        advice = "; leave out any time or index column" * (table.shape[1] > channels)
        raise PolyplusError(
            f"{path} has {table.shape[0]} rows of {table.shape[1]} numbers, and the model takes"
            f" {steps} of {channels}{advice}"
        )
    table = table if table.shape == (steps, channels) else table.T
    return fitted(path, (table if spec.channels_last else table.T).reshape(spec.given_shape), spec)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _numbers(lines: list[str]) -> NDArray[np.float64]:
    # The last row is sure to be numbers, so it shows the separator best.
    last = next((line for line in reversed(lines) if any(map(str.isdigit, line))), "")
    separator = next((each for each in ";\t|," if each in last), " ")
    reader = csv.reader(
        (line.strip(" ") for line in lines), delimiter=separator, skipinitialspace=True
    )
    filled = ((reader.line_num, row) for row in reader if "".join(row).strip())
    rows: list[list[float]] = []
    for line, row in dropwhile(lambda each: not any(map(_is_number, each[1])), filled):
        while not row[-1].strip():
            row.pop()
        for cell in row:
            if not _is_number(cell):
                advice = "; write numbers as 1234.5" if "," in cell else ""
                raise ValueError(f"line {line} has {cell!r}, which is not a number{advice}")
        if rows and len(row) != len(rows[0]):
            raise ValueError(f"line {line} has {len(row)} numbers, and those before {len(rows[0])}")
        rows.append([float(cell) for cell in row])
    if not rows:
        raise ValueError("it holds no numbers written as 1234.5")
    return np.array(rows)
