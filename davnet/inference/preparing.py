"""From a scan to the network's inputs: level it, cut it into tiles and storeys, and draw each part's points."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from davnet.data.transforms.cropping import width_of
from davnet.data.transforms.preprocessing import Preprocessing, Sample
from davnet.inference.pose import Pose, find_pose
from davnet.inference.tiling import tiles
from davnet.structures.scene import PointCloud

TILE_BEYOND = 1.5
"""In widths of a training scene."""


@dataclass(frozen=True, eq=False)
class Prepared:
    """A scan as the network's inputs, with the pose that it was given."""

    pose: Pose
    samples: Iterable[Sample]
    """At least one. Those of tiles are made as they are needed."""
    uncleaned: Sample | None = None
    """The scan as it came, if cleaning changed it and the model may have been trained on scans like that."""


def prepare(
    cloud: PointCloud, preprocessing: Preprocessing, seed: int = 0, tile: bool = True, pose: Pose | None = None
) -> Prepared:
    """The ``pose`` is found, unless it is given."""
    pose = pose or find_pose(cloud.xyz, preprocessing)
    posed, rng = pose.apply(cloud), np.random.default_rng(seed)
    cropped = preprocessing.x_range or preprocessing.y_range
    if tile and not cropped and width_of(posed.xyz) > TILE_BEYOND * (preprocessing.scene_width or math.inf):
        return Prepared(pose, _tile_samples(posed, preprocessing, rng))
    parts = preprocessing.parts(posed)
    samples = [preprocessing.sample(part, rng) for part in parts]
    unsure = (pose.level is not None and preprocessing.upright is None) or (
        parts[0] is not posed and preprocessing.storeys is None
    )
    return Prepared(pose, samples, preprocessing.sample(cloud, np.random.default_rng(seed)) if unsure else None)


def _tile_samples(cloud: PointCloud, preprocessing: Preprocessing, rng: np.random.Generator) -> Iterator[Sample]:
    sample = None
    for square, area in tiles(cloud, preprocessing.scene_width or math.inf, preprocessing.tile_margin):
        for part in preprocessing.parts(square):
            yield (sample := replace(preprocessing.sample(part, rng), area=area))
    if sample is None:
        yield preprocessing.sample(cloud, rng)
