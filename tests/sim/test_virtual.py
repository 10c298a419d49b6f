import numpy as np
import pytest
from link_rig import DENSE, NETWORK, virtual_port
from networks import SMALL, random_inputs, random_network

from polyplus import synthetic
from polyplus.errors import PolyplusError
from polyplus.host.channel import Channel
from polyplus.network import Shape
from polyplus.program import Span
from polyplus.protocol import Request
from polyplus.sim import builds
from polyplus.sim.connect import connect
from polyplus.synthetic import Spec


def test_a_second_model_needs_no_new_build(monkeypatch):
    for network in (NETWORK, random_network(1)):
        x = random_inputs(network, 20)
        with connect("sim", network, engine=SMALL) as board:
            np.testing.assert_array_equal(board(x), network(x))
            assert board.recoveries == 0
        monkeypatch.delattr(builds, "building", raising=False)
    with pytest.raises(PolyplusError, match="has stopped"):
        board(x)


def test_pacing_holds_where_the_link_is_slower_than_the_line():
    """At four cycles a bit, words of four bits come faster than a running core takes them."""
    pooled = Spec(4, kernel=(2, 3), padding=(0, 0, 1, 1), pool=(8, 8), pool_stride=(8, 8))
    network = synthetic.network(Shape(1, 30, 30), [pooled, DENSE])
    x = random_inputs(network, 40)
    with connect("sim", network, engine=SMALL) as board:
        assert board.program.feed.word_bits == 4
        np.testing.assert_array_equal(board(x), network(x))
        assert board.recoveries == 0


def test_memory_starts_as_junk_that_the_seed_decides():
    def junk(seed):
        with virtual_port(seed=seed) as port:
            return Channel(port).ask(Request(0, read=Span(0, 16))).words.tolist()

    assert junk(1) == junk(1) != junk(2)


def test_a_failed_build_leaves_nothing_in_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("POLYPLUS_CACHE", str(tmp_path))

    def make(folder):
        (folder / "product").write_text("whole")
        return folder / "product"

    with pytest.raises(FileNotFoundError):
        builds.cached("product", [1], lambda folder: folder / "missing")
    assert builds.cached("product", [1], make).read_text() == "whole"
    assert builds.cached("product", [1], None).exists()
    assert builds.cached("product", [2], make) != builds.cached("product", [1], None)
