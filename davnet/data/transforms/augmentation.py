"""Random flips, turns and scalings of whole scenes."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor

from davnet.config import Config
from davnet.data.transforms.pasting import Pasting
from davnet.structures import Targets
from davnet.structures.boxes import axis_aligned_hull, join, rotate, split, wrap_angle


@dataclass(frozen=True)
class Transform:
    """For each of B scenes: mirror, then turn about z, then scale."""

    mirror: Tensor
    """(B, 3): -1 for each axis that is flipped, else 1."""
    angle: Tensor
    """(B,), in radians."""
    scale: Tensor
    """(B,)"""

    def points(self, points: Tensor, length_columns: int = 3) -> Tensor:
        """Move ``points`` (B, N, 3 + C). Features before ``length_columns``, such as height, are scaled too."""
        xyz = rotate(points[..., :3] * self.mirror[:, None], self.angle[:, None])
        lengths = torch.cat([xyz, points[..., 3:length_columns]], dim=-1) * self.scale[:, None, None]
        return torch.cat([lengths, points[..., length_columns:]], dim=-1)

    def boxes(self, boxes: Tensor) -> Tensor:
        """Move ``boxes`` (B, K, 7), so that each keeps its points and its front."""
        centres, sizes, yaw = split(boxes)
        yaw = torch.where(self.mirror[:, :1] < 0, math.pi - yaw, yaw) * self.mirror[:, 1:2]
        return join(self.points(centres), sizes * self.scale[:, None, None], wrap_angle(yaw + self.angle[:, None]))

    def targets(self, targets: Targets, oriented: bool) -> Targets:
        """Boxes that have no yaw become the axis-aligned boxes that enclose them."""
        boxes = self.boxes(targets.boxes)
        boxes = boxes if oriented else axis_aligned_hull(boxes)
        return replace(targets, boxes=boxes * targets.real[..., None])


class Augmentation(Config):
    """The defaults change nothing."""

    flip_x: bool = False
    """Negate x in half of the scenes."""
    flip_y: bool = False
    rotation: float = Field(default=0.0, ge=0, le=math.pi)
    """The largest turn about z either way, in radians."""
    quarter_turns: bool = False
    """Add a multiple of 90°, which keeps axis-aligned boxes exact."""
    scale: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    pasting: Pasting | None = None
    """Applied to the scan, before its points are drawn."""
    crop: PositiveFloat | None = None
    """Train on squares of this many metres, for scans too wide for the points that are drawn."""

    def draw(self, scenes: int, rng: np.random.Generator) -> Transform:
        flipped = (rng.random((scenes, 3)) < 0.5) & [self.flip_x, self.flip_y, False]
        angle = rng.uniform(-self.rotation, self.rotation, scenes)
        angle += self.quarter_turns * rng.integers(4, size=scenes) * math.pi / 2
        drawn = np.where(flipped, -1, 1), angle, rng.uniform(*self.scale, scenes)
        return Transform(*(torch.tensor(each, dtype=torch.float32) for each in drawn))

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.scale[0] > self.scale[1]:
            raise ValueError("scale is (smallest, largest)")
        return self
