"""Turns and boxes for scans, which are NumPy arrays in float64."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from davnet import ops
from davnet.structures.scene import Floats


def rotation(angles: Sequence[float], order: str) -> Floats:
    """The product, in this ``order`` of axes, of turns by ``angles`` in radians about x, y and z."""
    product = np.eye(3)
    for axis in map("xyz".index, order):
        # Rolling the axes brings z to this one.
        product = product @ np.roll(turn(angles[axis]), axis + 1, axis=(0, 1))
    return product


def turn(yaw: float) -> Floats:
    """The matrix that turns column vectors about z."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def inside(xyz: Floats, boxes: Floats) -> NDArray[np.bool_]:
    """(N, K), for ``xyz`` (N, 3) and ``boxes`` (K, 7)."""
    held: NDArray[np.bool_] = ops.points_in_boxes(torch.tensor(xyz), torch.tensor(boxes)).numpy()
    return held
