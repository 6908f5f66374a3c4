"""From a scan of any size to the network's input."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator
from torch import Tensor

from davnet.config import Config, Range
from davnet.data.scans import read_points
from davnet.data.transforms.storeys import find_storeys, without_strays
from davnet.errors import InputError
from davnet.structures.features import PointFeature, as_features
from davnet.structures.scene import Floats, Integers, PointCloud, Scan
from davnet.structures.task import Task

FLOOR_PERCENTILE = 0.99
"""VoteNet's floor: just under 1% of the points lie below it."""

ORIGIN_STEP = 256
"""In units of the task's scale. Scans move by multiples of this, so those near the origin stay where they are."""

MEASURED = ("missing_intensity", "storeys", "upright", "view", "aspect")
"""The fields that training fills in where they are None."""

_FULL_SCALES = (1, 255, 65535)
"""What sensors give as their strongest intensity."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The network's input for one scan, storey or tile."""

    points: Tensor
    """(N, 3 + C), float32: coordinates from ``origin``, then any of height, colour, intensity and named features."""
    origin: Floats
    """(3,), in the scan's frame. Float32 cannot hold survey coordinates."""
    indices: Integers
    """(N,): which of the scan's points were drawn. Empty for a scan without any, whose ``points`` are zeros."""
    area: Floats | None = None
    """(2, 2): for a tile, the corners in x and y between which it reports objects."""

    @property
    def empty(self) -> bool:
        """Whether the scan had no points to draw."""
        return len(self.indices) == 0


