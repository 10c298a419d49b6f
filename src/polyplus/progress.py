"""Progress on standard error, for steps whose length is unknown."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


@contextmanager
def step(title: str) -> Iterator[None]:
    """Show the title and a running clock, and leave both behind as one line."""
    columns = TextColumn(title, markup=False), TimeElapsedColumn(), SpinnerColumn(finished_text="")
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as progress:
        task = progress.add_task(title, total=1)
        try:
            yield
        finally:
            progress.advance(task)
