"""From a scan of any size to the network's input."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from davnet.config import Config
from davnet.data.scans import read_points
from davnet.errors import InputError
from davnet.scene import Floats, Integers, Scan
from davnet.task import Task

FLOOR_PERCENTILE = 0.99
"""VoteNet's floor: just under 1% of the points lie below it."""

ORIGIN_STEP = 256
"""In units of the task's scale. Scans move by multiples of this, so those near the origin stay where they are."""


@dataclass(frozen=True, eq=False)
class Sample:
    points: Tensor
    """(N, 3 + C), float32: coordinates from ``origin``, then height and colour if the model uses them."""
    origin: Floats
    """(3,), in the scan's frame. Float32 cannot hold survey coordinates."""
    indices: Integers
    """(N,): which of the scan's points were drawn. Empty for a scan without any, whose ``points`` are zeros."""

    @property
    def empty(self) -> bool:
        return len(self.indices) == 0


@dataclass(frozen=True)
class Preprocessing:
    points: int
    height: bool = True
    colour: bool = False
    scale: float = 1.0

    @property
    def channels(self) -> int:
        """Features besides the coordinates."""
        return self.height + 3 * self.colour

    @property
    def length_columns(self) -> int:
        """How many leading columns are lengths, and so grow with the scene."""
        return 3 + self.height

    def sample(self, scan: Scan, rng: np.random.Generator) -> Sample:
        """Draw points in random order. A scan with too few gives all of its own, then repeats."""
        cloud = read_points(scan)
        if len(cloud) == 0:
            return Sample(torch.zeros(self.points, 3 + self.channels), np.zeros(3), np.empty(0, np.int64))
        indices = np.resize(rng.choice(len(cloud), min(len(cloud), self.points), replace=False), self.points)
        xyz = cloud.xyz.take(indices, axis=0)
        step = ORIGIN_STEP * self.scale
        origin = step * np.round(np.median(xyz[:101], axis=0) / step)

        columns = [xyz - origin]
        if self.height:
            columns.append((xyz[:, 2:] - np.percentile(cloud.xyz[:, 2], FLOOR_PERCENTILE)) / self.scale)
        if self.colour:
            if cloud.colour is None:
                raise InputError(f"{cloud.source}: this model needs colour, and the scan has none")
            columns.append(cloud.colour[indices] - np.float64(0.5))
        return Sample(torch.from_numpy(np.concatenate(columns, axis=1, dtype=np.float32)), origin, indices)


class PreprocessingConfig(Config):
    points: PositiveInt = 20_000
    """Drawn from each scan."""
    height: bool = True
    """Give the network each point's height above the floor."""
    colour: bool = False

    def build(self, task: Task) -> Preprocessing:
        return Preprocessing(self.points, self.height, self.colour, task.scale)
