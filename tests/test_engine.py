import pytest

from polyplus.engine import Engine
from polyplus.errors import PolyplusError


def read(tmp_path, text):
    path = tmp_path / "engine.toml"
    path.write_bytes(text.encode())
    return Engine().updated_from(path)


def test_an_engine_survives_its_file(tmp_path):
    engine = Engine(pixels=2, signed=True, exponents=(-1.0, 0.25, 1.0, 2.0))
    assert read(tmp_path, engine.to_toml()) == engine


def test_a_file_from_windows_reads_the_same(tmp_path):
    assert read(tmp_path, "\ufefffilters = 8\r\nsigned = true\r\n") == Engine(
        filters=8, signed=True
    )


@pytest.mark.parametrize(
    "text, message",
    [
        ("chanels = 4", "did you mean 'channels'"),
        ("channels = 6", "power of two"),
        ("filters = 12", "multiple of channels"),
        ("act_bits = 9", "from 2 to 8"),
        ("act_bits = '4'", "whole number"),
        ("signed = 1", "true or false"),
        ("exponents = [1, 2]", "four numbers"),
        ("exponents = [0.333, 1, 2, 3]", "two decimals"),
        ("sum_bits = 20", "outputs × sum_bits"),
        ("filters: 8", "line 1"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(PolyplusError, match=f"engine.toml.*{message}"):
        read(tmp_path, text)
