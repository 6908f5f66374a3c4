"""DAVNet's distribution-aware regression (DAR) module. Equation numbers are the paper's."""

from davnet.heads.dar.encoder import ScaleAdaptiveEncoder, ScaleAdaptiveEncoderConfig
from davnet.heads.dar.module import DAR, DARConfig, DARLossConfig, Refinement
from davnet.heads.dar.offsets import ClusterOffsets, OffsetCode, ProposalOffsets, ResidualOffsets
from davnet.heads.dar.quality import QualityEstimator, QualityEstimatorConfig, distribution_statistics
from davnet.heads.dar.regression import (
    DirectRegression,
    DirectRegressionConfig,
    DistributionRegression,
    DistributionRegressionConfig,
    Distributions,
    Regressed,
    Regression,
    RegressionConfig,
)
from davnet.heads.dar.uncertainty import Spread

__all__ = [
    "DAR",
    "ClusterOffsets",
    "DARConfig",
    "DARLossConfig",
    "DirectRegression",
    "DirectRegressionConfig",
    "DistributionRegression",
    "DistributionRegressionConfig",
    "Distributions",
    "OffsetCode",
    "ProposalOffsets",
    "QualityEstimator",
    "QualityEstimatorConfig",
    "Refinement",
    "Regressed",
    "Regression",
    "RegressionConfig",
    "ResidualOffsets",
    "ScaleAdaptiveEncoder",
    "ScaleAdaptiveEncoderConfig",
    "Spread",
    "distribution_statistics",
]
