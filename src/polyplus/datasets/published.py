"""The data sets that can be asked for by name, and their download."""

import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polyplus.datasets.formats import IDX_FILES, Arrays, idx_arrays
from polyplus.errors import PolyplusError
from polyplus.files import replacing

_CIFAR_ARCHIVE = "cifar-10-binary.tar.gz"


@dataclass(frozen=True)
class Published:
    url: str
    md5: dict[str, str]  # By file name. MD5 is what the publishers give.
    unpack: Callable[[Path], Arrays]
    classes: tuple[str, ...]


def _cifar_arrays(folder: Path) -> Arrays:
    with tarfile.open(folder / _CIFAR_ARCHIVE) as archive:
        files = {Path(m.name).name: f.read() for m in archive if (f := archive.extractfile(m))}
    arrays = Arrays()
    for split, prefix in (("train", "data_batch"), ("test", "test_batch")):
        data = b"".join(files[name] for name in sorted(files) if name.startswith(prefix))
        records = np.frombuffer(data, np.uint8).reshape(-1, 1 + 3 * 32 * 32)
        arrays[f"x_{split}"] = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        arrays[f"y_{split}"] = records[:, 0]
    return arrays


def _idx_checksums(**md5: str) -> dict[str, str]:
    return {f"{IDX_FILES[key]}.gz": value for key, value in md5.items()}


PUBLISHED = {
    # By LeCun, Cortes and Burges.
    "mnist": Published(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        _idx_checksums(
            x_train="f68b3c2dcbeaaa9fbdd348bbdeb94873",
            y_train="d53e105ee54ea40749a09fcbcd1e9432",
            x_test="9fb629c4189551a2d022fa330f9573f3",
            y_test="ec29112dd5afa0611ce80d1b7f02629c",
        ),
        idx_arrays,
        tuple("0123456789"),
    ),
    # By Xiao, Rasul and Vollgraf.
    "fashion-mnist": Published(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        _idx_checksums(
            x_train="8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            y_train="25c81989df183df01b3e8a0aad5dffbe",
            x_test="bef4ecab320f06d8554ea6380940ec79",
            y_test="bb300cfdad3c16e7a12a480ee83cd310",
        ),
        idx_arrays,
        ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat")
        + ("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
    # By Krizhevsky, Nair and Hinton.
    "cifar10": Published(
        "https://www.cs.toronto.edu/~kriz/",
        {_CIFAR_ARCHIVE: "c32a1d4ab5d03f1284b67883e8d87530"},
        _cifar_arrays,
        ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
    ),
}


def download(name: str, path: Path) -> None:
    """Fetch and verify the publisher's files, and keep them as one .npz."""
    import pooch  # Slow to import, and seldom needed.

    source = PUBLISHED[name]
    try:
        with replacing(path) as partial:
            for file, md5 in source.md5.items():
                url, bar = source.url + file, sys.stderr.isatty()
                pooch.retrieve(url, f"md5:{md5}", file, partial.parent, progressbar=bar)
            np.savez(partial, allow_pickle=False, **source.unpack(partial.parent))
    except (OSError, ValueError) as error:
        raise PolyplusError(
            f"cannot download {name} from {source.url}: {error}\nTry again, or save the arrays"
            f" x_train, y_train, x_test and y_test as {path}"
        ) from error
