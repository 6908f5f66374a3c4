"""Augmentation by pasting labelled objects from other scenes, with their points."""

from collections import Counter
from collections.abc import Callable, Sequence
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
"""Objects are collected, from scenes in random order, until they hold this many points in all."""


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


class ObjectBank:
    """The objects of ``scenes``, ready to paste. ``read`` gives the points of a scene by its index."""

    def __init__(self, settings: Pasting, scenes: Sequence[Scene], read: Callable[[int], PointCloud]) -> None:
        self.settings = settings
        self._fill_to = {name.casefold(): count for name, count in settings.fill_to.items()}
        self._objects: dict[str, list[_Object]] = {key: [] for key in self._fill_to}
        stored = 0
        for index in np.random.default_rng(0).permutation(len(scenes)).tolist():
            scene = scenes[index]
            wanted = [i for i, name in enumerate(scene.names) if name.casefold() in self._objects]
            if not wanted or stored >= MOST_STORED_POINTS:
                continue
            cloud = read(index)
            for i, inside in zip(wanted, _inside(cloud.xyz, scene.boxes[wanted]).T, strict=True):
                if inside.sum() >= settings.min_points:
                    found = _Object(scene.names[i], scene.boxes[i], cloud.subset(inside))
                    self._objects[found.name.casefold()].append(found)
                    stored += len(found.cloud)

    def paste(self, scene: Scene, cloud: PointCloud, rng: np.random.Generator) -> tuple[Scene, PointCloud]:
        """``scene``, whose points are ``cloud``, with more objects. They replace the points that they cover."""
        drawn = self._draw(scene, rng) if len(cloud) and rng.random() < self.settings.probability else []
        if not drawn:
            return scene, cloud
        boxes = np.array([each.box for each in drawn])
        boxes[:, :2] += rng.uniform(-self.settings.shift, self.settings.shift, (len(boxes), 2))
        placed = _free(boxes, scene.boxes, _seat(boxes, cloud.xyz))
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


def _seat(boxes: Floats, xyz: Floats) -> NDArray[np.bool_]:
    """Stand each of ``boxes`` on the ground under it, in place. False where there is no room, or no scan nearby.

    The ground is the lowest tenth of the points within the box's footprint, or failing those, within its length of it.
    """
    columns = boxes.copy()
    columns[:, 5] = np.inf
    surroundings = columns + 2 * boxes[:, 3:5].max(axis=1, keepdims=True, initial=0) * [0, 0, 0, 1, 1, 0, 0]
    fits = np.zeros(len(boxes), dtype=bool)
    for i, (under, near) in enumerate(zip(_inside(xyz, columns).T, _inside(xyz, surroundings).T, strict=True)):
        heights = xyz[under if under.any() else near, 2]
        if len(heights):
            ground, half = np.partition(heights, len(heights) // 10)[len(heights) // 10], boxes[i, 5] / 2
            fits[i] = ground < boxes[i, 2] + half  # Any higher is the top of something else.
            boxes[i, 2] = ground + half
    return fits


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
