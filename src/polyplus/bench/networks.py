"""Twenty ⊕ networks of assorted shapes. The engine is measured on them and never tuned for them."""

from dataclasses import replace

from polyplus import synthetic
from polyplus.network import Network, Shape
from polyplus.synthetic import Spec

_CLASSIFIER = Spec(10, kernel=None, output=None)


def _conv(filters: int, height: int = 3, width: int = 0, stride: int = 1, pool: int = 1) -> Spec:
    """A convolution that is padded to keep its input's size."""
    width = width or height
    padding = (height // 2, height // 2, width // 2, width // 2)
    spec = Spec(filters, (height, width), stride=(stride, stride), padding=padding)
    return replace(spec, pool=(pool, pool), pool_stride=(pool, pool))


def _valid(filters: int, size: int, pool: int) -> Spec:
    return replace(_conv(filters, size, pool=pool), padding=(0, 0, 0, 0))


def _along_row(filters: int, width: int, pool: int) -> Spec:
    return replace(_conv(filters, 1, width), pool=(1, pool), pool_stride=(1, pool))


_GREY, _COLOUR = Shape(1, 28, 28), Shape(3, 32, 32)
_SHAPES = {
    "narrow-8": (_GREY, [_conv(8, pool=2), _conv(8), _conv(16, pool=2)]),
    "narrow-12": (_COLOUR, [_conv(12), _conv(12, pool=2), _conv(24), _conv(24, pool=2)]),
    "narrow-deep": (_COLOUR, [*[_conv(16)] * 4, _conv(16, pool=2), _conv(16, pool=2)]),
    "odd-channels": (_COLOUR, [_conv(20, pool=2), _conv(30), _conv(50, pool=2), _conv(50, pool=2)]),
    "medium-grey": (_GREY, [_conv(32), _conv(32, pool=2), _conv(64, pool=2)]),
    "medium-colour": (_COLOUR, [_conv(32), _conv(32, pool=2), _conv(48), _conv(64, pool=4)]),
    "wide-64": (_COLOUR, [_conv(64, pool=2), _conv(64, pool=2), _conv(96, pool=2)]),
    "wide-128": (Shape(3, 24, 24), [_conv(48, pool=2), _conv(128, pool=2), _conv(32, pool=2)]),
    "1x1-mixer": (_COLOUR, [_conv(64, pool=2), _conv(64, 1), _conv(128, 1), _conv(64, 1, pool=4)]),
    "1x1-bottleneck": (
        _COLOUR,
        [_conv(64, pool=2), _conv(16, 1), _conv(16), _conv(64, 1), _conv(32, 1), _conv(32, pool=4)],
    ),
    "1x1-between": (_GREY, [_conv(32, 5), _conv(32, 1, pool=2), _conv(64), _conv(64, 1, pool=2)]),
    "5x5-lenet": (
        Shape(1, 32, 32),
        [_valid(6, 5, 2), _valid(16, 5, 2), Spec(120, None), Spec(84, None)],
    ),
    "5x5-grey": (_GREY, [_conv(32, 5, pool=2), _conv(64, 5, pool=2)]),
    "5x5-colour": (_COLOUR, [_conv(32, 5, pool=2), _conv(32, 5, pool=2), _conv(64, 5, pool=2)]),
    "strided": (_COLOUR, [_conv(32), _conv(32, stride=2), _conv(64), _conv(64, stride=2)]),
    "strided-7x7": (
        Shape(3, 64, 64),
        [_conv(32, 7, stride=2), _conv(48, stride=2), _conv(64, stride=2), _conv(64, stride=2)],
    ),
    "strided-grey": (Shape(1, 96, 96), [_conv(n, stride=2) for n in (16, 32, 32, 64, 64)]),
    "not-square-spectrum": (
        Shape(1, 49, 10),
        [_conv(32, 9, 5, stride=2), _conv(48), _conv(48, pool=2)],
    ),
    "not-square-kernels": (
        Shape(3, 24, 40),
        [
            _conv(32, pool=2),
            _conv(32, 1, 5),
            _conv(32, 5, 1),
            _conv(48, 3, 1),
            _conv(48, 1, 3, pool=2),
        ],
    ),
    "not-square-signal": (Shape(3, 1, 256), [_along_row(n, 7, 2) for n in (32, 32, 64, 64)]),
}


def assorted() -> dict[str, Network]:
    return {
        name: synthetic.network(shape, [*specs, _CLASSIFIER])
        for name, (shape, specs) in _SHAPES.items()
    }
