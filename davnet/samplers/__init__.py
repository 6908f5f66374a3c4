"""Samplers choose which points a stage keeps."""

from davnet.samplers.base import Sampler, SamplerConfig, Selection
from davnet.samplers.farthest import FarthestPointSampler, FarthestPointSamplerConfig

__all__ = ["FarthestPointSampler", "FarthestPointSamplerConfig", "Sampler", "SamplerConfig", "Selection"]
