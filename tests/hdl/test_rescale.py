import numpy as np
import pytest
import torch
from pipelines import run_pipeline

from polyplus import pipeline
from polyplus.engine import Engine
from polyplus.golden.integer import rescale
from polyplus.hdl.rescale import Rescale
from polyplus.network import Format


@pytest.mark.parametrize(
    "engine, target",
    [
        (Engine(), Format(4)),
        (Engine(), Format(2)),
        (Engine(signed=True), Format(4)),
        (Engine(signed=True), Format(3, signed=True)),
        (Engine(signed=True, act_bits=8, sum_bits=24), Format(8, signed=True)),
        (Engine(act_bits=8, acc_bits=9, sum_bits=9), Format(8)),
    ],
)
def test_matches_the_golden_rescale(engine, target):
    rng, count, half = np.random.default_rng(0), 1500, 1 << engine.sum_bits - 1
    unit = Rescale(engine)
    shifts = rng.integers(0, 1 << len(unit.shift), count)
    near = rng.uniform(-1.5, 2.5, count) * target.high * 2.0**shifts
    values = np.where(rng.random(count) < 0.8, near, rng.integers(-half, half, count))
    values = values.clip(-half, half - 1).astype(np.int64)
    fractions = rng.integers(0, 8, count)

    held = {"high": target.high, "signed": target.signed}
    steps = [
        {"value": value, "shift": shift, "fraction": fraction, **held}
        for value, shift, fraction in np.stack([values, shifts, fractions], 1).tolist()
    ]
    results = run_pipeline(unit, steps, unit.result, pipeline.RESCALE_LATENCY)
    sums = torch.tensor(values).reshape(1, -1, 1, 1)
    expected = rescale(sums, torch.tensor(fractions + 8), torch.tensor(shifts), target).flatten()
    assert {target.low, target.high} < set(expected.tolist())
    assert results == (expected % 2**engine.act_bits).tolist()
