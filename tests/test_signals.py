from dataclasses import replace

import numpy as np
import pytest

from polyplus import datasets, images, synthetic
from polyplus.errors import PolyplusError
from polyplus.network import Shape

SIGNAL = np.array([[2048, 2050, 7, 4095], [-1.5, 0, 1e-3, 2], [9, 8, 7, 6]], np.float32)
ROWS = ["2048,-1.5,9", "2050,0,8", "7,1e-3,7", "4095,2,6"]
PLAIN = "\n".join(ROWS)


def model(layout=(3, 4), shape=(3, 1, 4), channels_last=False):
    network = synthetic.network(Shape(*shape), [synthetic.Spec(2, None, output=None)])
    spec = replace(network.input, layout=layout, channels_last=channels_last)
    return replace(network, input=spec)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        f"x,y,z (m/s²)\n{PLAIN}\n",
        f"\ufeff{PLAIN}\n\n".replace("\n", "\r\n"),
        f"Run 7; left, day 2\n\nx;y;z\n{PLAIN.replace(',', ';')}\n;;\n",
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "   "),
        "".join(f' "{row}",\n'.replace(",", '", "', 2) for row in ROWS),
        "\n".join(",".join(map(str, channel)) for channel in SIGNAL),
    ],
)
def test_every_spelling_of_a_table_reads_the_same(tmp_path, text):
    (path := tmp_path / "a b.CSV").write_bytes(text.encode())
    assert (images.read([path], model()) == SIGNAL).all()
    assert (images.read([path], model((4, 3), channels_last=True)) == SIGNAL.T).all()


def test_a_square_table_has_time_down_its_rows(tmp_path):
    (path := tmp_path / "a.csv").write_text("1,2\n3,4")
    assert images.read([path], model((2, 2), (2, 1, 2))).tolist() == [[[1, 3], [2, 4]]]


@pytest.mark.parametrize("text", ["a,b,c\n1,2,3", "1\n2\n3"])
def test_a_vector_is_a_row_or_a_column(tmp_path, text):
    (path := tmp_path / "a.csv").write_text(text)
    assert images.read([path], model((3,), (3, 1, 1))).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float64])
def test_an_array_of_any_numbers_is_taken_as_it_is(tmp_path, dtype):
    values = np.arange(12, dtype=dtype).reshape(3, 4)
    np.save(tmp_path / "a.npy", values)
    np.save(tmp_path / "b.npy", values.T)
    (tmp_path / "plot.png").touch()
    assert (images.read(images.find([tmp_path], model().input), model()) == values).all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (PLAIN.replace(",", ";").replace(".", ",").encode(), "line 1 has '-1,5'.*1234.5"),
        (PLAIN.replace("0,8", ",8").encode(), "line 2 has ''"),
        (PLAIN.replace(",0,8", ",0").encode(), "line 2 has 2 numbers"),
        (PLAIN.replace("2050", "nan").encode(), "NaN"),
        (PLAIN.replace("2050", "1e99").encode(), "infinite"),
        ("\n".join(f"0,{row}" for row in ROWS).encode(), "4 rows of 4.*time or index column"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (b"x,y,z", "no numbers"),
        (b"1" * (17 << 20), "limit of 16 MiB"),
    ],
    ids=range(9),
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, data, message):
    (path := tmp_path / "a.csv").write_bytes(data)
    with pytest.raises(PolyplusError, match=f"a.csv.*{message}"):
        images.read([path], model())


def test_a_folder_of_signals_for_each_class_is_a_data_set(tmp_path):
    for name in ("idle", "running"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "0.csv").write_text(PLAIN)
    batch, labels = datasets.held_out(tmp_path, model())
    assert (batch == SIGNAL).all() and labels.tolist() == [0, 1]


def test_values_to_predict_are_not_taken_for_classes(tmp_path):
    np.savez(path := tmp_path / "a.npz", x_test=SIGNAL[None], y_test=[[0.5, 2]])
    assert datasets.held_out(path, model())[1].tolist() == [[0.5, 2]]
    with pytest.raises(PolyplusError, match="floats to predict"):
        datasets.load(path)
