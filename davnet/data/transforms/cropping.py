"""A scan's width, and squares cut from it, as seen from above."""

import numpy as np
from pydantic import PositiveFloat

from davnet.data.transforms.base import Transform
from davnet.structures.scene import Floats, Integers, LoadedScene


def extents_of(xyz: Floats) -> Floats:
    """The size of what the scan covers along each axis, leaving out stray points."""
    if len(xyz) == 0:
        return np.zeros(xyz.shape[1])
    sides = np.sort(xyz[:: 1 + len(xyz) // 2000], axis=0)
    stray = len(sides) // 50
    return np.asarray(sides[-1 - stray] - sides[stray])


def width_of(xyz: Floats) -> float:
    """The longer side of what the scan covers, seen from above."""
    return float(extents_of(xyz[:, :2]).max())


class RandomCrop(Transform):
    """Keeps the points, and the boxes whose centres, lie in a random square. Most squares hold an object."""

    width: PositiveFloat
    """In metres."""

    def __call__(self, scene: LoadedScene, rng: np.random.Generator) -> LoadedScene:
        if len(xyz := scene.cloud.xyz) == 0:
            return scene
        places = scene.boxes if scene.names and rng.random() < 0.8 else xyz
        middle = places[rng.integers(len(places)), :2] + self.width * rng.uniform(-0.4, 0.4, 2)
        points, boxes = (in_square(each, middle, self.width / 2) for each in (xyz, scene.boxes))
        return scene.with_points(points).with_boxes(boxes)

    def max_width(self) -> float:
        """Its ``width``."""
        return self.width


def in_square(rows: Floats, middle: Floats, reach: float) -> Integers:
    """The indices of the ``rows`` whose x and y are both within ``reach`` of ``middle`` (2,)."""
    along = np.flatnonzero(np.abs(rows[:, 0] - middle[0]) <= reach)
    return np.compress(np.abs(rows[along, 1] - middle[1]) <= reach, along)
