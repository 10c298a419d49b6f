"""Float models from files. Both kinds of file can run code, as any program can."""

import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import torch
from torch import nn

from polyplus.errors import PolyplusError
from polyplus.frontend.trace import Model


def load_model(source: str, weights: Path | None = None) -> Model:
    """`FILE.pt2` from torch.export.save, or `FILE.py:NAME` for a module or what returns one."""
    file, _, name = source.rpartition(":")
    if not file.endswith(".py") and not source.lower().endswith(".pt2"):
        raise PolyplusError(
            f"{source} is neither FILE.pt2 from torch.export.save nor FILE.py:NAME;"
            " give a state_dict with FILE.py:NAME --weights FILE"
        )
    if not Path(path := file if file.endswith(".py") else source).is_file():
        raise PolyplusError(f"there is no file {path}")
    if path == source and weights:
        raise PolyplusError("an exported program holds its own weights; leave out --weights")
    try:
        return torch.export.load(path) if path == source else _built(path, name, weights)
    except PolyplusError:
        raise
    except Exception as error:  # Whatever the file's own code raises.
        raise PolyplusError(f"cannot load {source}: {type(error).__name__}: {error}") from error


def _built(path: str, name: str, weights: Path | None) -> nn.Module:
    with patch.object(sys, "path", [str(Path(path).parent), *sys.path]):  # As `python FILE` does.
        names = runpy.run_path(path)
        if name not in names:
            raise PolyplusError(f"{path} defines no {name!r}")
        model = names[name] if isinstance(names[name], nn.Module) else names[name]()
    if not isinstance(model, nn.Module):
        raise PolyplusError(f"{name} gives a {type(model).__name__}, not an nn.Module")
    if weights:
        model.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    return model
