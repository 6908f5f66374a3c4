"""Predicting V offsets for each proposal: seven, or six where boxes have no yaw."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import torch
from pydantic import Field
from torch import Tensor, nn

from davnet.config import ComponentConfig, Range
from davnet.layers import OutputLayer, SharedMLP, Widths


@dataclass(frozen=True)
class Distributions:
    """A discrete distribution over each of a box's V offsets."""

    logits: Tensor
    """(B, P, V, n): a score for each value that each offset may take."""
    positions: Tensor
    """(V, n): those values, evenly spaced."""

    def probabilities(self) -> Tensor:
        """Eq. 3: (B, P, V, n), summing to 1 over n."""
        return self.logits.softmax(dim=-1)

    def expectation(self) -> Tensor:
        """Eq. 2: (B, P, V)."""
        return (self.probabilities() * self.positions).sum(dim=-1)


@dataclass(frozen=True)
class Regressed:
    """The predicted offsets, and any distributions that they are the expectations of."""

    offsets: Tensor
    """(B, P, V)"""
    distributions: Distributions | None = None


class Regression(nn.Module, ABC):
    """Predicts each proposal's offsets."""

    @abstractmethod
    def forward(self, features: Tensor) -> Regressed:
        """From ``features`` (B, P, C)."""


class RegressionConfig(ComponentConfig):
    """The family of regressions."""

    @abstractmethod
    def build(self, channels: int, variables: int) -> Regression:
        """From ``channels`` features to that many ``variables``."""

    def gives_distributions(self) -> bool:
        """Whether `Regressed.distributions` is set, for the quality estimator to read."""
        return False


class DirectRegression(Regression):
    """One number for each offset."""

    def __init__(self, channels: int, widths: Sequence[int], variables: int) -> None:
        super().__init__()
        self.mlp = SharedMLP(channels, widths)
        self.output = OutputLayer(self.mlp.out_channels, variables)

    @override
    def forward(self, features: Tensor) -> Regressed:
        return Regressed(self.output(self.mlp(features)))


class DirectRegressionConfig(RegressionConfig):
    """Builds a `DirectRegression`."""

    widths: Widths = (128, 128)

    @override
    def build(self, channels: int, variables: int) -> DirectRegression:
        return DirectRegression(channels, self.widths, variables)


class DistributionRegression(Regression):
    """A distribution over each offset's range, cut into ``bins`` intervals. The offset is its expectation."""

    positions: Tensor

    def __init__(self, channels: int, widths: Sequence[int], ranges: Sequence[tuple[float, float]], bins: int) -> None:
        super().__init__()
        positions = torch.stack([torch.linspace(low, high, bins + 1) for low, high in ranges])
        self.register_buffer("positions", positions, persistent=False)
        self.mlp = SharedMLP(channels, widths)
        self.output = OutputLayer(self.mlp.out_channels, positions.numel())

    @override
    def forward(self, features: Tensor) -> Regressed:
        logits = self.output(self.mlp(features)).unflatten(-1, self.positions.shape)
        distributions = Distributions(logits, self.positions)
        return Regressed(distributions.expectation(), distributions)


class DistributionRegressionConfig(RegressionConfig):
    """Ranges are in the normalised units of the offsets."""

    widths: Widths = (128, 128)
    bins: int = Field(default=40, ge=3)
    """Intervals; a distribution has one value more. The quality estimator reads the top four."""
    centre_range: Range = (-1.0, 1.0)
    size_range: Range = (-1.0, 1.0)
    heading_range: Range = (-1.0, 1.0)

    @override
    def build(self, channels: int, variables: int) -> DistributionRegression:
        ranges = [*[self.centre_range] * 3, *[self.size_range] * 3, self.heading_range]
        return DistributionRegression(channels, self.widths, ranges[:variables], self.bins)

    @override
    def gives_distributions(self) -> bool:
        return True
