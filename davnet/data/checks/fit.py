"""How well labelled boxes fit their points, and which usual mistake would explain it if they do not."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch

from davnet import ops
from davnet.structures.scene import Floats

_MOST_POINTS = 4000
"""Around each box."""
_CHANCE_GAIN = 0.3
"""About how much a correct box can gain from a correction by chance."""
SHELLS = 0.7, 1.06, 1.33
"""In half sizes from the centre. A floor puts as many points in the shell outside the faces as in the one inside."""
_LENGTH_FOR_HEIGHT = [0, 1, 2, 5, 4, 3, 6]


@dataclass(frozen=True)
class Mistake:
    """A common error of convention in labels, and how to correct it."""

    description: str
    correct: Callable[[Floats], Floats]
    """Gives boxes (K, 7) without the mistake."""


def _raised(share: float) -> Callable[[Floats], Floats]:
    return lambda boxes: boxes + share * boxes[:, 5:6] * np.eye(7)[2]


def _length_and_height_swapped(boxes: Floats) -> Floats:
    """With length and height swapped, on the same bottom centre."""
    return _raised(0.5)(_raised(-0.5)(boxes)[:, _LENGTH_FOR_HEIGHT])


_DEGREES = Mistake("yaw is in degrees; multiply it by π/180", lambda boxes: boxes * [1, 1, 1, 1, 1, 1, math.pi / 180])
_TIGHT = Mistake("the boxes are a little too tight", lambda boxes: boxes * [1, 1, 1, 1.2, 1.2, 1.2, 1])
MISTAKES = (
    _TIGHT,
    Mistake("the sizes are half sizes; double them", lambda boxes: boxes * [1, 1, 1, 2, 2, 2, 1]),
    Mistake("z is the bottom centre of the box; add half its height", _raised(0.5)),
    _DEGREES,
    Mistake("yaw is negated, so that it runs clockwise; change its sign", lambda boxes: boxes * [1, 1, 1, 1, 1, 1, -1]),
    Mistake(
        "length and width are swapped, or yaw is a quarter turn off", lambda boxes: boxes[:, [0, 1, 2, 4, 3, 5, 6]]
    ),
    Mistake("length and height are swapped; our rows give length first", lambda boxes: boxes[:, _LENGTH_FOR_HEIGHT]),
    Mistake("length and height are swapped; KITTI's rows give height first", _length_and_height_swapped),
)


@dataclass(frozen=True, eq=False)
class Fit:
    """How well one box fits the points around it."""

    points: int
    contrast: float
    """From -1 to 1: how many more points lie just inside its faces than just outside. NaN if there are too few."""
    gains: Floats
    """For each of the `MISTAKES`, how much better it fits once corrected. NaN if that tells nothing."""

    @classmethod
    def of(cls, box: Floats, near: Floats, floor: float) -> Self:
        """From the points (N, 3) ``near`` the box, and the height of the scan's ``floor``."""
        variants = np.vstack([box, *(mistake.correct(box[None]) for mistake in MISTAKES)])
        held = int((reach_of(near, box[None]) <= 1).sum())
        some = near[:: 1 + len(near) // _MOST_POINTS]
        # An object's surface lies just inside the faces of its box, with nothing just outside.
        reach = reach_of(some, variants)
        inner, outer = (((low <= reach) & (reach < high)).sum(axis=1) for low, high in pairwise(SHELLS))
        contrast, seen = inner - outer, np.maximum((inner + outer)[1:], (inner + outer)[0])
        # Walls and loose boxes blur that, but most objects also stand on the ground.
        grounds = [[floor], [np.percentile(some[:, 2], 2) if len(some) else floor]]
        gaps = np.abs(variants[:, 2] - variants[:, 5] / 2 - grounds).min(axis=0)
        standing = np.exp(-np.square(4 * gaps / box[5]))
        gains = (contrast[1:] - contrast[0]) / (seen + 10) + (standing[1:] - standing[0]) / 2
        # A box that is merely loose can gain too, but only by losing its points.
        inside = (reach <= SHELLS[1]).sum(axis=1)
        gains = np.where(inside[1:] < 0.7 * inside[0], gains.clip(max=0), gains)
        changed = ops.box_iou_3d(torch.tensor(variants[1:]), torch.tensor(variants[:1])).numpy()[:, 0] < 0.75
        own = contrast[0] / (inner + outer)[0] if (inner + outer)[0] >= 20 else math.nan
        return cls(held, own, np.where(changed & (seen >= 20), gains, np.nan))


def fits(xyz: Floats, boxes: Floats) -> Iterator[Fit]:
    """How well each of ``boxes`` (K, 7) fits the points ``xyz`` (N, 3)."""
    if len(boxes) == 0:
        return
    floor = float(np.percentile(xyz[:: 1 + len(xyz) // _MOST_POINTS, 2], 1)) if len(xyz) else 0.0
    for box, near in zip(boxes, surroundings(xyz, boxes), strict=True):
        yield Fit.of(box, near, floor)


def surroundings(xyz: Floats, boxes: Floats) -> Iterator[Floats]:
    """The points around each box, as far as any correction of it could reach."""
    xyz = xyz.take(np.argsort(xyz[:, 0]), axis=0)
    along = np.ascontiguousarray(xyz[:, 0])
    for box in boxes:
        radius = SHELLS[-1] * math.hypot(max(box[3], box[5] / 2), box[4])
        first, last = np.searchsorted(along, [box[0] - radius, box[0] + radius])
        slab = xyz[first:last]
        near = (np.abs(slab[:, 1] - box[1]) <= radius) & (np.abs(slab[:, 2] - box[2]) <= max(2 * box[5], box[3]))
        yield slab[near]


class Suspicion(NamedTuple):
    """A mistake that the labels may have."""

    description: str
    evidence: float
    """How many standard errors above zero the mean gain from correcting it lies."""


def likely_mistake(boxes: Floats, measured: Sequence[Fit]) -> Suspicion | None:
    """The mistake whose correction most improves the ``measured`` fits of ``boxes`` (K, 7), if any does."""
    if np.count_nonzero(np.abs(boxes[:, 6]) > 2 * math.tau) > np.count_nonzero(boxes[:, 6]) / 4:
        return Suspicion(_DEGREES.description, math.inf)
    beyond_a_turn = np.abs(boxes[:, 6]) > math.tau + 0.01
    suspicions = []
    for mistake, column in zip(MISTAKES, np.transpose([fit.gains for fit in measured]), strict=False):
        gains = column[~np.isnan(column)]
        if len(gains) < max(1, len(column) / 20) or (mistake is _DEGREES and not beyond_a_turn.any()):
            continue
        evidence = gains.sum() / math.sqrt(len(gains) * gains.var() + _CHANCE_GAIN**2)
        if gains.mean() > 0.15 and evidence > 1:
            # Tight boxes gain from any change, and are no reason not to train.
            suspicions.append((gains.sum(), Suspicion(mistake.description, float(evidence) * (mistake is not _TIGHT))))
    return max(suspicions)[1] if suspicions else None


def reach_of(xyz: Floats, boxes: Floats) -> Floats:
    """(K, N): by how much each box would have to be scaled to reach each point."""
    x, y, z = xyz.T[:, None] - boxes.T[:3, :, None]
    cos, sin = np.cos(boxes[:, 6:]), np.sin(boxes[:, 6:])
    in_half_sizes = np.abs([x * cos + y * sin, y * cos - x * sin, z]) / (boxes.T[3:6, :, None] / 2)
    return np.asarray(in_half_sizes.max(axis=0))
