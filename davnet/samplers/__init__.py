"""Samplers choose which points a stage keeps."""

from davnet.samplers.base import Sampler, SamplerConfig, Selection
from davnet.samplers.farthest import FarthestPointSampler, FarthestPointSamplerConfig
from davnet.samplers.features import FeatureSampler, FeatureSamplerConfig, FusionSampler, FusionSamplerConfig
from davnet.samplers.learned import CentroidAwareSamplerConfig, ClassAwareSamplerConfig, LearnedSampler
from davnet.samplers.random import RandomSampler, RandomSamplerConfig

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
]
