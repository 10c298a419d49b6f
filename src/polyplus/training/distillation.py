"""Learning from a larger float network as well as from the labels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polyplus.training.batches import Examples
from polyplus.training.recipe import Teacher
from polyplus.training.step import Loss


def label_loss(scores: Tensor, batch: Examples) -> Tensor:
    return F.cross_entropy(scores, batch.labels)


def distillation_loss(teacher: nn.Module, table: Teacher) -> Loss:
    """Hinton's loss. The teacher sees the same augmented images as its student."""

    def loss(scores: Tensor, batch: Examples) -> Tensor:
        with torch.no_grad():
            targets = F.softmax(teacher(batch.images).float() / table.temperature, 1)
        imitation = F.cross_entropy(scores / table.temperature, targets) * table.temperature**2
        return torch.lerp(label_loss(scores, batch), imitation, table.weight)

    return loss
