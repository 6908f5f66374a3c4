"""Cutting a scan that is far wider than the training scenes into overlapping squares."""

import itertools
from collections.abc import Iterator

import numpy as np

from davnet.data.transforms.cropping import in_square, width_of
from davnet.errors import InputError
from davnet.structures.scene import Floats, Integers, PointCloud

MAX_TILES = 20_000
_MIN_POINTS = 8
"""A tile with fewer is left to its neighbours."""
_KEYS_PER_ROW = 2**31


def tiles(cloud: PointCloud, width: float, margin: float) -> Iterator[tuple[PointCloud, Floats]]:
    """Each tile's points, and the lower and upper corners (2, 2) of the area in which it reports objects.

    Tiles are ``width`` metres wide, of which ``margin`` on each side is context. The reporting areas overlap a little,
    so that an object on a seam is kept even if two tiles disagree about its centre. Raises `InputError` if more than
    `MAX_TILES` are needed.
    """
    step = max(width - 2 * margin, 2 * margin)
    keys, start = square_keys(cloud.xyz, step)
    order = np.argsort(keys, kind="stable")
    keys.sort()
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    distinct = keys[firsts]
    cells = {
        divmod(key, _KEYS_PER_ROW): rows
        for key, rows in zip(distinct.tolist(), np.split(order, firsts[1:]), strict=True)
    }
    used = {cell: rows for cell, rows in cells.items() if len(rows) >= _MIN_POINTS}
    if len(used) > MAX_TILES:
        raise InputError(
            f"{cloud.source}: it needs {len(used):,} tiles of {width:.3g} m, and the limit is {MAX_TILES:,}"
        )
    for i, j in used:
        middle = start + step * (np.array([i, j]) + 0.5)
        rows = np.concatenate(
            [cells[each] for each in itertools.product(range(i - 1, i + 2), range(j - 1, j + 2)) if each in cells]
        )
        near = in_square(cloud.xyz.take(rows, axis=0), middle, step / 2 + margin)
        shared = [[(i + side, j) in used, (i, j + side) in used] for side in (-1, 1)]
        reach = np.where(shared, step / 2 + margin / 4, np.inf)
        yield cloud.subset(rows[near]), middle + reach * [[-1], [1]]


def square_keys(xyz: Floats, step: float) -> tuple[Integers, Floats]:
    """The key (N,) of the grid cell, ``step`` metres wide, of each of ``xyz`` (N, 3), and cell 0's corner (2,)."""
    subset = xyz[:: 1 + len(xyz) // 2000, :2]
    corner = np.maximum(subset.min(axis=0), np.median(subset, axis=0) - width_of(xyz)) - step / 20
    start = corner - step * 2**20  # Room for stray points, without negative keys.
    i, j = (((xyz[:, axis] - start[axis]) / step).clip(0, _KEYS_PER_ROW - 1).astype(np.int64) for axis in (0, 1))
    return i * _KEYS_PER_ROW + j, start
