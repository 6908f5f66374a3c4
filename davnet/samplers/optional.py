from typing import Self

from pydantic import PositiveInt, model_validator

from davnet.config import Config
from davnet.samplers.base import Sampler, SamplerConfig
from davnet.samplers.farthest import FarthestPointSamplerConfig
from davnet.structures.task import Task


class OptionalSampling(Config):
    """The fields of a component that may work on only some of the points that it gets."""

    count: PositiveInt | None = None
    """How many it keeps. If None, all."""
    sampler: SamplerConfig = FarthestPointSamplerConfig()
    """Chooses them."""

    def build_sampler(self, channels: int, task: Task) -> Sampler | None:
        """None if all the points are kept."""
        return self.sampler.build(channels, task) if self.count else None

    def kept_of(self, available: int, what: str) -> int:
        """How many of the ``available`` are kept. The error for too few calls them ``what``."""
        if self.count and self.count > available:
            raise ValueError(f"count is {self.count}, but there are only {available} {what}")
        return self.count or available

    @model_validator(mode="after")
    def _sampler_is_used(self) -> Self:
        if self.count is None and self.sampler != FarthestPointSamplerConfig():
            raise ValueError("sampler has nothing to choose unless count is set")
        return self
