"""Per-point layers. `davnet.layers` offers them too."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from davnet import ops

type Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
"""The output channels of each layer of an MLP."""


class DenseLayer(nn.Module):
    """Linear, batch norm and ReLU on the last dimension."""

    def __init__(self, in_channels: int, out_channels: int, bias: bool = False) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels, bias=bias)
        self.norm = nn.BatchNorm1d(out_channels)
        if not bias:
            nn.init.kaiming_normal_(self.linear.weight)

    def forward(self, features: Tensor) -> Tensor:
        """(..., in_channels) to (..., out_channels)."""
        values = self.linear(features.reshape(-1, 1, features.shape[-1]))
        return ops.norm_relu_max(values, self.norm).view(*features.shape[:-1], -1)


class SharedMLP(nn.Sequential):
    """The same dense layers for every point: (..., in_channels) to (..., widths[-1])."""

    def __init__(self, in_channels: int, widths: Sequence[int], bias: bool = False) -> None:
        super().__init__(*(DenseLayer(a, b, bias) for a, b in pairwise([in_channels, *widths])))
        self.out_channels = widths[-1]


class OutputLayer(nn.Linear):
    """A linear layer that keeps full precision under autocast, since what it gives becomes positions and losses."""

    def forward(self, input: Tensor) -> Tensor:
        """(..., in_features) to (..., out_features), in the weight's dtype."""
        with nullcontext() if input.is_meta else torch.autocast(input.device.type, enabled=False):
            return super().forward(input.to(self.weight.dtype))
