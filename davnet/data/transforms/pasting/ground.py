"""Where the ground is in a scan."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from davnet.data.geometry import inside
from davnet.structures.scene import Floats

_SURVEYED_POINTS = 3000
_TRIED_PLANES = 100
_FEWEST_PATCHES = 12
_STEEPEST = 0.5
"""Rise over run. Anything steeper is a wall or a bank."""
_THICKNESS = 0.1
"""How far a patch may lie from the plane and still count in fitting it, in units of an object's height."""
_UNEVENNESS = 0.25
"""How far real ground may lie from its plane, in the same unit."""


@dataclass(frozen=True, eq=False)
class Ground:
    """The plane that most of a scan's low points lie on. It may slope."""

    origin: Floats
    """(3,): a point on the plane."""
    slope: Floats
    """(2,): along x and y."""
    patches: Floats
    """(M, 3): low points of the scan that lie near the plane."""
    unit: float

    @classmethod
    def fit(cls, xyz: Floats, unit: float) -> Self | None:
        """The ground of ``xyz`` (N, 3), or None if it shows none. ``unit`` is a typical object's height in metres."""
        lows = _low_points(xyz[:: 1 + len(xyz) // _SURVEYED_POINTS], unit)
        if len(lows) < _FEWEST_PATCHES:
            return None
        middle = np.median(lows, axis=0)
        plane = _best_plane((lows - middle) / unit)
        if plane is None:
            return None
        origin, slope = middle + np.array([0, 0, unit * plane[2]]), plane[:2]
        off_plane = np.abs((lows - origin) @ np.append(-slope, 1))
        return cls(origin, slope, lows[off_plane < _UNEVENNESS * unit], unit)

    def under(self, boxes: Floats, lowest: Floats) -> Floats:
        """(K,): its height under each box, where the scan's own points are at ``lowest`` (K,).

        Those may be foliage, a wall or reflections, so the ground around the box overrules them. The height is infinite
        where neither is near the plane.
        """
        on_plane = self._plane_at(boxes)
        squared = np.square(boxes[:, None, :2] - self.patches[:, :2]).sum(axis=2)
        near = squared < np.square(2 * boxes[:, 3:5].max(axis=1, keepdims=True).clip(min=2 * self.unit))
        weights = near / (squared + self.unit**2)
        rise = weights @ (self.patches[:, 2] - self._plane_at(self.patches)) / weights.sum(axis=1).clip(min=1e-30)
        around = on_plane + rise
        agrees = np.abs(lowest - around) < _THICKNESS * self.unit
        return np.where(agrees, lowest, np.where(near.any(axis=1), around, np.inf))

    def _plane_at(self, rows: Floats) -> Floats:
        return np.asarray(self.origin[2] + (rows[:, :2] - self.origin[:2]) @ self.slope)


def lowest_under(boxes: Floats, xyz: Floats, ignored: NDArray[np.bool_] | None = None) -> Floats:
    """(K,): the height of the lowest tenth of the points in each box's footprint, or else within its length of that.

    It is infinite where there are none. ``ignored`` (N, K) are points that do not count for a box.
    """
    heights, regions = np.full(len(boxes), np.inf), columns(boxes)
    for _ in range(2):
        open_rows = np.flatnonzero(np.isinf(heights))
        held = inside(xyz, regions[open_rows])
        for i, counted in zip(open_rows, (held if ignored is None else held & ~ignored[:, open_rows]).T, strict=True):
            if len(z := xyz[:, 2].compress(counted)):
                heights[i] = np.partition(z, len(z) // 10)[len(z) // 10]
        regions[:, 3:5] += 2 * boxes[:, 3:5].max(axis=1, keepdims=True)
    return heights


def columns(boxes: Floats) -> Floats:
    """The boxes, infinitely tall."""
    return np.where(np.arange(7) == 5, np.inf, boxes)


def _low_points(xyz: Floats, width: float) -> Floats:
    """The lower quartile, by height, of each square of ``width``. Far ground then counts as much as near."""
    cells = np.floor(xyz[:, :2] / width) @ [2.0**26, 1]
    order = xyz[:, 2].argsort()
    order = order[cells[order].argsort(kind="stable")]
    starts = np.flatnonzero(np.diff(cells[order], prepend=-np.inf))
    return np.asarray(xyz[order[starts + np.diff(starts, append=len(xyz)) // 4]])


def _best_plane(points: Floats) -> Floats | None:
    """(3,): a, b and c of z = ax + by + c, by RANSAC."""
    rows, z = np.column_stack([points[:, :2], np.ones(len(points))]), points[:, 2]
    triples = np.random.default_rng(0).integers(len(points), size=(_TRIED_PLANES, 3))
    triples = triples[np.abs(np.linalg.det(rows[triples])) > 1e-6]
    planes = np.linalg.solve(rows[triples], z[triples, None])[..., 0]
    planes = planes[np.hypot(planes[:, 0], planes[:, 1]) < _STEEPEST]
    if len(planes) == 0:
        return None
    above = z - planes @ rows.T
    # Points under a plane count against it, so that a ceiling or the tops of objects do not win.
    support = (np.abs(above) < _THICKNESS).sum(axis=1) - (above < -_UNEVENNESS).sum(axis=1) / 2
    plane: Floats = planes[support.argmax()]
    for _ in range(2):
        on = np.abs(z - rows @ plane) < _THICKNESS
        plane = np.asarray(np.linalg.lstsq(rows[on], z[on])[0], np.float64)
    return plane if on.sum() >= _FEWEST_PATCHES / 2 else None
