"""The heart of training: one optimiser step for each batch."""

import math
from collections.abc import Iterable, Iterator

import torch
from torch import nn

from .batches import Batch
from .loss import Loss, detection_loss


def learning_rate(step: int, steps: int, peak: float) -> float:
    """One cycle: up in a straight line for a tenth of the steps, then down half a cosine."""
    rise = (step + 1) / max(0.1 * steps, 1)
    return peak * min(rise, 0.01 + 0.99 * (1 + math.cos(math.pi * step / steps)) / 2)


def take_steps(
    model: nn.Module, batches: Iterable[Batch], steps: int, lr: float = 4e-3
) -> Iterator[Loss]:
    """Train `model` where it is, and yield the loss after each of `steps` steps."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    device = weights[0].device
    groups = [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": 0.05},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    for step, batch in zip(range(steps), batches, strict=False):
        for group in optimiser.param_groups:
            group["lr"] = learning_rate(step, steps, lr)
        x = batch.images.to(device, non_blocking=True) / 255
        if step == 0 or not model.training:  # the caller may have evaluated between steps
            model.train()
        raw = model(x.contiguous() if x.is_mps else x)  # MPS mishandles channels-last
        loss = detection_loss(model, raw, batch.boxes, batch.labels)
        optimiser.zero_grad()
        loss.total.backward()
        if not nn.utils.clip_grad_norm_(weights, 10.0).isfinite():
            raise FloatingPointError(f"The loss turned NaN at step {step + 1}. Try a lower lr.")
        optimiser.step()
        yield Loss(*(part.detach() for part in loss))
