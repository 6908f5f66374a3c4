"""Beams with no return. Sensors write them at their own place: the origin, or wherever a pose has moved it."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from davnet.structures.scene import Floats, PointCloud

_AT_ORIGIN, _ELSEWHERE = 4, 16
"""How many times as often as the typical point one must occur. Meshes and resampled scans repeat every point."""
_LEAST_SHARE = 0.001
"""Of the rows, away from the origin. A dense scan with rounded coordinates repeats some real points."""
_SAMPLED = 987
_PLACES = np.sort(np.arange(_SAMPLED) * (math.sqrt(5) - 1) / 2 % 1)
"""Where rows are sampled, from 0 to 1. Even steps could miss a dead beam, which recurs at even steps."""


def without_missing_returns(cloud: PointCloud) -> PointCloud:
    """``cloud`` without such beams, which its ``dropped`` then counts. It is returned itself if it has none."""
    while _may_have_some(cloud.xyz) and (missing := _piled_up(cloud.xyz)).any():
        cloud = replace(cloud.subset(~missing), dropped=cloud.dropped + int(missing.sum()))
    return cloud


def _keys(xyz: Floats) -> Floats:
    """(N,): equal for equal points, and 0 at the origin. A matrix product might round equal rows differently."""
    x, y, z = xyz.astype(np.float64, copy=False).T
    keys: Floats = x + y * math.e + z * math.pi
    return keys


def _may_have_some(xyz: Floats) -> bool:
    """A quick look: for rows at the origin, and for a point that a sample holds three times."""
    on_plane = np.flatnonzero(xyz[:, 0] == 0)
    if len(on_plane) >= _AT_ORIGIN and np.count_nonzero(_keys(xyz[on_plane]) == 0) >= _AT_ORIGIN:
        return True
    keys = np.sort(_keys(xyz if len(xyz) <= 2 * _SAMPLED else xyz.take((_PLACES * len(xyz)).astype(int), axis=0)))
    return bool((keys[2:] == keys[:-2]).any())


def _piled_up(xyz: Floats) -> NDArray[np.bool_]:
    keys = _keys(xyz)
    distinct, counts = np.unique(keys, return_counts=True)
    others = np.delete(counts, counts.argmax())
    if not len(others):
        return (keys == 0) & (len(keys) >= _ELSEWHERE)  # A covered sensor, or else one real point.
    typical = np.median(others)
    least = np.where(distinct == 0, _AT_ORIGIN * typical, max(_ELSEWHERE * typical, _LEAST_SHARE * len(xyz)))
    return np.isin(keys, distinct[counts >= least])
