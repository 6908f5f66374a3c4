"""From seeds to boxes: voting, a proposal head, and DAVNet's refinement."""

from davnet.heads.base import Head, HeadConfig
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
from davnet.heads.iassd import IASSDHead, IASSDHeadConfig, IASSDLossWeights, IASSDOutput
from davnet.heads.votenet import VoteNetHead, VoteNetHeadConfig, VoteNetLossWeights, VoteNetOutput
from davnet.heads.voting import Voting, VotingConfig

__all__ = [
    "DAR",
    "DARConfig",
    "DARLossConfig",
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
    "VoteNetHead",
    "VoteNetHeadConfig",
    "VoteNetLossWeights",
    "VoteNetOutput",
    "Voting",
    "VotingConfig",
]
