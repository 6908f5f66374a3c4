"""From seeds to boxes: optional voting, a proposal head, and DAVNet's refinement."""

from davnet.heads.base import BaseHead, Head, HeadConfig, SeedHead
from davnet.heads.box_code import sigmoid_scores
from davnet.heads.dar import (
    DAR,
    DARConfig,
    DARLossConfig,
    DirectRegressionConfig,
    DistributionRegressionConfig,
    QualityEstimatorConfig,
    Refinement,
    ScaleAdaptiveEncoderConfig,
)
from davnet.heads.dense import DenseHead, DenseHeadConfig, DenseOutput
from davnet.heads.iassd import IASSDHead, IASSDHeadConfig, IASSDLossWeights, IASSDOutput
from davnet.heads.votenet import VoteNetHead, VoteNetHeadConfig, VoteNetLossWeights, VoteNetOutput
from davnet.heads.voting import Voting, VotingConfig

__all__ = [
    "DAR",
    "BaseHead",
    "DARConfig",
    "DARLossConfig",
    "DenseHead",
    "DenseHeadConfig",
    "DenseOutput",
    "DirectRegressionConfig",
    "DistributionRegressionConfig",
    "Head",
    "HeadConfig",
    "IASSDHead",
    "IASSDHeadConfig",
    "IASSDLossWeights",
    "IASSDOutput",
    "QualityEstimatorConfig",
    "Refinement",
    "ScaleAdaptiveEncoderConfig",
    "SeedHead",
    "VoteNetHead",
    "VoteNetHeadConfig",
    "VoteNetLossWeights",
    "VoteNetOutput",
    "Voting",
    "VotingConfig",
    "sigmoid_scores",
]
