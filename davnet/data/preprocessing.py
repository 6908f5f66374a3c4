"""From a scan of any size to the network's input."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from davnet.config import Config, Range
from davnet.data.scans import read_points
from davnet.data.tiling import check_scale, tiles, width_of
from davnet.errors import InputError
from davnet.scan_format import Unit
from davnet.scene import Floats, Integers, PointCloud, Scan
from davnet.task import Task

FLOOR_PERCENTILE = 0.99
"""VoteNet's floor: just under 1% of the points lie below it."""

ORIGIN_STEP = 256
"""In units of the task's scale. Scans move by multiples of this, so those near the origin stay where they are."""

TILE_BEYOND = 1.5
"""In widths of a training scene."""
_USUAL_WIDTH = 10
"""Of a scene, in units of the task's scale."""


@dataclass(frozen=True, eq=False)
class Sample:
    points: Tensor
    """(N, 3 + C), float32: coordinates from ``origin``, then height, colour and intensity if the model uses them."""
    origin: Floats
    """(3,), in the scan's frame. Float32 cannot hold survey coordinates."""
    indices: Integers
    """(N,): which of the scan's points were drawn. Empty for a scan without any, whose ``points`` are zeros."""
    area: Floats | None = None
    """(2, 2): for a tile, the corners in x and y between which it answers for objects."""

    @property
    def empty(self) -> bool:
        return len(self.indices) == 0


@dataclass(frozen=True)
class Preprocessing:
    """`PreprocessingConfig` explains the fields."""

    points: int
    height: bool = True
    colour: bool = False
    intensity: bool = False
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None
    keep_beyond: float | None = None
    intensity_range: tuple[float, float] = (0.0, 1.0)
    scene_width: float | None = None
    scale: float = 1.0
    tile_margin: float = 1.0
    """How far, in metres, a tile reaches past the area that it answers for."""

    @property
    def channels(self) -> int:
        """Features besides the coordinates."""
        return self.height + 3 * self.colour + self.intensity

    @property
    def length_columns(self) -> int:
        """How many leading columns are lengths, and so grow with the scene."""
        return 3 + self.height

    def samples(self, cloud: PointCloud, seed: int = 0, tile: bool = True, unit: Unit = "m") -> Iterator[Sample]:
        """One for the scan, or one for each tile if it is too wide. ``unit`` is what it was read in."""
        check_scale(cloud, self.scene_width or _USUAL_WIDTH * self.scale, unit)
        rng, width = np.random.default_rng(seed), self.scene_width or math.inf
        sample = None
        if tile and not (self.x_range or self.y_range) and width_of(cloud.xyz) > TILE_BEYOND * width:
            for part, area in tiles(cloud, width, self.tile_margin):
                yield (sample := replace(self.sample(part, rng), area=area))
        if sample is None:
            yield self.sample(cloud, rng)

    def sample(self, scan: Scan, rng: np.random.Generator) -> Sample:
        """Draw points in random order. A scan with too few gives all of its own, then repeats."""
        cloud = read_points(scan)
        indices = self._draw(cloud.xyz, rng)
        if len(indices) == 0:
            return Sample(torch.zeros(self.points, 3 + self.channels), np.zeros(3), indices)
        indices = np.resize(indices, self.points)
        xyz = cloud.xyz.take(indices, axis=0)
        step = ORIGIN_STEP * self.scale
        origin = step * np.round(np.median(xyz[:101], axis=0) / step)

        columns = [xyz - origin]
        if self.height:
            columns.append((xyz[:, 2:] - np.percentile(cloud.xyz[:, 2], FLOOR_PERCENTILE)) / self.scale)
        if self.colour:
            columns.append(_feature(cloud, "colour", indices) - 0.5)
        if self.intensity:
            columns.append(self._intensity(cloud, indices)[:, None])
        return Sample(torch.from_numpy(np.concatenate(columns, axis=1, dtype=np.float32)), origin, indices)

    def _intensity(self, cloud: PointCloud, indices: Integers) -> Floats:
        (low, high), values = self.intensity_range, _feature(cloud, "intensity", indices)
        shares = (values - low) / (high - low)
        if np.abs(shares - 0.5).mean() > 4 or (0 < np.ptp(shares) < 0.01 and len(cloud) > 1000):
            raise InputError(
                f"{cloud.source}: its intensity runs from {values.min():g} to {values.max():g}, but this model learned "
                f"from {low:g} to {high:g}; scale it to that"
            )
        return shares

    def _draw(self, xyz: Floats, rng: np.random.Generator) -> Integers:
        """At most ``points`` distinct rows."""
        if not (self.x_range or self.y_range or self.keep_beyond):
            return rng.choice(len(xyz), min(len(xyz), self.points), replace=False)
        rows = rng.permutation(len(xyz))
        for axis, (low, high) in enumerate(each or (-np.inf, np.inf) for each in (self.x_range, self.y_range)):
            rows = rows[(xyz[rows, axis] >= low) & (xyz[rows, axis] <= high)]
        near = np.linalg.norm(xyz[rows], axis=1) < (self.keep_beyond or np.inf)
        return rng.permutation(rows[np.argsort(near, kind="stable")[: self.points]])


class PreprocessingConfig(Config):
    points: PositiveInt = 20_000
    """Drawn from each scan."""
    height: bool = True
    """Give the network each point's height above the floor."""
    colour: bool = False
    intensity: bool = False
    x_range: Range | None = None
    """In metres. Points outside are left out."""
    y_range: Range | None = None
    keep_beyond: PositiveFloat | None = None
    """Points this many metres or more from the sensor, where a LiDAR has few, are drawn first."""
    intensity_range: Range = (0.0, 1.0)
    """What the network sees as 0 and 1. Training measures it, if the scans' values go beyond these."""
    scene_width: PositiveFloat | None = None
    """In metres. Far wider scans are cut into tiles of this width. Training raises it to that of its scenes."""

    def build(self, task: Task) -> Preprocessing:
        margin = 0.6 * max(math.hypot(*each.size[:2]) for each in task.classes)
        return Preprocessing(**dict(self), scale=task.scale, tile_margin=margin)


def _feature(cloud: PointCloud, name: str, indices: Integers) -> Floats:
    if (values := getattr(cloud, name)) is None:
        raise InputError(
            f"{cloud.source}: this model needs {name}, and the scan has none (--columns names a table's columns)"
        )
    return np.asarray(values[indices], dtype=np.float64)
