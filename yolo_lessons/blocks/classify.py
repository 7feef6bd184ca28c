"""Classify: YOLOv5's classification head of 2020."""

import torch
from torch import Tensor, nn
from torch.nn import Flatten as Flatten

from .conv import autopad


class Classify(nn.Module):
    """Average one or several maps to a single cell each, join them, and score `c2` classes."""

    def __init__(
        self, c1: int, c2: int, k: int = 1, s: int = 1, p: int | None = None, g: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(c1, c2, k, s, autopad(k, p), groups=g, bias=False)  # type: ignore
        self.flat = Flatten()
        if self.conv(torch.zeros(1, c1, 1, 1)).shape[2:] != (1, 1):
            raise ValueError(f"Classify must output one cell, but kernel {k} with p={p} does not.")

    def forward(self, x: Tensor | list[Tensor]) -> Tensor:
        maps = [x] if isinstance(x, Tensor) else x
        means = [each.mean(dim=(2, 3), keepdim=True) for each in maps]  # (B, C, 1, 1) each
        return self.flat(self.conv(torch.cat(means, dim=1)))  # (B, c1, 1, 1) -> (B, c2)
