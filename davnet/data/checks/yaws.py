"""Telling boxes that lost their yaw from boxes that never had one."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from davnet.data.checks.fit import SHELLS, reach_of, surroundings
from davnet.data.checks.labels import LabelProblem
from davnet.structures.scene import Floats, Scene

_TURNS = np.radians(np.arange(30, 151, 15))
_SLACK = np.array([1, 1.15, 1.3])
"""A box that is merely tight fits as well when it grows as when it turns."""
_MOST_POINTS = 2000


def share_one_yaw(scenes: Sequence[Scene]) -> bool:
    """Whether there are boxes, and all have the same yaw."""
    return len({yaw for scene in scenes for yaw in scene.boxes[:, 6].tolist()}) == 1


def lie_across(xyz: Floats, boxes: Floats) -> Iterator[bool]:
    """For each long box with enough points: whether it clearly fits them better when turned.

    An axis-aligned box around a turned object does not, since it already holds all of the object.
    """
    long = boxes[boxes[:, 3:5].max(axis=1) > 1.3 * boxes[:, 3:5].min(axis=1)]
    for box, near in zip(long, surroundings(xyz, long), strict=True):
        points = near[np.abs(near[:, 2] - box[2] - 0.1 * box[5]) < 0.4 * box[5]]  # Without the ground.
        points = points[:: 1 + len(points) // _MOST_POINTS]
        reach = reach_of(points, box + np.outer([0, *_TURNS], np.eye(7)[6]))
        reach = np.vstack([reach[:1] / _SLACK[:, None], reach[1:]])
        inside = (reach <= SHELLS[1]).sum(axis=1)
        outside = (reach < SHELLS[2]).sum(axis=1) - inside
        fit = inside - 2 * outside
        best = len(_SLACK) + fit[len(_SLACK) :].argmax()
        if (most := max(inside[0], inside[len(_SLACK) :].max())) >= 15:
            gain = (fit[best] - fit[: len(_SLACK)].max()) / (most + 10)
            yield bool(gain > 0.4 and inside[best] > max(1.1 * inside[0], 5 * outside[best]))


def lost_yaws(across: Sequence[bool]) -> Iterator[LabelProblem]:
    """A problem if `lie_across` was true for many boxes. In correct real labels it is for up to 4%."""
    count = sum(across)
    if count >= max(3, math.ceil(0.06 * len(across))):
        message = (
            f"every box has the same yaw, but {count} of {len(across)} long ones lie across their objects: the yaws "
            "seem to have been lost, so export the labels again with their rotation"
        )
        yield LabelProblem(message, count >= max(5, 0.08 * len(across)))
