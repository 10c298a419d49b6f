"""Fit a picture of any size and colour to a model's input."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps, ImageStat

from polyplus.network import Framing, Input

_GLYPH_BOX = 20 / 28  # MNIST's digits fit a box of 20 pixels in a frame of 28.
_STROKE = 0.11  # Of that box: thinner strokes are thickened to this.
_GRAIN = 0.25  # Of the strongest contrast: fainter marks are taken for paper.
_INK = 0.15  # Of what is left: anything stronger belongs to a stroke.
_DETAIL = 5  # Strokes are measured at this many times the model's resolution.


def frame(image: Image.Image, spec: Input) -> NDArray[np.uint8]:
    """Channels × height × width, for a model with one channel or three."""
    channels, height, width = spec.shape
    if spec.framing == Framing.GLYPH:
        image = _place(_light_on_dark(_opaque(image, contrasting=True)), width, height)
    else:
        image = ImageOps.fit(_opaque(image), (width, height), Image.Resampling.LANCZOS)
    array = np.asarray(image.convert("L" if channels == 1 else "RGB"))
    return array.reshape(height, width, channels).transpose(2, 0, 1)


def _opaque(image: Image.Image, contrasting: bool = False) -> Image.Image:
    """Lay the picture on white; or on black, where that is needed to show light ink."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    light = False
    if contrasting:
        visible = ImageStat.Stat(image.convert("L"), image.getchannel("A"))
        # A sheet that fills the picture is paper, however light it is.
        light = 0 < visible.count[0] < image.width * image.height / 2 and visible.mean[0] > 127
    backdrop = Image.new("RGBA", image.size, "black" if light else "white")
    return Image.alpha_composite(backdrop, image).convert("RGB")


def _light_on_dark(image: Image.Image) -> Image.Image:
    """Paper, which is whatever the border mostly shows, becomes 0 and the ink 255."""
    grey = image.convert("L")
    values = np.asarray(grey)
    paper = float(np.median(np.concatenate([values[[0, -1]].ravel(), values[:, [0, -1]].ravel()])))
    darkest, lightest = int(values.min()), int(values.max())
    contrast = max(lightest - paper, darkest - paper, key=abs) or 255
    ink = ((np.arange(256) - paper) / contrast).clip(0, 1)
    if paper > 0:  # Only a perfect black is free of grain and shadows.
        ink = ((ink - _GRAIN) / (1 - _GRAIN)).clip(0)
    return grey.point(np.rint(ink * 255).astype(int).tolist())


def _place(glyph: Image.Image, width: int, height: int) -> Image.Image:
    """Size the glyph to its box, and put its centre of mass at the centre of the frame."""
    canvas = Image.new("L", (width, height))
    bounds = _ink(glyph).getbbox()
    if bounds is None:
        return canvas
    box = max(1, round(min(width, height) * _GLYPH_BOX))
    detailed = _resized(glyph.crop(bounds), box * _DETAIL)
    size = max(bounds[2] - bounds[0], bounds[3] - bounds[1])
    if (growth := _missing_width(detailed)) > 0:
        solid = ImageOps.expand(_ink(detailed), growth)
        glyph = _resized(solid.filter(ImageFilter.MaxFilter(2 * growth + 1)), box)
    elif not 0.85 * box <= size <= box:  # Resampling would only blur one of the right size.
        glyph = _resized(detailed, box)
    mass = np.asarray(glyph, np.float64)
    if mass.any():
        y, x = (np.average(axis, weights=mass) for axis in np.indices(mass.shape))
        canvas.paste(glyph, (round(width / 2 - x), round(height / 2 - y)))
    return canvas


def _resized(glyph: Image.Image, side: int) -> Image.Image:
    """The longer side becomes `side`. Shrinking fades fine lines, so the peak is restored."""
    width, height = (max(1, round(size * side / max(glyph.size))) for size in glyph.size)
    glyph = glyph.resize((width, height), Image.Resampling.BICUBIC)
    peak = max(1, int(np.asarray(glyph).max()))
    return glyph.point(lambda value: min(255, value * 255 // peak))


def _missing_width(glyph: Image.Image) -> int:
    """Pixels to add on each side of a stroke, to make it as wide as MNIST's."""
    ink = np.pad(np.asarray(_ink(glyph)) > 0, 1)
    outline = sum(np.count_nonzero(np.diff(ink, axis=axis)) for axis in (0, 1))
    stroke = 2.5 * int(ink.sum()) / max(outline, 1)  # Area over length; steps lengthen a curve.
    return round(float(_STROKE * max(glyph.size) - stroke) / 2)


def _ink(glyph: Image.Image) -> Image.Image:
    return glyph.point(lambda value: 255 * (value > 255 * _INK))
