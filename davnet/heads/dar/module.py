"""Joins the encoder, the regression and the quality estimator."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import pad

from davnet import losses
from davnet.config import Config
from davnet.heads.dar.encoder import ScaleAdaptiveEncoder, ScaleAdaptiveEncoderConfig
from davnet.heads.dar.offsets import ClusterOffsets, OffsetCode, ProposalOffsets, ResidualOffsets
from davnet.heads.dar.quality import LEAST_IOU, QualityEstimator, QualityEstimatorConfig
from davnet.heads.dar.regression import DistributionRegressionConfig, Regressed, Regression, RegressionConfig
from davnet.heads.dar.uncertainty import Spread
from davnet.structures import Assignment, LossTerms, PointSet, Proposals, Targets
from davnet.structures.task import Task

_CODES: dict[str, type[OffsetCode]] = {
    "residual": ResidualOffsets,
    "proposal": ProposalOffsets,
    "cluster": ClusterOffsets,
}


@dataclass(frozen=True)
class Refinement:
    """What one pass of `DAR` predicted."""

    proposals: Proposals
    """What it started from, with boxes and anchors detached."""
    regressed: Regressed | None
    iou: Tensor | None
    """(B, P): each final box's predicted IoU."""
    earlier: "Refinement | None" = None
    """The pass before, whose boxes this one refined."""


class DARLossConfig(Config):
    """The weights of Eq. 7's terms, with VoteNet's common factor of 10."""

    box: NonNegativeFloat = 10.0
    distribution_focal: NonNegativeFloat = 2.5
    iou: NonNegativeFloat = 10.0
    beta: NonNegativeFloat = 1.0
    """Where the smooth L1 of the box and IoU terms turns linear."""


class DAR(nn.Module):
    """Refines proposals and scores them. Each of its three parts may be left out."""

    def __init__(
        self,
        encoder: ScaleAdaptiveEncoder | None,
        regression: Regression | None,
        quality: QualityEstimator | None,
        code: OffsetCode,
        auxiliary: bool = False,
        weights: DARLossConfig | None = None,
        passes: int = 1,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.regression = regression
        self.quality = quality
        self.code = code
        self.auxiliary = auxiliary
        self.passes = passes
        self.weights = weights or DARLossConfig()

    def forward(self, seeds: PointSet, proposals: Proposals, points: PointSet | None = None) -> Refinement:
        """``points`` is the network's input."""
        proposals = replace(proposals, boxes=proposals.boxes.detach(), anchors=proposals.anchors.detach())
        refinement = self._refine(seeds, proposals, points)
        for _ in range(self.passes - 1):
            again = self._refine(seeds, replace(proposals, boxes=self.decode(refinement).boxes.detach()), points)
            refinement = replace(again, earlier=refinement)
        return refinement

    def _refine(self, seeds: PointSet, proposals: Proposals, points: PointSet | None) -> Refinement:
        features = proposals.features
        if self.encoder is not None:
            features = torch.cat([self.encoder(seeds, proposals.boxes, points), features], dim=-1)
        regressed = None if self.regression is None else self.regression(features)
        distributions = None if regressed is None else regressed.distributions
        iou = None if self.quality is None else self.quality(features, distributions)
        return Refinement(proposals, regressed, iou)

    def decode(self, refinement: Refinement) -> Proposals:
        """The proposals with their refined boxes, and their confidence times the predicted IoU."""
        refined = refinement.proposals
        if refinement.regressed is not None:
            offsets = refinement.regressed.offsets
            refined = replace(refined, boxes=self.code.decode(pad(offsets, (0, 7 - offsets.shape[2])), refined))
        if refinement.iou is not None:
            refined = replace(refined, confidence=refined.confidence * refinement.iou)  # Eq. 5
        return refined

    def spread(self, refinement: Refinement) -> Spread | None:
        """The uncertainty of the boxes of `decode`, if the regression gives distributions."""
        distributions = refinement.regressed and refinement.regressed.distributions
        return Spread.of(distributions, self.code, refinement.proposals) if distributions else None

    def loss(self, refinement: Refinement, assignment: Assignment, targets: Targets) -> LossTerms:
        """Eq. 7, averaged over the passes."""
        passes = [refinement]
        while passes[-1].earlier is not None:
            passes.append(passes[-1].earlier)
        terms = [self._loss(each, assignment, targets) for each in passes]
        return {name: torch.stack([each[name] for each in terms]).mean() for name in terms[0]}

    def _loss(self, refinement: Refinement, assignment: Assignment, targets: Targets) -> LossTerms:
        terms, weights, positive = {}, self.weights, assignment.positive
        if refinement.regressed is not None:
            offsets, distributions = refinement.regressed.offsets, refinement.regressed.distributions
            wanted = self.code.encode(assignment.boxes, refinement.proposals)[..., : offsets.shape[2]]
            if distributions is not None:
                wanted = wanted.clamp(distributions.positions[:, 0], distributions.positions[:, -1])
                focal = losses.distribution_focal_loss(distributions.logits, distributions.positions, wanted, positive)
                terms["distribution_focal"] = weights.distribution_focal * focal
            terms["refined_box"] = weights.box * losses.regression_loss(offsets, wanted, positive, weights.beta)
        if refinement.iou is not None:
            boxes = self.decode(refinement).boxes
            error = losses.iou_prediction_loss(refinement.iou, boxes, targets, weights.beta, LEAST_IOU)
            terms["iou"] = weights.iou * error
        return terms


class DARConfig(Config):
    """The defaults are the paper's full module."""

    encoder: ScaleAdaptiveEncoderConfig | None = ScaleAdaptiveEncoderConfig()
    """Without it, the other parts see the cluster's features alone."""
    regression: RegressionConfig | None = DistributionRegressionConfig()
    """Without it, boxes stay as the first stage gave them."""
    quality: QualityEstimatorConfig | None = QualityEstimatorConfig()
    """Without it, the score is objectness alone."""
    offsets_from: Literal["residual", "proposal", "cluster"] = "residual"
    """See `ResidualOffsets`, `ProposalOffsets` and `ClusterOffsets`."""
    passes: PositiveInt = 1
    """How often the same layers refine each box. The paper does it once."""
    auxiliary: bool = False
    """Train the module, for what it teaches the first stage, but leave it out of prediction."""
    loss: DARLossConfig = DARLossConfig()

    def build(self, seed_channels: int, proposal_channels: int, task: Task) -> DAR:
        """For seeds and proposals that carry those numbers of features."""
        encoder = self.encoder.build(seed_channels, task) if self.encoder else None
        channels = proposal_channels + (encoder.out_channels if encoder else 0)
        variables = 7 if task.oriented else 6
        joint = self.regression is not None and self.regression.gives_distributions()
        return DAR(
            encoder=encoder,
            regression=self.regression.build(channels, variables) if self.regression else None,
            quality=self.quality.build(channels, variables, joint) if self.quality else None,
            code=_CODES[self.offsets_from](),
            auxiliary=self.auxiliary,
            weights=self.loss,
            passes=self.passes,
        )

    @model_validator(mode="after")
    def _predicts_something(self) -> Self:
        if self.regression is None and self.quality is None:
            raise ValueError("regression and quality are both None, which leaves nothing to predict")
        if self.passes > 1 and (self.encoder is None or self.regression is None):
            raise ValueError("passes above 1 need the encoder and the regression")
        return self
