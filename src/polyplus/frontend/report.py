"""How far each layer of the integer model lies from the float model."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from polyplus.frontend.calibration import chunk_size
from polyplus.frontend.plan import Plan
from polyplus.frontend.stage import run
from polyplus.frontend.trace import input_maps
from polyplus.golden import integer

_SAMPLES = 256


class LayerError(NamedTuple):
    name: str
    error: float  # The root mean square of the difference, over that of the float values.


@torch.no_grad()
def layer_errors(plan: Plan, samples: Tensor) -> list[LayerError]:
    """The input first. Each figure includes the error that earlier layers passed on."""
    network, totals = plan.network, torch.zeros(len(plan.stages), 2, dtype=torch.float64)
    samples, size = samples[:: -(-len(samples) // _SAMPLES)], chunk_size(plan.stages)
    for start in range(0, len(samples), size):
        chunk = samples[start : start + size]
        codes = network.input.encode(chunk.numpy())
        floats = run(plan.stages, input_maps(plan.stages[0], chunk))
        maps = [codes, *integer.run(network, codes)]
        for total, grid, whole, (_, exact) in zip(totals, plan.grids, maps, floats):
            values = (torch.from_numpy(whole) - grid.zeros[:, None, None]) * grid.steps[
                :, None, None
            ]
            total += torch.stack([(values - exact).square().sum(), exact.square().sum()])
    errors = (totals[:, 0] / totals[:, 1].clamp(min=1e-30)).sqrt().tolist()
    return list(map(LayerError, ["input", *(layer.name for layer in network.layers)], errors))


def as_text(errors: Iterable[LayerError]) -> str:
    rows = [("Layer", "Error"), *((name, f"{error:.2%}") for name, error in errors)]
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"{name:{width}}  {error:>7}" for name, error in rows)
