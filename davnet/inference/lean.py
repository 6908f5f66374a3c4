"""Finding which way is up in a scan that leans.

Most surfaces that people build are level or upright. Up is the direction that most surface normals lie either along or
across. A hillside's ground leans while the things on it do not, so their sides decide.
"""

import math

import numpy as np
import torch

from davnet import ops
from davnet.structures.scene import Floats

MOST_LEAN = math.radians(42)
"""Beyond 45° a wall cannot be told from a floor."""
LEAST_LEAN = math.radians(4)

_STEEPEST_FLOOR = math.radians(70)
_LEAST_GAIN = 1.06
"""How many times the support of z another direction needs."""
_LEAST_SUPPORT = 0.12
"""As a share of the points. Those that lie on no surfaces, as in foliage or a radar scan, give less."""
_TOLERANCE = math.sin(math.radians(12)) ** 2
_NEIGHBOURS = 12
_FEWEST_POINTS = 200
_UP = np.array([0.0, 0.0, 1.0])


def _spiral(count: int) -> Floats:
    """(count, 3): directions spread evenly within `MOST_LEAN` of z, starting with z."""
    steps = np.arange(count)
    lean, azimuth = MOST_LEAN * np.sqrt(steps / count), steps * math.pi * (3 - math.sqrt(5))
    return np.column_stack([np.sin(lean) * np.cos(azimuth), np.sin(lean) * np.sin(azimuth), np.cos(lean)])


_DIRECTIONS = _spiral(200)


def levelling(xyz: Floats, mostly_floor: bool = False, least: float = LEAST_LEAN) -> Floats | None:
    """The smallest rotation (3, 3) that sets ``xyz`` (N, 3) upright. None unless it clearly leans by ``least``.

    In scans that are ``mostly_floor``, such as those of a table, a plane that holds most points is no wall.
    """
    if len(xyz) < _FEWEST_POINTS:
        return None
    # Most scans are level, and a few normals are enough to see that.
    normals, weights = _normals(xyz, 512, 64)
    steep = _steep_floor(normals, weights) if mostly_floor else None
    support = weights @ _agreement(normals @ _DIRECTIONS.T)
    if steep is None and support.max() <= _LEAST_GAIN * support[0]:
        return None

    normals, weights = _normals(xyz, 2048, 1024)
    guess = _DIRECTIONS[(weights @ _agreement(normals @ _DIRECTIONS.T)).argmax()] if steep is None else steep
    up = _refined(guess, normals, weights)
    if steep is None and not (math.cos(MOST_LEAN) < up[2] < math.cos(least) and _beats_z(up, normals, weights)):
        return None
    cross = np.cross(np.eye(3), np.cross(up, _UP))
    level: Floats = np.eye(3) + cross + cross @ cross / (1 + up[2])  # Rodrigues' formula.
    return level


def _steep_floor(normals: Floats, weights: Floats) -> Floats | None:
    """The normal that most of the scan shares, if it leans about as far as a wall might."""
    shared = weights @ (np.square(normals @ normals.T) > 1 - _TOLERANCE)
    normal: Floats = normals[shared.argmax()]
    is_steep = math.cos(_STEEPEST_FLOOR) < abs(normal[2]) < math.cos(0.9 * MOST_LEAN)
    return normal if is_steep and shared.max() > weights.sum() / 2 else None


def _beats_z(up: Floats, normals: Floats, weights: Floats) -> bool:
    cosines = normals @ np.array([up, _UP]).T
    support = weights[:, None] * _agreement(cosines)
    of_up, of_z = support.mean(axis=0)
    is_hillside = _lead(support * (np.abs(cosines) < 0.5)) < -2.5
    is_clear = of_up > max(_LEAST_GAIN * of_z, _LEAST_SUPPORT) and _lead(support) > 4
    return is_clear and not is_hillside


def _lead(pairs: Floats) -> float:
    """By how many standard errors the mean of the first of two columns exceeds that of the second."""
    differences = pairs[:, 0] - pairs[:, 1]
    return float(differences.mean() * math.sqrt(len(pairs)) / max(differences.std(), 1e-12))


def _normals(xyz: Floats, points: int, count: int) -> tuple[Floats, Floats]:
    """At ``count`` of so many random ``points``: normals (count, 3), and how flat the scan is there, from 0 to 1."""
    some = xyz.take(np.random.default_rng(0).choice(len(xyz), min(points, len(xyz)), replace=False), axis=0)
    cloud = torch.from_numpy(some)[None]
    patches = some[ops.knn(cloud, cloud[:, :count], _NEIGHBOURS)[1][0].numpy()]
    patches -= patches.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(patches.mT @ patches)
    flatness = 1 - 4 * variances[:, 0] / variances[:, 1].clip(min=1e-30)
    is_line = variances[:, 1] <= 0.02 * variances[:, 2]
    return axes[:, :, 0], flatness.clip(min=0) * ~is_line


def _agreement(cosines: Floats) -> Floats:
    """1 for a normal that lies along or across a direction, falling to 0 at the tolerance."""
    squares = cosines * cosines
    closeness = np.maximum(0, 1 - np.minimum(squares, 1 - squares) / _TOLERANCE)
    return closeness * closeness


def _refined(up: Floats, normals: Floats, weights: Floats) -> Floats:
    """By iteratively reweighted least squares."""
    for _ in range(8):
        cosines = normals @ up
        signed = weights * _agreement(cosines) * np.where(np.abs(cosines) > 0.5, 1, -1)
        # The second term holds the direction still where the normals say nothing, as along a lone wall.
        fit = (normals.T * signed) @ normals + 0.002 * weights.sum() * np.outer(up, up)
        up = np.linalg.eigh(fit)[1][:, 2]
    return up if up[2] > 0 else -up
