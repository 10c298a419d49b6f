import numpy as np
import pytest

from polyplus.network import Network


@pytest.fixture
def seen(tmp_path, monkeypatch):
    """The pixels that reach the model, from two data sets of grey images."""
    for name in ("mnist", "other"):
        images, labels = np.full((20, 28, 28), 128, np.uint8), np.zeros(20, np.int64)
        np.savez(tmp_path / name, x_train=images, y_train=labels, x_test=images, y_test=labels)
    batches, call = [], Network.__call__

    def spy(network, batch):
        batches.append(np.rint((batch * network.input.std + network.input.mean) * 255))
        return call(network, batch)

    monkeypatch.setattr(Network, "__call__", spy)
    return batches


@pytest.mark.parametrize(
    ("data", "bias"), [("mnist.npz", 0.7), ("other.npz", 0.5), ("mnist.npz --noise-bias 0", 0)]
)
def test_eval_adds_the_same_salt_and_pepper_every_time(polyplus, seen, data, bias):
    for _ in range(2):
        assert polyplus(*f"eval mnist --noise 0.4 --data {data}".split()).status == 0
    shares = [np.mean(seen[0] == pixel) for pixel in (128, 255, 0)]
    np.testing.assert_allclose(shares, [0.6, 0.4 * bias, 0.4 * (1 - bias)], atol=0.015)
    np.testing.assert_array_equal(*seen)


@pytest.mark.parametrize(
    ("option", "message"), [("--noise 15", "from 0 to 1"), ("--noise-bias 1", "needs --noise")]
)
def test_eval_refuses_impossible_noise(polyplus, seen, option, message):
    result = polyplus(*f"eval mnist --data mnist.npz {option}".split())
    assert result.status == 1 and message in result.err and not seen
