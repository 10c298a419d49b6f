from dataclasses import replace

import numpy as np
import pytest
from pipelines import run_pipeline

from polyplus import fanout, model_file, pipeline
from polyplus.engine import Engine
from polyplus.fanout import FanOut
from polyplus.hdl.generator import Generator


def generate(engine, filters, weight_bits):
    """Every filter of a fan-out, as the RTL makes it."""
    unit, steps, wanted = Generator(engine), [], []
    for f, pattern in enumerate(filters.patterns.tolist()):
        constants = {"pattern": pattern, "log_gain": int(filters.log_gains[f])}
        constants |= {"offset": -int(filters.means[f]), "limit": 2 ** (weight_bits - 1) - 1}
        steps.append({"restart": 1, "per_channel": filters.per_channel, **constants})
        seed = filters.seeds[f // filters.factor].transpose(1, 2, 0)
        for tap in seed.reshape(-1, seed.shape[2] // engine.load_rate, engine.load_rate).tolist():
            for n, word in enumerate(tap, 1):
                wanted.append(len(steps))
                seeds = [{"magnitude": abs(each), "negative": each < 0} for each in word]
                steps.append({"seeds": seeds, "restart": n == len(tap)})
        steps.append({})
    seen = run_pipeline(unit, steps, unit.weights, pipeline.GENERATOR_LATENCY)
    weights = [w.magnitude * (1 - 2 * w.negative) for step in wanted for w in seen[step]]
    _, channels, height, width = filters.seeds.shape
    return np.reshape(weights, (-1, height, width, channels)).transpose(0, 3, 1, 2)


@pytest.mark.parametrize(
    "engine, weight_bits, per_channel",
    [
        (Engine(), 3, True),
        (Engine(load_rate=2), 2, False),
        (Engine(weight_bits=2), 2, True),
        (Engine(weight_bits=4, exponents=(-1.0, 1 / 3, 1.5, 4.0)), 4, True),
    ],
)
def test_every_gain_matches_the_integer_generator(engine, weight_bits, per_channel):
    rng, count = np.random.default_rng(0), 1 << fanout.LOG_BITS
    seeds = np.stack([rng.permutation([0, *range(-7, 8)]) for _ in range(count // 4)])
    filters = FanOut(
        seeds=seeds.reshape(-1, 8, 1, 2),
        factor=4,
        exponents=engine.exponents,
        per_channel=per_channel,
        patterns=rng.integers(1, 1 << fanout.PATTERN_BITS, count),
        log_gains=np.arange(count),
        means=rng.integers(-31, 32, count),
    )
    expected = fanout.round_weights(filters.eighths(), weight_bits)
    assert (generate(engine, filters, weight_bits) == expected).all()


def test_the_bundled_model_is_generated_as_it_was_trained():
    layer = model_file.load("mnist").layers[1]
    filters = layer.filters
    some = {name: getattr(filters, name)[:12] for name in ("patterns", "log_gains", "means")}
    assert (
        generate(Engine(), replace(filters, **some), layer.weight_bits) == layer.weights[:12]
    ).all()
