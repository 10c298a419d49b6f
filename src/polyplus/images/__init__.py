"""Image and signal files as a model's input, and digits to try a model on."""

from polyplus.images.digits import draw_digits
from polyplus.images.reading import SUFFIXES, find, pixels, read, read_one

__all__ = ["SUFFIXES", "draw_digits", "find", "pixels", "read", "read_one"]
