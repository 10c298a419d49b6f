import numpy as np
import pytest
import torch

import polyplus
from polyplus.errors import PolyplusError
from polyplus.training import fit, train
from polyplus.training.batches import augment
from polyplus.training.recipe import Augmentation

RECIPE = """
epochs = 5
batch_size = 32
learning_rate = 0.03

[input]
shape = [1, 8, 8]

[augmentation]
shift = 1

[[layers]]
filters = 8
kernel = 3
pool = 2

[[layers]]
filters = 8
kernel = 3
padding = 1
fan_out = 4

[[layers]]
operator = "dot"
"""
TEACHER = "[teacher]\nchannels = [8]\nepochs = 40\n"


def stripes(count, seed):
    """Three classes: rows, columns and a checkerboard, in noise."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((8, 8)) // 2
    labels = np.arange(count) % 3
    patterns = np.stack([rows % 2, columns % 2, (rows + columns) % 2])[labels]
    return (patterns * 150 + rng.integers(0, 100, patterns.shape)).astype(np.uint8), labels


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYPLUS_CACHE", str(tmp_path / "cache"))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # More threads only wait for each other on batches this small.

    def run(recipe=RECIPE, output="model", epochs=None, **changes):
        arrays = dict(
            zip(("x_train", "y_train", "x_test", "y_test"), stripes(300, 0) + stripes(90, 1))
        )
        np.savez(tmp_path / "data.npz", **arrays | changes)
        (tmp_path / "recipe.toml").write_text(recipe)
        return train(tmp_path / "recipe.toml", tmp_path / "data.npz", tmp_path / output, epochs)

    yield run
    torch.set_num_threads(threads)


@pytest.mark.parametrize("recipe", [RECIPE, RECIPE + TEACHER], ids=["labels", "teacher"])
def test_it_learns_and_reports_the_saved_model(run, tmp_path, recipe, capsys):
    result = run(recipe, epochs=8, classes=np.array(["rows", "columns", "checks"]))
    network, (images, labels) = polyplus.load(tmp_path / "model"), stripes(90, 1)
    assert result.accuracy == np.mean(network(images[:, None] / 255).argmax(1) == labels) > 0.9
    assert network.classes == ("rows", "columns", "checks")
    assert not list(tmp_path.glob("model?*"))
    output = capsys.readouterr()
    assert not output.out and "8/8" in output.err


def test_the_seed_decides_the_model_and_the_test_set_does_not(run, tmp_path):
    run(output="first", epochs=2)
    torch.manual_seed(123)
    run(output="again", epochs=2, y_test=np.zeros(90, int))
    run("seed = 1" + RECIPE, output="other", epochs=2)
    first, again, other = ((tmp_path / name).read_bytes() for name in ("first", "again", "other"))
    assert first == again != other


@pytest.mark.parametrize(("stop", "repeated"), [(20, 4), (43, 3)], ids=["training", "settling"])
def test_an_interrupted_run_resumes_to_the_same_model(run, tmp_path, monkeypatch, stop, repeated):
    steps, learn = [], fit.Step.__call__

    def counted(self, batch):
        if len(steps) == stop and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise KeyboardInterrupt
        steps.append(None)
        return learn(self, batch)

    run(output="whole")
    monkeypatch.setattr(fit.Step, "__call__", counted)
    with pytest.raises(KeyboardInterrupt):
        run()
    assert not (tmp_path / "model").exists()
    run()
    assert len(steps) == 6 * 8 + repeated  # Only the broken epoch's batches are done twice.
    assert (tmp_path / "model").read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(run, tmp_path, monkeypatch):
    steps, learn = iter(range(100)), fit.Step.__call__

    def poisoned(self, batch):
        if next(steps) == 20:
            batch.images.fill_(torch.nan)
        return learn(self, batch)

    monkeypatch.setattr(fit.Step, "__call__", poisoned)
    with pytest.raises(PolyplusError, match="NaN or infinite in epoch 3; epoch 2 is kept"):
        run()
    (checkpoint,) = (tmp_path / "model.checkpoints").iterdir()
    assert all(value.isfinite().all() for value in torch.load(checkpoint)["model"].values())
    checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    with pytest.raises(PolyplusError, match="damaged; delete it"):
        run()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epoch", "did you mean `epochs`"),
        ("fan_out", "fanout", r"layers\[1\].*did you mean `fan_out`"),
        ("shift", "shfit", "did you mean `shift`"),
        ("shift", "seed", "put `seed` above the first table"),
        ("epochs = 5", "epochs = 0", "epochs"),
        ("epochs = 5", "epochs 5", "line 2"),
        ("0.03", "nan", "learning_rate"),
        ('"dot"', '"times"', "operator.*choose from oplus, sign, dot"),
        ('"dot"', '"dot"\nfilters = 4', "the data has 3 classes"),
        ("pool = 2", "pool = 0", "`pool` must be 1 or more"),
        ("pool = 2", "pool = 7", "layer 1 .*larger than its 8 × 8 input"),
        ("filters = 8\nkernel = 3\npool", "pool", "layer 1 .*needs `filters`"),
        ("fan_out = 4", "fan_out = 4\nweight_bits = 5", "layer 2 .*at most 4 bits"),
        ("fan_out = 4", "fan_out = 4\nexponents = [1, 2, 3, nan]", "exponents"),
        ("[1, 8, 8]", "[1, 8, 8]\nmean = [0, 0]", "one mean and one std"),
        ("[1, 8, 8]", "[3, 8, 8]", "images are 1 × 8 × 8"),
    ],
)
def test_a_bad_recipe_is_refused_before_training(run, tmp_path, old, new, message):
    with pytest.raises(PolyplusError, match=message):
        run(RECIPE.replace(old, new))
    assert not list(tmp_path.glob("model*"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_train": np.arange(300) % 3 + 1}, "class 0 has no training images"),
        ({"y_test": np.full(90, 3)}, "label 3 is out of range"),
        ({"x_train": np.zeros((300, 8, 9), np.uint8)}, "images are 1 × 8 × 9"),
        ({"epochs": 0}, "1 or more"),
        ({"output": "."}, "is a folder"),
    ],
)
def test_bad_data_is_refused_before_training(run, tmp_path, changes, message):
    with pytest.raises(PolyplusError, match=message):
        run(**changes)
    assert not list(tmp_path.glob("model*"))


def test_augmentation_moves_pixels_as_far_as_asked():
    images, rng = torch.zeros(400, 1, 9, 15), torch.Generator().manual_seed(0)
    images[:, :, 4, 10] = 1

    def spots(**table):
        moved = augment(images, Augmentation(**table), rng)
        return {tuple(spot) for spot in (moved > 0.3).nonzero()[:, 2:].tolist()}

    assert spots() == {(4, 10)}
    assert spots(flip=True) == {(4, 4), (4, 10)}
    assert spots(shift=1) == {(y, x) for y in (3, 4, 5) for x in (9, 10, 11)}
    turned = spots(rotate=180)
    assert len(turned) > 12 and all(2 < np.hypot(y - 4, x - 7) < 4 for y, x in turned)
    holes = (augment(images + 1, Augmentation(cutout=3), rng) == 0).sum((1, 2, 3))
    assert holes.max() == 9 and holes.min() > 0
