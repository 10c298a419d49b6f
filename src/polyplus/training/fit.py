"""The training loop: its schedule, its checkpoints, and the choice of an epoch."""

import pickle
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from tqdm import tqdm

from polyplus.errors import PolyplusError
from polyplus.files import replacing
from polyplus.training.batches import Batches, Examples
from polyplus.training.step import Loss, Step

_WARM_UP = 0.05  # The share of a stage over which the learning rate rises.
_CANDIDATES = 3  # The last epochs, of which the validation split picks one.
_REPORTS = 10


@dataclass(frozen=True)
class Stage:
    name: str
    epochs: int
    learning_rate: float
    weight_decay: float
    loss: Loss
    checkpoint: Path


@torch.no_grad()
def accuracy(model: nn.Module, examples: Examples) -> float:
    training = model.training
    model.eval()
    chunks = examples.images.split(1024 if examples.images.is_cuda else 128)  # type: ignore[no-untyped-call]
    labels = torch.cat([model(chunk).argmax(1) for chunk in chunks])
    model.train(training)
    return int((labels == examples.labels).sum()) / len(labels)


def fit(model: nn.Module, stage: Stage, batches: Batches, validation: Examples) -> float:
    """Train from the stage's checkpoint, if it has one, and keep the best of the last epochs.

    Returns that epoch's validation accuracy.
    """
    device = validation.images.device
    optimizer = _optimizer(model, stage, device)
    state: dict[str, Any] = {"epoch": 0, "accuracy": -1.0}
    if stage.checkpoint.exists():
        state = _read_checkpoint(stage.checkpoint, device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
    step, steps = Step(model, stage.loss, optimizer), stage.epochs * len(batches)
    done, shown = state["epoch"] * len(batches), dict[str, str]()
    with tqdm(desc=stage.name, total=steps, initial=done, unit="batch", mininterval=1) as bar:
        for epoch in range(state["epoch"] + 1, stage.epochs + 1):
            loss = torch.zeros((), device=device)
            for batch in batches.epoch(epoch):
                progress, done = (done + 0.5) / steps, done + 1
                rate = min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
                for group in optimizer.param_groups:
                    group["lr"].fill_(stage.learning_rate * rate)
                loss += step(batch)
                bar.update()
            # Rounding can hide a broken weight from the loss.
            if not (loss + nn.utils.get_total_norm(list(model.parameters()))).isfinite():
                kept = f"epoch {epoch - 1} is kept in {stage.checkpoint}; " if epoch > 1 else ""
                raise PolyplusError(
                    f"the {stage.name} loss turned NaN or infinite in epoch {epoch};"
                    f" {kept}try a lower learning_rate"
                )
            shown |= {"epoch": f"{epoch}/{stage.epochs}", "loss": f"{loss / len(batches):.4f}"}
            candidate = epoch > stage.epochs - _CANDIDATES
            if candidate or epoch % -(-stage.epochs // _REPORTS) == 0:
                score = accuracy(model, validation)
                shown["validation"] = f"{score:.2%}"
                if candidate and score >= state["accuracy"]:
                    state |= {"accuracy": score, "best": deepcopy(model.state_dict())}
            bar.set_postfix(shown, refresh=False)
            state |= {"epoch": epoch, "model": model.state_dict()}
            with replacing(stage.checkpoint) as partial:
                torch.save(state | {"optimizer": optimizer.state_dict()}, partial)
    model.load_state_dict(state["best"])
    return float(state["accuracy"])


def _optimizer(model: nn.Module, stage: Stage, device: torch.device) -> torch.optim.Optimizer:
    learned = [p for p in model.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in learned if p.dim() > 1], "weight_decay": stage.weight_decay},
        {"params": [p for p in learned if p.dim() == 1], "weight_decay": 0.0},
    ]
    rate = torch.zeros((), device=device)  # A tensor, so that a captured step sees it change.
    return torch.optim.AdamW(groups, rate, (0.9, 0.99), fused=True, capturable=rate.is_cuda)


def _read_checkpoint(path: Path, device: torch.device) -> dict[str, Any]:
    try:
        return dict(torch.load(path, device, weights_only=True))
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise PolyplusError(f"checkpoint {path} is damaged; delete it to start again") from error
