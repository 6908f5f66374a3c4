"""Augmentation by pasting labelled objects from other scenes, with their points."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from davnet import ops
from davnet.config import Config
from davnet.scene import Floats, PointCloud, Scene

MOST_STORED_POINTS = 3_000_000
"""Objects are collected, from scenes in random order, until they hold this many points, shared equally by class."""


class Pasting(Config):
    fill_to: dict[str, NonNegativeInt]
    """For each class, how many objects to top a scene up to. Those that find no free place are left out."""
    probability: float = Field(default=1.0, ge=0, le=1)
    """The share of scenes that get any."""
    shift: NonNegativeFloat = 0.0
    """How far, in metres along x and y, an object may land from where it stood in its own scene."""
    min_points: PositiveInt = 5
    """Objects with fewer are never pasted."""


@dataclass(frozen=True, eq=False)
class _Object:
    name: str
    box: Floats
    cloud: PointCloud
    clearance: float
    """The height of its bottom above the ground, in metres."""
    scan_centre: Floats


class ObjectBank:
    """The objects of ``scenes``, ready to paste. ``read`` gives the points of a scene by its index."""

    def __init__(self, settings: Pasting, scenes: Sequence[Scene], read: Callable[[int], PointCloud]) -> None:
        self.settings = settings
        self._fill_to = {name.casefold(): count for name, count in settings.fill_to.items()}
        self._objects: dict[str, list[_Object]] = {key: [] for key in self._fill_to}
        room = dict.fromkeys(self._fill_to, MOST_STORED_POINTS // max(1, len(self._fill_to)))
        for index in np.random.default_rng(0).permutation(len(scenes)).tolist():
            scene = scenes[index]
            wanted = [i for i, name in enumerate(scene.names) if room.get(name.casefold(), 0) > 0]
            if not wanted:
                continue
            for found in _cut_out(scene, read(index), wanted):
                if len(found.cloud) >= settings.min_points:
                    self._objects[found.name.casefold()].append(found)
                    room[found.name.casefold()] -= len(found.cloud)
        # Lamps and pictures keep their height. A cup that stood on a box is put down, as most cups stand.
        self._hanging = {
            key
            for key, objects in self._objects.items()
            if objects and np.median([each.clearance / each.box[5] for each in objects]) > 0.5
        }

    def paste(self, scene: Scene, cloud: PointCloud, rng: np.random.Generator) -> tuple[Scene, PointCloud]:
        """``scene``, whose points are ``cloud``, with more objects. They replace the points that they cover."""
        drawn = self._draw(scene, rng) if len(cloud) and rng.random() < self.settings.probability else []
        if not drawn:
            return scene, cloud
        boxes = np.array([each.box for each in drawn])
        centre, reach = _extent(cloud.xyz)
        apart = centre - [each.scan_centre for each in drawn]
        # Scans from one sensor share its frame. Others, as in survey coordinates, are first laid over each other.
        boxes[:, :3] += np.where(np.abs(apart) > reach, apart, 0)
        boxes[:, :2] += rng.uniform(-self.settings.shift, self.settings.shift, (len(boxes), 2))

        ground = _ground(boxes, cloud.xyz)
        has_room = ground < boxes[:, 2] + boxes[:, 5] / 2  # Any higher is the top of something else.
        clearances = [each.clearance * (each.name.casefold() in self._hanging) for each in drawn]
        boxes[has_room, 2] = (ground + clearances + boxes[:, 5] / 2)[has_room]
        placed = _free(boxes, scene.boxes, has_room)

        parts = [cloud.subset(_inside(cloud.xyz, boxes[placed]).sum(axis=1) == 0)]
        parts += [replace(drawn[i].cloud, xyz=drawn[i].cloud.xyz + (boxes[i] - drawn[i].box)[:3]) for i in placed]
        joined, names = _joined(parts), [*scene.names, *(drawn[i].name for i in placed)]
        return Scene(joined, np.vstack([scene.boxes, boxes[placed]]), names, scene.id), joined

    def _draw(self, scene: Scene, rng: np.random.Generator) -> list[_Object]:
        present = Counter(name.casefold() for name in scene.names)
        drawn = [
            objects[i]
            for key, objects in self._objects.items()
            for i in rng.choice(
                len(objects), np.clip(self._fill_to[key] - present[key], 0, len(objects)), replace=False
            )
        ]
        return [drawn[i] for i in rng.permutation(len(drawn))]


def _inside(xyz: Floats, boxes: Floats) -> NDArray[np.bool_]:
    inside: NDArray[np.bool_] = ops.points_in_boxes(torch.tensor(xyz), torch.tensor(boxes)).numpy()
    return inside


def _cut_out(scene: Scene, cloud: PointCloud, wanted: list[int]) -> Iterator[_Object]:
    """A point in several boxes goes with the smallest, so that a shelf brings no book without its label."""
    if len(cloud) == 0:
        return
    inside, volumes = _inside(cloud.xyz, scene.boxes), scene.boxes[:, 3:6].prod(axis=1)
    centre = _extent(cloud.xyz)[0]
    for i, ground in zip(wanted, _ground(scene.boxes[wanted], cloud.xyz), strict=True):
        own, box = inside[:, i].copy(), scene.boxes[i]
        own[own] = ~inside[own][:, volumes < volumes[i]].any(axis=1)
        yield _Object(scene.names[i], box, cloud.subset(own), box[2] - box[5] / 2 - ground, centre)


def _extent(xyz: Floats) -> tuple[Floats, Floats]:
    """The middle (3,) of a scan, and how far (3,) most of it reaches from there."""
    low, middle, high = np.percentile(xyz[:: 1 + len(xyz) // 500], [2, 50, 98], axis=0)
    return middle, (high - low) / 2


def _ground(boxes: Floats, xyz: Floats) -> Floats:
    """(K,): the height of the lowest tenth of the points in each box's footprint, or else within its length of that.

    It is infinite where there are none.
    """
    columns = boxes.copy()
    columns[:, 5] = np.inf
    surroundings = columns + 2 * boxes[:, 3:5].max(axis=1, keepdims=True) * [0, 0, 0, 1, 1, 0, 0]
    ground = np.full(len(boxes), np.inf)
    for i, (under, near) in enumerate(zip(_inside(xyz, columns).T, _inside(xyz, surroundings).T, strict=True)):
        heights = xyz[under if under.any() else near, 2]
        if len(heights):
            ground[i] = np.partition(heights, len(heights) // 10)[len(heights) // 10]
    return ground


def _free(boxes: Floats, taken: Floats, usable: NDArray[np.bool_]) -> list[int]:
    """Those of the usable ``boxes`` that overlap, seen from above, neither a taken place nor an earlier one of them."""
    overlaps = ops.box_iou_bev(torch.tensor(boxes), torch.tensor(np.vstack([boxes, taken]))).numpy() > 0
    placed: list[int] = []
    for i in np.flatnonzero(usable & ~overlaps[:, len(boxes) :].any(axis=1)).tolist():
        if not overlaps[i, placed].any():
            placed.append(i)
    return placed


def _joined(clouds: list[PointCloud]) -> PointCloud:
    """The first cloud with the others' points. It loses its instance labels, so that votes follow the boxes."""

    def column(name: str) -> Any:
        parts = [getattr(cloud, name) for cloud in clouds]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    return PointCloud(column("xyz"), column("colour"), column("intensity"), source=clouds[0].source)
