"""Recipes: small TOML files that describe a network and how to train it."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from polyplus.errors import PolyplusError
from polyplus.fanout import DEFAULT_EXPONENTS, check_exponents
from polyplus.network import Format, Framing, Input, Operator, Shape

_RECIPES = Path(__file__).parent.parent / "recipes"

Count = Annotated[int, Meta(ge=1, le=1 << 16)]
Whole = Annotated[int, Meta(ge=0, le=1 << 16)]
Bits = Annotated[int, Meta(ge=2, le=8)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Exponent = Annotated[float, Meta(ge=-8, le=8)]
Size = int | tuple[int, int]


class Table(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """A part of a recipe. The training page of the manual explains every key."""


class InputTable(Table, frozen=True):
    shape: tuple[Count, Count, Count]
    bits: Bits = 4
    signed: bool = False
    split_signs: bool = False
    limit: Positive = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[Positive, ...] = (1.0,)
    framing: Framing = Framing.PHOTO

    @property
    def spec(self) -> Input:
        codes = Format(self.bits, self.signed)
        step = self.limit / codes.high
        return Input(
            Shape(*self.shape), codes, step, self.mean, self.std, self.split_signs, self.framing
        )


class LayerTable(Table, frozen=True):
    operator: Operator = Operator.OPLUS
    filters: Count | None = None
    kernel: Size | None = None
    stride: Size = 1
    padding: int | tuple[int, int, int, int] = 0
    pool: Size = 1
    pool_stride: Size | None = None
    fan_out: Count = 1
    exponents: tuple[Exponent, Exponent, Exponent, Exponent] = DEFAULT_EXPONENTS
    per_channel: bool = True
    weight_bits: Bits = 3
    spread: Positive | None = None
    act_bits: Bits = 4
    signed: bool = False

    def __post_init__(self) -> None:
        check_exponents(self.exponents)
        # msgspec misreads a bound on a number that may also be a tuple.
        for key in ("kernel", "stride", "padding", "pool", "pool_stride"):
            value, least = getattr(self, key), int(key != "padding")
            if value is not None and np.min(value) < least:
                raise ValueError(f"`{key}` must be {least} or more")


class Augmentation(Table, frozen=True):
    shift: Whole = 0
    rotate: Annotated[float, Meta(ge=0, le=180)] = 0.0
    stretch: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    flip: bool = False
    cutout: Whole = 0


class Teacher(Table, frozen=True):
    channels: Annotated[tuple[Count, ...], Meta(min_length=1)] = (64, 128, 256)
    epochs: Count = 30
    temperature: Positive = 2.0
    weight: Fraction = 0.9


class Recipe(Table, frozen=True):
    input: InputTable
    layers: Annotated[tuple[LayerTable, ...], Meta(min_length=1)]
    epochs: Count = 20
    batch_size: Annotated[int, Meta(ge=2)] = 256
    learning_rate: Positive = 0.01
    weight_decay: Fraction = 0.02
    validation: Annotated[float, Meta(gt=0, lt=1)] = 0.1
    seed: Annotated[int, Meta(ge=0, lt=1 << 31)] = 0
    augmentation: Augmentation = Augmentation()
    teacher: Teacher | None = None


_TABLES: dict[str | None, type[Table]] = {
    None: Recipe,
    "input": InputTable,
    "layers": LayerTable,
    "augmentation": Augmentation,
    "teacher": Teacher,
}


def bundled() -> list[str]:
    return sorted(path.stem for path in _RECIPES.glob("*.toml"))


def load(recipe: str | Path) -> Recipe:
    """Read a recipe file, or the bundled recipe of that name."""
    path = Path(recipe)
    if not path.is_file():
        if str(recipe) not in bundled():
            raise PolyplusError(
                f"{recipe} is neither a recipe file nor a bundled recipe ({', '.join(bundled())})"
            )
        path = _RECIPES / f"{recipe}.toml"
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), Recipe)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise PolyplusError(f"recipe {path}: {error}{_hint(str(error))}") from error


def _hint(message: str) -> str:
    for key, choices in (("operator", Operator), ("framing", Framing)):
        if message.endswith(f".{key}`"):
            return f"; choose from {', '.join(choices)}"
    unknown = re.search(r"unknown field `(.*?)`(?: - at `\$\.(\w+))?", message)
    if unknown is None:
        return ""
    key, table = unknown.groups()
    if key in Recipe.__struct_fields__:
        return f"; put `{key}` above the first table"
    return f"; did you mean `{get_close_matches(key, _TABLES[table].__struct_fields__, 1, 0)[0]}`?"
