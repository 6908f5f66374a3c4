"""The settings of augmentation, and its random flips, rotations, scalings and shifts of whole scenes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator
from torch import Tensor

from davnet.config import Config
from davnet.data.transforms.base import TransformConfig
from davnet.data.transforms.pasting import Pasting
from davnet.structures import Targets
from davnet.structures.boxes import axis_aligned_hull, join, rotate, split, wrap_angle


@dataclass(frozen=True)
class BatchTransform:
    """For each of B scenes: mirror, then rotate about z, then scale, then shift."""

    mirror: Tensor
    """(B, 3): -1 for each axis that is flipped, else 1."""
    angle: Tensor
    """(B,), in radians."""
    scale: Tensor
    """(B,)"""
    shift: Tensor | None = None
    """(B, 3), in metres."""

    def points(self, points: Tensor, length_columns: int = 3, vector_columns: Sequence[int] = ()) -> Tensor:
        """Move ``points`` (B, N, 3 + C). Features before ``length_columns``, such as height, are scaled too.

        The three features from each of ``vector_columns`` on, such as a normal, are only mirrored and rotated.
        """
        lengths = torch.cat([self._rotated(points[..., :3]), points[..., 3:length_columns]], dim=-1)
        moved = torch.cat([lengths * self.scale[:, None, None], points[..., length_columns:]], dim=-1)
        if self.shift is not None:
            moved[..., :3] += self.shift[:, None]
        for start in vector_columns:
            moved[..., start : start + 3] = self._rotated(points[..., start : start + 3])
        return moved

    def boxes(self, boxes: Tensor) -> Tensor:
        """Move ``boxes`` (B, K, 7), so that each keeps its points and its front."""
        centres, sizes, yaw = split(boxes)
        yaw = torch.where(self.mirror[:, :1] < 0, math.pi - yaw, yaw) * self.mirror[:, 1:2]
        return join(self.points(centres), sizes * self.scale[:, None, None], wrap_angle(yaw + self.angle[:, None]))

    def targets(self, targets: Targets, oriented: bool) -> Targets:
        """Move the boxes of ``targets``. Unless ``oriented``, each becomes the axis-aligned box that encloses it."""
        boxes = self.boxes(targets.boxes)
        boxes = boxes if oriented else axis_aligned_hull(boxes)
        return replace(targets, boxes=boxes * targets.real[..., None])

    def _rotated(self, vectors: Tensor) -> Tensor:
        return rotate(vectors * self.mirror[:, None], self.angle[:, None])


class Augmentation(Config):
    """The random changes that a training scene gets. The defaults change nothing.

    The loader applies ``crop``, ``pasting`` and ``transforms``, in that order, and draws the network's points. Those
    are then flipped, rotated, scaled and shifted.
    """

    flip_x: bool = False
    """Negate x in half of the scenes."""
    flip_y: bool = False
    """Negate y in half of the scenes."""
    rotation: float = Field(default=0.0, ge=0, le=math.pi)
    """The largest rotation about z either way, in radians."""
    quarter_turns: bool = False
    """Add a multiple of 90°, which keeps axis-aligned boxes exact."""
    scale: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    """The smallest and the largest factor."""
    translation: NonNegativeFloat = 0.0
    """The standard deviation, in metres, of a normal shift of the whole scene along each axis."""
    pasting: Pasting | None = None
    """Adds objects from other training scenes."""
    crop: PositiveFloat | None = None
    """Train on squares of this many metres, for scans too wide for the points that are drawn."""
    transforms: tuple[TransformConfig, ...] = ()
    """Further steps, such as your own, applied in this order."""

    def max_added_boxes(self) -> int:
        """How many boxes a scene may gain."""
        return sum(each.max_added_boxes() for each in (self.pasting, *self.transforms) if each is not None)

    def max_width(self) -> float | None:
        """The width in metres that scenes are cropped to, if they are."""
        return min(filter(None, [self.crop, *(each.max_width() for each in self.transforms)]), default=None)

    def draw(self, scenes: int, rng: np.random.Generator) -> BatchTransform:
        """A random flip, rotation, scale and shift for each of ``scenes`` scenes."""
        flipped = (rng.random((scenes, 3)) < 0.5) & [self.flip_x, self.flip_y, False]
        angle = rng.uniform(-self.rotation, self.rotation, scenes)
        angle += self.quarter_turns * rng.integers(4, size=scenes) * math.pi / 2
        drawn = [np.where(flipped, -1, 1), angle, rng.uniform(*self.scale, scenes)]
        if self.translation:
            drawn.append(rng.normal(0, self.translation, (scenes, 3)))
        return BatchTransform(*(torch.tensor(each, dtype=torch.float32) for each in drawn))

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.scale[0] > self.scale[1]:
            raise ValueError("scale is (smallest, largest)")
        return self
