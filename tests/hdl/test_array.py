from itertools import product

import numpy as np
import pytest
import torch
from pipelines import run_pipeline

from polyplus import pipeline
from polyplus.bench.baseline import MultiplierArray
from polyplus.compiler.weights import excess
from polyplus.engine import Engine
from polyplus.golden import oplus
from polyplus.hdl.array import Array
from polyplus.network import Format


def engine_of(**widths):
    return Engine(channels=4, filters=4, outputs=1, acc_bits=8, sum_bits=8, **widths)


def sums(array, inputs, xs, ws):
    """Steps × filters, for steps × channels of x and steps × filters × channels of w."""
    zero = inputs.signed << array.engine.act_bits - 1
    steps = [
        {
            "activations": [
                [{"level": x + zero, "nonzero": x != 0, "negative": x < 0} for x in row]
            ],
            "weights": [[{"magnitude": abs(w), "negative": w < 0} for w in each] for each in tile],
        }
        for row, tile in zip(xs.tolist(), ws.tolist())
    ]
    seen = run_pipeline(array, steps, array.sums, pipeline.array_latency(array.engine))
    return np.array([list(each[0]) for each in seen])


def operands(engine, inputs):
    """Every lane meets the pairs of x and w (all of them, if they are few), among random others."""
    rng, limit = np.random.default_rng(0), engine.weight_limit
    pairs = rng.permutation(
        list(product(range(inputs.low, inputs.high + 1), range(-limit, limit + 1)))
    )
    pairs = np.concatenate([[(inputs.high, limit), (inputs.low, -limit)], pairs[:250]])
    lanes = np.stack([pairs, pairs, rng.permutation(pairs), rng.permutation(pairs)], axis=1)
    ws = lanes[:, None, :, 1] * np.array([1, -1, 1, -1])[:, None]
    return np.concatenate([lanes[..., 0], lanes[:, :1, 0].repeat(4, 1)]), np.concatenate(
        [ws, ws[..., :1].repeat(4, 2)]
    )


@pytest.mark.parametrize(
    "act_bits, weight_bits, signed_engine, signed_input",
    [
        (4, 3, False, False),
        (2, 2, False, False),
        (4, 4, True, True),
        (4, 3, True, False),
        (8, 8, True, True),
    ],
)
def test_sums_are_oplus_and_the_excess(act_bits, weight_bits, signed_engine, signed_input):
    engine = engine_of(
        act_bits=act_bits, weight_bits=weight_bits, stored_bits=8, signed=signed_engine
    )
    inputs = Format(act_bits, signed_input)
    xs, ws = operands(engine, inputs)
    expected = oplus(torch.tensor(xs[:, None]), torch.tensor(ws)).sum(-1).numpy()
    extra = excess(ws.reshape(-1, 1, 1, 4), inputs, engine).reshape(expected.shape)
    assert (sums(Array(engine), inputs, xs, ws) - extra == expected).all()


@pytest.mark.parametrize("bits", [4, 8])
def test_the_baseline_multiplies(bits):
    array = MultiplierArray(engine_of(act_bits=bits, weight_bits=bits, stored_bits=bits))
    xs, ws = operands(array.engine, Format(bits))
    extra = (ws < 0).sum(-1) * array.largest_product
    assert (sums(array, Format(bits), xs, ws) - extra == (xs[:, None] * ws).sum(-1)).all()
