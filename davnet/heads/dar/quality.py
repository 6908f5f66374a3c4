"""The joint localisation quality estimator (JLQE)."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from davnet.config import Config
from davnet.heads.dar.regression import Distributions
from davnet.layers import OutputLayer, SharedMLP

TOP = 4
LEAST_IOU = 0.02
"""The lowest target, and the slope that the sigmoid keeps below it in training."""


def distribution_statistics(distributions: Distributions, standard_deviation: bool = True) -> Tensor:
    """How sharp each distribution is, as (B, P, V, 6): its top four probabilities, their mean, and their spread.

    The spread is the standard deviation of those four positions. It tells one peak from two of equal height
    (the paper's Figure 6), and is left out if ``standard_deviation`` is false.
    """
    top, where = distributions.probabilities().topk(TOP, dim=-1)
    statistics = [top, top.mean(dim=-1, keepdim=True)]
    if standard_deviation:
        positions = distributions.positions.expand_as(distributions.logits).gather(-1, where)
        statistics.append(positions.std(dim=-1, correction=0, keepdim=True))
    return torch.cat(statistics, dim=-1)


class QualityEstimator(nn.Module):
    """Predicts each box's IoU from its features and, if ``joint``, the statistics of its distributions."""

    def __init__(
        self,
        channels: int,
        variables: int,
        hidden: int = 64,
        joint: bool = True,
        standard_deviation: bool = True,
    ) -> None:
        super().__init__()
        self.standard_deviation = standard_deviation
        width = variables * (TOP + 1 + standard_deviation)
        self.project = SharedMLP(channels, [width])
        self.output = nn.Sequential(nn.Linear(width * (1 + joint), hidden), nn.ReLU(), OutputLayer(hidden, 1))

    def forward(self, features: Tensor, distributions: Distributions | None = None) -> Tensor:
        """(B, P) from 0 to 1, for ``features`` (B, P, C)."""
        evidence = self.project(features)
        if distributions is not None:
            statistics = distribution_statistics(distributions, self.standard_deviation)
            evidence = torch.cat([evidence, statistics.flatten(2)], dim=-1)
        logits: Tensor = self.output(evidence)[..., 0]
        if not self.training:
            return logits.sigmoid()
        # Early on, no proposal may overlap anything. A sigmoid that has saturated by then would never recover.
        iou = logits.detach().sigmoid()
        return iou + (logits - logits.detach()) * torch.where(iou < LEAST_IOU, LEAST_IOU, iou * (1 - iou))


class QualityEstimatorConfig(Config):
    """``standard_deviation`` is as in `distribution_statistics`."""

    hidden: PositiveInt = 64
    standard_deviation: bool = True

    def build(self, channels: int, variables: int, joint: bool) -> QualityEstimator:
        """A ``joint`` one also reads the distributions of that many ``variables``."""
        return QualityEstimator(channels, variables, self.hidden, joint, self.standard_deviation)
