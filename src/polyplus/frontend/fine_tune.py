"""The plain training loop that `polyplus convert` runs."""

from collections.abc import Callable
from math import ceil

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from polyplus.frontend.converted import Converted
from polyplus.network import Head

_BATCH = 128


def fine_tune(
    model: Converted, inputs: Callable[[Tensor], Tensor], targets: Tensor, epochs: int, rate: float
) -> None:
    """Adam at a falling rate. `inputs` gives the batch at some indices. Float targets are values."""
    steps, rng = epochs * ceil(len(targets) / _BATCH), torch.Generator().manual_seed(0)
    optimizer = torch.optim.Adam(model.train().parameters(), rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    orders = (torch.randperm(len(targets), generator=rng) for _ in range(epochs))
    batches = (batch for order in orders for batch in order.tensor_split(steps // epochs))
    for batch in tqdm(batches, "fine-tuning", steps, unit="batch", delay=1, mininterval=1):
        scores, wanted = model(inputs(batch)), targets[batch]
        if wanted.is_floating_point():
            loss = F.mse_loss(scores, wanted)
        else:
            logits = (scores + 1e-30).log() if model.network.head is Head.SOFTMAX else scores
            loss = F.cross_entropy(logits.flatten(1), wanted)
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        schedule.step()
    model.eval()
