"""Cutting a scan that is far wider than the training scenes into overlapping squares."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from davnet.errors import InputError
from davnet.scan_format import METRES, UNIT_NAMES, Unit
from davnet.scene import Floats, Integers, PointCloud, Scene

MOST_TILES = 20_000
_FEWEST_POINTS = 8
"""A tile with fewer is left to its neighbours."""
_USABLE_POINTS = 32
"""If a training scene's worth of a scan holds fewer, nothing can be found in it."""
_KEYS_A_ROW = 2**31


def width_of(xyz: Floats) -> float:
    """The longer side of what the scan covers, seen from above, leaving out stray points."""
    if len(xyz) == 0:
        return 0.0
    sides = np.sort(xyz[:: 1 + len(xyz) // 2000, :2], axis=0)
    stray = len(sides) // 50
    return float((sides[-1 - stray] - sides[stray]).max())


def check_scale(cloud: PointCloud, scene_width: float, unit: Unit) -> None:
    """Refuse a scan whose size and density can only mean another ``unit`` than the one it was read in."""
    width = width_of(cloud.xyz)
    if width > 20 * scene_width:
        counts = np.unique(_keys(cloud.xyz, scene_width)[0], return_counts=True)[1]
        if counts[counts >= _USABLE_POINTS].sum() > len(cloud) / 2 and len(counts) <= MOST_TILES:
            return
    elif not (0 < width < scene_width / 50 and len(cloud) >= 100):
        return
    likely = min(UNIT_NAMES, key=lambda each: abs(math.log(width * METRES[each] / METRES[unit] / scene_width)))
    raise InputError(
        f"{cloud.source}: read in {unit}, it is {width:,.3g} m wide, and the model learned from scenes of "
        f"{scene_width:.3g} m. If it is in {UNIT_NAMES[likely]}, pass --unit {likely} (unit={likely!r} in Python). "
        f"If not, it is too small or too sparse for this model, or needs more than {MOST_TILES:,} tiles."
    )


def tiles(cloud: PointCloud, width: float, margin: float) -> Iterator[tuple[PointCloud, Floats]]:
    """Each square's points, and the corners (2, 2) of the area whose objects it answers for.

    Those areas overlap a little, so that an object on a seam is never lost between two guesses at its centre.
    """
    step = max(width - 2 * margin, 2 * margin)
    keys, start = _keys(cloud.xyz, step)
    order = np.argsort(keys, kind="stable")
    keys.sort()
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    distinct = keys[firsts]
    cells = {
        divmod(key, _KEYS_A_ROW): rows for key, rows in zip(distinct.tolist(), np.split(order, firsts[1:]), strict=True)
    }
    used = {cell: rows for cell, rows in cells.items() if len(rows) >= _FEWEST_POINTS}
    if len(used) > MOST_TILES:
        raise InputError(
            f"{cloud.source}: it needs {len(used):,} tiles of {width:.3g} m, and the limit is {MOST_TILES:,}"
        )
    for i, j in used:
        middle = start + step * (np.array([i, j]) + 0.5)
        rows = np.concatenate(
            [cells[each] for each in itertools.product(range(i - 1, i + 2), range(j - 1, j + 2)) if each in cells]
        )
        near = _within(cloud.xyz.take(rows, axis=0), middle, step / 2 + margin)
        shared = [[(i + side, j) in used, (i, j + side) in used] for side in (-1, 1)]
        reach = np.where(shared, step / 2 + margin / 4, np.inf)
        yield cloud.subset(rows[near]), middle + reach * [[-1], [1]]


def random_square(scene: Scene, cloud: PointCloud, width: float, rng: np.random.Generator) -> tuple[Scene, PointCloud]:
    """The points, and the boxes whose centres, lie in a square of ``width``. Most squares hold an object."""
    if len(cloud) == 0:
        return scene, cloud
    places = scene.boxes if scene.names and rng.random() < 0.8 else cloud.xyz
    middle = places[rng.integers(len(places)), :2] + width * rng.uniform(-0.4, 0.4, 2)
    rows, own = (_within(each, middle, width / 2) for each in (cloud.xyz, scene.boxes))
    part = cloud.subset(rows)
    return Scene(part, scene.boxes[own], [scene.names[i] for i in own], scene.id), part


def _within(rows: Floats, middle: Floats, reach: float) -> Integers:
    along = np.flatnonzero(np.abs(rows[:, 0] - middle[0]) <= reach)
    return np.compress(np.abs(rows[along, 1] - middle[1]) <= reach, along)


def _keys(xyz: Floats, step: float) -> tuple[Integers, Floats]:
    """A number for each point's square, and the corner (2,) of square 0."""
    some = xyz[:: 1 + len(xyz) // 2000, :2]
    corner = np.maximum(some.min(axis=0), np.median(some, axis=0) - width_of(xyz)) - step / 20
    start = corner - step * 2**20  # Room for stray points, without negative keys.
    i, j = (((xyz[:, axis] - start[axis]) / step).clip(0, _KEYS_A_ROW - 1).astype(np.int64) for axis in (0, 1))
    return i * _KEYS_A_ROW + j, start
