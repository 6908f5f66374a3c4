"""Estimating the up direction of a tilted scan.

Most built surfaces are horizontal or vertical, so up is the direction that most surface normals are parallel or
perpendicular to. On a hillside the ground slopes while objects stay upright, so their vertical faces decide.
"""

import math

import numpy as np
import torch

from davnet import ops
from davnet.structures.scene import Floats

MAX_LEAN = math.radians(42)
"""Beyond 45° a wall cannot be told from a floor."""
LEAST_LEAN = math.radians(4)
"""By default, a scan that is tilted less is left as it is."""

_STEEPEST_FLOOR = math.radians(70)
_MIN_GAIN = 1.06
"""Another direction replaces z only if its support is this many times z's."""
_MIN_SUPPORT = 0.12
"""As a fraction of the points. Scans without flat surfaces, such as foliage or radar, stay under it."""
_TOLERANCE = math.sin(math.radians(12)) ** 2
_NEIGHBOURS = 12
_MIN_POINTS = 200
_UP = np.array([0.0, 0.0, 1.0])


def _spiral(count: int) -> Floats:
    """(count, 3): directions spread evenly within `MAX_LEAN` of z, starting with z."""
    steps = np.arange(count)
    lean, azimuth = MAX_LEAN * np.sqrt(steps / count), steps * math.pi * (3 - math.sqrt(5))
    return np.column_stack([np.sin(lean) * np.cos(azimuth), np.sin(lean) * np.sin(azimuth), np.cos(lean)])


_DIRECTIONS = _spiral(200)


def levelling(xyz: Floats, mostly_floor: bool = False, least: float = LEAST_LEAN) -> Floats | None:
    """The smallest rotation (3, 3) that sets ``xyz`` (N, 3) upright.

    None unless the scan is clearly tilted by more than ``least`` radians. Set ``mostly_floor`` for scans such as those
    of a table: a plane that holds most points is then taken for the floor, however much it resembles a wall.
    """
    if len(xyz) < _MIN_POINTS:
        return None
    # Most scans are level, and a few normals are enough to see that.
    normals, weights = _normals(xyz, 512, 64)
    steep = _steep_floor(normals, weights) if mostly_floor else None
    support = weights @ _agreement(normals @ _DIRECTIONS.T)
    if steep is None and support.max() <= _MIN_GAIN * support[0]:
        return None

    normals, weights = _normals(xyz, 2048, 1024)
    guess = _DIRECTIONS[(weights @ _agreement(normals @ _DIRECTIONS.T)).argmax()] if steep is None else steep
    up = _refined(guess, normals, weights)
    if steep is None and not (math.cos(MAX_LEAN) < up[2] < math.cos(least) and _beats_z(up, normals, weights)):
        return None
    cross = np.cross(np.eye(3), np.cross(up, _UP))
    level: Floats = np.eye(3) + cross + cross @ cross / (1 + up[2])  # Rodrigues' formula.
    return level


def _steep_floor(normals: Floats, weights: Floats) -> Floats | None:
    """The normal (3,) that most points share, if it is tilted so far that it could be taken for a wall's."""
    shared = weights @ (np.square(normals @ normals.T) > 1 - _TOLERANCE)
    normal: Floats = normals[shared.argmax()]
    is_steep = math.cos(_STEEPEST_FLOOR) < abs(normal[2]) < math.cos(0.9 * MAX_LEAN)
    return normal if is_steep and shared.max() > weights.sum() / 2 else None


def _beats_z(up: Floats, normals: Floats, weights: Floats) -> bool:
    """Whether the normals support ``up`` significantly more than z, and not merely because the ground slopes."""
    cosines = normals @ np.array([up, _UP]).T
    support = weights[:, None] * _agreement(cosines)
    up_support, z_support = support.mean(axis=0)
    is_hillside = _t_statistic(support * (np.abs(cosines) < 0.5)) < -2.5
    is_clear = up_support > max(_MIN_GAIN * z_support, _MIN_SUPPORT) and _t_statistic(support) > 4
    return is_clear and not is_hillside


def _t_statistic(pairs: Floats) -> float:
    """The paired t statistic of ``pairs`` (N, 2): positive if the first column's mean is greater."""
    differences = pairs[:, 0] - pairs[:, 1]
    return float(differences.mean() * math.sqrt(len(pairs)) / max(differences.std(), 1e-12))


def _normals(xyz: Floats, points: int, count: int) -> tuple[Floats, Floats]:
    """Normals (count, 3) and planarity (count,), from 0 to 1, estimated on a random subset of ``points`` points."""
    subset = xyz.take(np.random.default_rng(0).choice(len(xyz), min(points, len(xyz)), replace=False), axis=0)
    cloud = torch.from_numpy(subset)[None]
    patches = subset[ops.knn(cloud, cloud[:, :count], _NEIGHBOURS)[1][0].numpy()]
    patches -= patches.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(patches.mT @ patches)
    flatness = 1 - 4 * variances[:, 0] / variances[:, 1].clip(min=1e-30)
    is_line = variances[:, 1] <= 0.02 * variances[:, 2]
    return axes[:, :, 0], flatness.clip(min=0) * ~is_line


def _agreement(cosines: Floats) -> Floats:
    """1 for a normal that is parallel or perpendicular to a direction, falling to 0 at the tolerance."""
    squares = cosines * cosines
    closeness = np.maximum(0, 1 - np.minimum(squares, 1 - squares) / _TOLERANCE)
    return closeness * closeness


def _refined(up: Floats, normals: Floats, weights: Floats) -> Floats:
    """``up`` (3,) fitted to the normals, by iteratively reweighted least squares."""
    for _ in range(8):
        cosines = normals @ up
        signed = weights * _agreement(cosines) * np.where(np.abs(cosines) > 0.5, 1, -1)
        # The second term keeps the old estimate where the normals do not constrain it, as with a single wall.
        fit = (normals.T * signed) @ normals + 0.002 * weights.sum() * np.outer(up, up)
        up = np.linalg.eigh(fit)[1][:, 2]
    return up if up[2] > 0 else -up