@dataclass(frozen=True)
class Preprocessing:
    """Makes the network's input from a scan. `PreprocessingConfig` builds it, and explains the fields."""

    points: int
    height: bool = True
    colour: bool = False
    intensity: bool = False
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None
    keep_beyond: float | None = None
    intensity_range: tuple[float, float] = (0.0, 1.0)
    scene_width: float | None = None
    missing_intensity: float | None = None
    storeys: bool | None = None
    upright: bool | None = None
    view: float | None = None
    aspect: float | None = None
    scale: float = 1.0
    tile_margin: float = 1.0
    """How far, in metres, a tile reaches past the area in which it reports objects."""
    largest_object: float = 2.0
    """The longest side of any class, in metres."""
    features: tuple[PointFeature, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", as_features(self.features))  # An exported program stores them as JSON.

    @property
    def channels(self) -> int:
        """Features besides the coordinates."""
        return self._built_in_channels + sum(feature.channels for feature in self.features)

    @property
    def _built_in_channels(self) -> int:
        return sum(width for used, width in ((self.height, 1), (self.colour, 3), (self.intensity, 1)) if used)

    @property
    def vector_columns(self) -> tuple[int, ...]:
        """The first of the three columns of each vector feature, which must rotate with the scene."""
        starts, column = [], 3 + self._built_in_channels
        for feature in self.features:
            if feature.kind == "vector":
                starts.append(column)
            column += feature.channels
        return tuple(starts)

    @property
    def length_columns(self) -> int:
        """How many leading columns are lengths, and so grow with the scene."""
        return 3 + self.height

    def parts(self, cloud: PointCloud) -> list[PointCloud]:
        """The scan's storeys, without stray points or what lies under a floor. A clean scan is returned itself."""
        kept = without_strays(cloud, self.scale)
        if not self.height or self.storeys is False:
            return [kept]
        storeys = find_storeys(kept.xyz, self.scale, self.largest_object)
        return [kept.subset(rows) for rows in storeys] or [kept]

    def sample(self, scan: Scan, rng: np.random.Generator) -> Sample:
        """Draw points in random order. A scan with too few gives all of its own, then repeats."""
        cloud = read_points(scan, features=self.features)
        indices = self._draw(cloud.xyz, rng)
        if len(indices) == 0:
            return Sample(torch.zeros(self.points, 3 + self.channels, dtype=torch.float32), np.zeros(3), indices)
        indices = np.resize(indices, self.points)
        xyz = cloud.xyz.take(indices, axis=0)
        step = ORIGIN_STEP * self.scale
        origin = step * np.round(np.median(xyz[:101], axis=0) / step)

        columns = [xyz - origin]
        if self.height:
            columns.append((xyz[:, 2:] - floor_of(cloud.xyz)) / self.scale)
        if self.colour:
            columns.append(_feature(cloud, "colour", indices) - 0.5)
        if self.intensity:
            columns.append(self._intensity(cloud, indices)[:, None])
        columns += [_standardised(cloud, feature, indices) for feature in self.features]
        return Sample(torch.from_numpy(np.concatenate(columns, axis=1, dtype=np.float32)), origin, indices)

    def _intensity(self, cloud: PointCloud, indices: Integers) -> Floats:
        """From about 0 to 1, whichever range the scan has."""
        if self.missing_intensity is not None and (cloud.intensity is None or not np.ptp(cloud.intensity)):
            return np.full(len(indices), self.missing_intensity)
        (low, high), values = self.intensity_range, _feature(cloud, "intensity", indices)
        shares = (values - low) / (high - low)
        if np.abs(shares - 0.5).mean() <= 2 and not (0 < np.ptp(shares) < 0.02 and len(cloud) > 100):
            return shares
        # Another bit depth, if one fits. Any other range is stretched over the one that was learned.
        weakest, strongest = np.percentile(values, [1, 99])
        ours = next((each for each in _FULL_SCALES if each >= high), high)
        for factor in (ours / theirs for theirs in _FULL_SCALES):
            if weakest >= 0 and 0.25 < (factor * strongest - low) / (high - low) < 1.5:
                return (factor * values - low) / (high - low)
        return np.asarray((values - weakest) / ((strongest - weakest) or 1)).clip(0, 1)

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
    """Which points and features of a scan the network takes. A model stores it."""

    points: int = Field(default=20_000, gt=0, le=10_000_000)
    """Drawn from each scan."""
    height: bool = True
    """Give the network each point's height above the floor."""
    colour: bool = False
    intensity: bool = False
    features: tuple[PointFeature, ...] = ()
    """Further per-point inputs, such as ``("speed", "normal")``. Every scan must have them."""
    x_range: Range | None = None
    """In metres. Points outside are left out."""
    y_range: Range | None = None
    keep_beyond: PositiveFloat | None = None
    """Points this many metres or more from the sensor, where a LiDAR has few, are drawn first."""
    intensity_range: Range = (0.0, 1.0)
    """What the network sees as 0 and 1. Training measures it, if the scans' values go beyond these."""
    scene_width: PositiveFloat | None = None
    """In metres. Far wider scans are cut into tiles of this width. Training raises it to that of its scenes."""
    missing_intensity: float | None = None
    """From 0 to 1: what stands in for the intensity of a scan that has none. Without it, such a scan is refused."""
    storeys: bool | None = None
    """Measure height from each storey's own floor, and drop what lies under it. Training turns this on, unless it would
    cut labelled objects. None, for a model that was trained without it, also tries the scan as it is."""
    upright: bool | None = None
    """Level a scan that leans. Training turns this on if its scans are level and show it. None is as for
    ``storeys``."""
    view: float | None = None
    """The direction, in radians from +x, that all training scans looked in. Other scans are turned to face it."""
    aspect: NonNegativeFloat | None = None
    """Height over the shorter side, in the tallest training scans. A taller scan may have another up axis."""

    def build(self, task: Task) -> Preprocessing:
        """The preprocessing for objects of the sizes in ``task``."""
        margin = 0.6 * max(math.hypot(*each.size[:2]) for each in task.classes)
        largest = max(max(each.size) for each in task.classes)
        fields = {name: getattr(self, name) for name in PreprocessingConfig.model_fields}  # A subclass may have more.
        return Preprocessing(**fields, scale=task.scale, tile_margin=margin, largest_object=largest)

    @field_validator("features", mode="before")
    @classmethod
    def _from_commas(cls, features: object) -> object:
        return features.split(",") if isinstance(features, str) else features

    @field_validator("features")
    @classmethod
    def _named_once(cls, features: tuple[PointFeature, ...]) -> tuple[PointFeature, ...]:
        if len({feature.name for feature in features}) < len(features):
            raise ValueError(f"each feature may be named once, got {[feature.name for feature in features]}")
        return features


def floor_of(xyz: Floats) -> float:
    """The height of one storey's floor, in metres."""
    return float(np.percentile(xyz[:, 2], FLOOR_PERCENTILE))


def _standardised(cloud: PointCloud, feature: PointFeature, indices: Integers) -> Floats:
    """(N, 1) or (N, 3). A value that is not finite becomes the mean, and such a vector becomes zero."""
    values = cloud.feature(feature)[indices].astype(np.float64).reshape(len(indices), -1)
    known = np.isfinite(values).all(axis=1, keepdims=True)
    return np.where(known, (values - (feature.mean or 0)) / (feature.std or 1), 0)


def _feature(cloud: PointCloud, name: str, indices: Integers) -> Floats:
    if (values := getattr(cloud, name)) is None:
        raise InputError(
            f"{cloud.source}: this model needs {name}, and the scan has none (--columns names a table's columns)"
        )
    return np.asarray(values[indices], dtype=np.float64)
