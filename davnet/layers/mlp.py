from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, TypeAlias

from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import linear

Widths: TypeAlias = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
"""The output channels of each layer of an MLP."""


class DenseLayer(nn.Module):
    """Linear, batch norm and ReLU on the last dimension.

    `forward` is split into `affine` and `activate`, so that a caller can apply the linear part in pieces.
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = False) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels, bias=bias)
        self.norm = nn.BatchNorm1d(out_channels)
        if not bias:
            nn.init.kaiming_normal_(self.linear.weight)

    def forward(self, features: Tensor) -> Tensor:
        rows = features.flatten(0, -2)
        return self.activate(linear(rows, *self.affine())).view(*features.shape[:-1], -1)

    def affine(self) -> tuple[Tensor, Tensor | None]:
        """Weight and bias. Outside training they include the batch norm, which saves a pass over the result."""
        weight, bias, norm = self.linear.weight, self.linear.bias, self.norm
        if norm.training:
            return weight, bias
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
        mean = norm.running_mean if bias is None else norm.running_mean - bias
        return weight * gain[:, None], norm.bias - mean * gain

    def activate(self, rows: Tensor) -> Tensor:
        """Finish ``rows`` (R, C) that `affine` was applied to, in place where possible."""
        normalised: Tensor = self.norm(rows) if self.norm.training else rows
        return normalised.relu_()


class SharedMLP(nn.Sequential):
    """The same dense layers for every point: (..., in_channels) to (..., widths[-1])."""

    def __init__(self, in_channels: int, widths: Sequence[int], bias: bool = False) -> None:
        super().__init__(*(DenseLayer(a, b, bias) for a, b in pairwise([in_channels, *widths])))
        self.out_channels = widths[-1]
