"""A scan's width, and squares cut from it, as seen from above."""

import numpy as np

from davnet.structures.scene import Floats, Integers, PointCloud, Scene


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


def random_square(scene: Scene, cloud: PointCloud, width: float, rng: np.random.Generator) -> tuple[Scene, PointCloud]:
    """The points, and the boxes whose centres, lie in a square of ``width``. Most squares hold an object."""
    if len(cloud) == 0:
        return scene, cloud
    places = scene.boxes if scene.names and rng.random() < 0.8 else cloud.xyz
    middle = places[rng.integers(len(places)), :2] + width * rng.uniform(-0.4, 0.4, 2)
    rows, own = (in_square(each, middle, width / 2) for each in (cloud.xyz, scene.boxes))
    part = cloud.subset(rows)
    return Scene(part, scene.boxes[own], [scene.names[i] for i in own], scene.id), part


def in_square(rows: Floats, middle: Floats, reach: float) -> Integers:
    """The indices of the ``rows`` whose x and y are both within ``reach`` of ``middle`` (2,)."""
    along = np.flatnonzero(np.abs(rows[:, 0] - middle[0]) <= reach)
    return np.compress(np.abs(rows[along, 1] - middle[1]) <= reach, along)
