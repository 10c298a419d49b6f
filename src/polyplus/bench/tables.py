"""What a benchmark gives, and how it gets into the docs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from polyplus.errors import PolyplusError
from polyplus.files import replacing


@dataclass(frozen=True)
class Figure:
    value: float
    form: str = ",.0f"

    def __str__(self) -> str:
        return format(self.value, self.form)


Cell = str | int | Figure


@dataclass(frozen=True)
class Table:
    rows: Sequence[dict[str, Cell]]
    chart: str = ""  # The column to draw as bars, which the first column names.

    def records(self) -> list[dict[str, object]]:
        return [
            {key: getattr(cell, "value", cell) for key, cell in row.items()} for row in self.rows
        ]

    def markdown(self) -> str:
        first = self.rows[0]
        lines = [
            list(first),
            ["---" if isinstance(cell, str) else "--:" for cell in first.values()],
        ]
        for row in self.rows:
            lines.append([f"{cell:,}" if type(cell) is int else str(cell) for cell in row.values()])
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def draw(self, path: Path) -> None:
        import matplotlib  # Slow to import.
        from matplotlib.figure import Figure as Plot

        bars = [(str(next(iter(row.values()))), row[self.chart]) for row in reversed(self.rows)]
        figures = [cell for _, cell in bars if isinstance(cell, Figure)]
        plot = Plot(figsize=(7, 0.8 + 0.25 * len(bars)), layout="constrained")
        axes = plot.subplots()
        drawn = axes.barh([name for name, _ in bars], [figure.value for figure in figures])
        axes.bar_label(drawn, [str(figure) for figure in figures], padding=3)
        axes.set(xlabel=self.chart, xticks=[], xmargin=0.1, ymargin=0.02)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        style = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": path.stem})
        with style, replacing(path) as partial:
            plot.savefig(partial, metadata={"Date": None, "Creator": None})


def publish(name: str, table: Table, docs: Path) -> None:
    """Replace what lies between `<!-- bench NAME -->` and `<!-- end -->` in the folder's pages."""
    start, end = f"<!-- bench {name} -->\n", "<!-- end -->"
    block = re.compile(f"{start}.*?{end}", re.DOTALL)
    pages = [page for page in docs.glob("*.md") if block.search(page.read_text(encoding="utf-8"))]
    if not pages:
        raise PolyplusError(f"no page in {docs} has the line <!-- bench {name} -->")
    text = table.markdown()
    if table.chart:
        table.draw(docs / f"{name}.svg")
        text += f"\n![{table.chart}]({name}.svg)\n"
    for page in pages:
        updated = block.sub(lambda _: start + text + end, page.read_text(encoding="utf-8"))
        with replacing(page) as partial:
            partial.write_text(updated, encoding="utf-8")
