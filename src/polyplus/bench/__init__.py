"""The measurements behind the docs."""

from collections.abc import Callable, Sequence

from polyplus.bench import area, engines, graphs, multipliers, software, steps
from polyplus.bench.tables import Table
from polyplus.boards import Board

BENCHMARKS: dict[str, Callable[[Sequence[Board]], Table]] = {
    "designs": engines.designs,
    "latency": engines.latency,
    "busy": engines.busy,
    "graphs": graphs.measure,
    "generator": engines.generator,
    "link": engines.link,
    "accuracy": software.accuracy,
    "virtual": software.virtual,
    "timings": software.timings,
    "steps": steps.measure,
    "multipliers": multipliers.compare,
    "area": area.check,
}
TOOLS = {"area-fit": area.fit}  # Run only by name.
