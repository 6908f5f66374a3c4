"""Samplers choose which points a stage keeps."""

from davnet.samplers.base import Sampler, SamplerConfig
from davnet.samplers.farthest import FarthestPointSampler, FarthestPointSamplerConfig
from davnet.samplers.features import FeatureSampler, FeatureSamplerConfig, FusionSampler, FusionSamplerConfig
from davnet.samplers.learned import CentroidAwareSamplerConfig, ClassAwareSamplerConfig, LearnedSampler
from davnet.samplers.losses import sampling_losses
from davnet.samplers.random import RandomSampler, RandomSamplerConfig
from davnet.structures import Selection

__all__ = [
    "CentroidAwareSamplerConfig",
    "ClassAwareSamplerConfig",
    "FarthestPointSampler",
    "FarthestPointSamplerConfig",
    "FeatureSampler",
    "FeatureSamplerConfig",
    "FusionSampler",
    "FusionSamplerConfig",
    "LearnedSampler",
    "RandomSampler",
    "RandomSamplerConfig",
    "Sampler",
    "SamplerConfig",
    "Selection",
    "sampling_losses",
]
