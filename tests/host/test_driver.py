import random
import subprocess
import sys
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from link_rig import DENSE, NETWORK, Cable, damaged, virtual_port
from networks import random_inputs, random_network

from polyplus import protocol, synthetic
from polyplus.errors import PolyplusError
from polyplus.host import requests
from polyplus.host.channel import LATENCY_SECONDS
from polyplus.host.driver import Driver
from polyplus.host.pacing import Pacer
from polyplus.network import Shape
from polyplus.sim.throughput import sustained
from polyplus.synthetic import Spec

X = random_inputs(NETWORK, 12)
WIDE = Spec(8, kernel=(5, 5), padding=(2, 2, 2, 2), pool=(4, 4), pool_stride=(4, 4))
FULL = Spec(8, padding=(1, 1, 1, 1))
LINE_BOUND = synthetic.network(Shape(4, 12, 12), [replace(WIDE, kernel=(1, 1)), DENSE])
ENGINE_BOUND = synthetic.network(
    Shape(4, 14, 14), [FULL, replace(WIDE, filters=44, fan_out=8, pool=(12, 12)), DENSE]
)
LONG_ANSWER = synthetic.network(Shape(4, 12, 12), [Spec(5, output=None)])


@pytest.fixture
def port():
    with virtual_port(latency=LATENCY_SECONDS) as port:
        yield port


def on_call(number, action):
    """A change for a `Cable` that acts on one write or read."""
    calls = count()
    return lambda data: action(data) if next(calls) == number else data


def test_one_board_runs_model_after_model(port):
    for seed in range(8):
        network = random_network(seed)
        board, x = Driver(port, network), random_inputs(network, 3)
        answers = board.run(network.input.encode(x))
        np.testing.assert_array_equal(network.scores(answers.outputs), network(x))
        assert answers.cycles.tolist() == [board.program.cycles] * 3
        assert board.recoveries == 0


def test_batches_of_none_one_and_more_than_there_are_tags(port):
    board = Driver(port, NETWORK)
    for size in (0, 1, protocol.TAGS + 9):
        x = random_inputs(NETWORK, size)
        np.testing.assert_array_equal(board(x), NETWORK(x))
    assert board.recoveries == 0


def test_input_of_the_wrong_shape_is_refused(port):
    with pytest.raises(PolyplusError, match="shape"):
        Driver(port, NETWORK)(X[:, :, 1:])


@pytest.mark.parametrize("error", [-0.02, 0.02])
@pytest.mark.parametrize("network", [LINE_BOUND, ENGINE_BOUND, LONG_ANSWER])
def test_pacing_never_overruns_the_fifo(network, error):
    with virtual_port(baud_error=error) as port:
        board, x = Driver(port, network), random_inputs(network, 6)
        np.testing.assert_array_equal(board(x), network(x))
        assert board.recoveries == 0


def test_an_overrun_fifo_gives_no_wrong_answer(port, monkeypatch):
    monkeypatch.setattr(Pacer, "paced", lambda self, request: request.frame)
    monkeypatch.setattr("polyplus.host.channel._AHEAD_SECONDS", 10)
    board, x = Driver(port, ENGINE_BOUND), random_inputs(ENGINE_BOUND, 6)
    np.testing.assert_array_equal(board(x), ENGINE_BOUND(x))
    assert board.recoveries > 0


@pytest.mark.parametrize("network", [LINE_BOUND, ENGINE_BOUND])
def test_a_batch_comes_near_the_lesser_limit(port, network):
    rate = sustained(Driver(port, network), port, network.input.encode(random_inputs(network, 12)))
    assert (rate.line_limit < rate.engine_limit) == (network is LINE_BOUND)
    assert 0.85 < rate.fraction <= 1


@pytest.mark.parametrize("direction", ["outward", "inward"])
@pytest.mark.parametrize("batches", [15, pytest.param(200, marks=pytest.mark.slow)])
def test_a_fault_anywhere_costs_under_a_second(port, direction, batches):
    rng, cable = random.Random(batches), Cable(port)
    board, expected = Driver(cable, NETWORK), NETWORK(X)
    np.testing.assert_array_equal(board(X), expected)
    unharmed = port.seconds
    for _ in range(batches):
        setattr(cable, direction, on_call(rng.randrange(len(X)), lambda data: damaged(data, rng)))
        start, before = port.seconds, board.recoveries
        np.testing.assert_array_equal(board(X), expected)
        assert board.recoveries == before + 1
        assert port.seconds - start < unharmed + 1


@pytest.mark.parametrize("direction", ["outward", "inward"])
def test_a_lost_frame_does_not_shift_the_answers(port, direction):
    """Requests for like images differ only in their tags."""
    cable, x = Cable(port), X[[0, 1, 2, 2, 2, 2, 3, 3, 3, 4]]
    board = Driver(cable, NETWORK)
    for lost in range(len(x)):
        setattr(cable, direction, on_call(lost, lambda data: b""))
        np.testing.assert_array_equal(board(x), NETWORK(x))


def test_a_board_reset_in_mid_batch_is_survived(port):
    cable = Cable(port, inward=on_call(6, lambda data: port.reset_board() or data))
    board = Driver(cable, NETWORK)
    np.testing.assert_array_equal(board(X), NETWORK(X))
    port.reset_board()
    np.testing.assert_array_equal(board(X), NETWORK(X))
    assert board.recoveries == 2


def test_a_host_killed_in_mid_frame_does_not_stop_the_next(port):
    program = Driver(port, LINE_BOUND).program
    port.write(protocol.identify(0).frame + requests.load_stream(program)[:100])
    np.testing.assert_array_equal(Driver(port, NETWORK)(X), NETWORK(X))


def test_stray_bytes_at_the_start_are_survived(port):
    junk = bytes([0, protocol.SYNC, 3])
    cable = Cable(port, on_call(0, junk.__add__), on_call(0, junk.__add__))
    np.testing.assert_array_equal(Driver(cable, NETWORK)(X), NETWORK(X))


def test_an_abandoned_stream_does_not_spoil_the_next(port):
    board = Driver(port, NETWORK)
    next(board.stream(NETWORK.input.encode(X)))
    np.testing.assert_array_equal(board(X[::-1]), NETWORK(X[::-1]))


def test_a_silent_board_is_reported_in_time(port):
    with pytest.raises(PolyplusError, match="is silent at 30000 baud.*polyplus flash"):
        Driver(Cable(port, inward=lambda data: b""), NETWORK)
    assert port.seconds < 3


def test_a_device_that_never_stops_talking_is_reported(port):
    cable = Cable(port)
    cable.read = bytes
    with pytest.raises(PolyplusError, match="not as a polyplus design does"):
        Driver(cable, NETWORK)


def test_a_line_that_damages_every_model_is_given_up_on(port):
    cable = Cable(port, outward=lambda data: data[:100])
    with pytest.raises(PolyplusError, match="failed 8 times in a row"):
        Driver(cable, NETWORK)(X)


def test_the_way_to_a_real_board_imports_nothing_heavy():
    code = (
        "import sys, polyplus.sim.connect; "
        "sys.exit(sorted({'torch', 'amaranth', 'cocotb'} & sys.modules.keys()) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
