"""What a command has to say, for programs and for people."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


@dataclass(frozen=True)
class Report:
    data: Any  # Printed under --json. Paths become strings.
    view: Sequence[str | Table | Mapping[str, object]]  # Otherwise; a mapping as named lines.
    failure: str | None = None  # Makes the command fail, after it has printed its result.

    def show(self, *, as_json: bool) -> None:
        if as_json:
            print(json.dumps(self.data, indent=2, default=str))
            return
        # Wide, so that no figure or path is cut short. A narrow terminal wraps the line instead.
        console = Console(width=1000, markup=False, emoji=False, highlight=False)
        for index, part in enumerate(self.view):
            if index:
                console.print()
            if isinstance(part, Mapping):
                part = "\n".join(f"{name:12}  {value}" for name, value in part.items())
            console.print(part)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, text: int = 1) -> Table:
    """The first `text` columns are aligned left, and the others right, as figures."""
    columns = [
        Column(header, justify="left" if index < text else "right")
        for index, header in enumerate(headers)
    ]
    result = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for row in rows:
        result.add_row(*(Text(f"{cell:,}" if type(cell) is int else str(cell)) for cell in row))
    return result
