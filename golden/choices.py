"""Options that are given by name."""

from enum import StrEnum
from typing import TypeVar

from polyplus.errors import PolyplusError

_Option = TypeVar("_Option", bound=StrEnum)


def choose(options: type[_Option], name: str) -> _Option:
    if name not in tuple(options):
        what = options.__name__.lower()
        raise PolyplusError(f"{what} must be one of {', '.join(options)}, not {name!r}")
    return options(name)
