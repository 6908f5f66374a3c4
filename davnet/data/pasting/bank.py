"""The settings of pasting, and the store of objects that it draws on."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from davnet.config import Config
from davnet.data.geometry import inside
from davnet.data.pasting.placing import ground_under, place, stands_on_another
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
class CutOut:
    name: str
    box: Floats
    cloud: PointCloud
    clearance: float
    """The height of its bottom above the ground, in metres."""
    scan_base: Floats
    """(3,): the middle of its scan's floor."""

    def moved_to(self, centre: Floats) -> Self:
        cloud = replace(self.cloud, xyz=self.cloud.xyz + (centre - self.box[:3]))
        return replace(self, box=np.hstack([centre, self.box[3:]]), cloud=cloud)


class ObjectBank:
    """The objects of ``scenes``, ready to paste. ``read`` gives the points of a scene by its index."""

    def __init__(self, settings: Pasting, scenes: Sequence[Scene], read: Callable[[int], PointCloud]) -> None:
        self.settings = settings
        self._fill_to = {name.casefold(): count for name, count in settings.fill_to.items()}
        self._objects: dict[str, list[CutOut]] = {key: [] for key in self._fill_to}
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
        counts = Counter(
            (name.casefold(), stacked)
            for scene in scenes
            for name, stacked in zip(scene.names, stands_on_another(scene.boxes), strict=True)
        )
        self._stacking = {key for key in self._objects if counts[key, True] > counts[key, False] / 20}

    def paste(self, scene: Scene, cloud: PointCloud, rng: np.random.Generator) -> tuple[Scene, PointCloud]:
        """``scene``, whose points are ``cloud``, with more objects. They replace the points that they cover."""
        drawn = self._draw(scene, rng) if len(cloud) and rng.random() < self.settings.probability else []
        if not drawn:
            return scene, cloud
        boxes = np.array([each.box for each in drawn])
        base, reach = _extent(cloud.xyz)
        apart = base - [each.scan_base for each in drawn]
        # Scans from one sensor share its frame. Others, as in survey coordinates, are first laid over each other.
        moves = np.where(np.abs(apart) > reach, apart, 0)
        moves[:, 2] = np.where(apart[:, 2] > 0, apart[:, 2], moves[:, 2])  # Nothing may start below the floor.
        boxes[:, :3] += moves
        boxes[:, :2] += rng.uniform(-self.settings.shift, self.settings.shift, (len(boxes), 2))

        ground = ground_under(boxes, cloud.xyz)
        has_room = ground < boxes[:, 2] + boxes[:, 5] / 2  # Any higher is the top of something else.
        clearances = [each.clearance * (each.name.casefold() in self._hanging) for each in drawn]
        boxes[has_room, 2] = (ground + clearances + boxes[:, 5] / 2)[has_room]
        may_stack = [each.name.casefold() in self._stacking and rng.random() < 0.5 for each in drawn]
        placed = [drawn[i].moved_to(centre) for i, centre in place(boxes, scene.boxes, has_room, may_stack).items()]
        return _with_objects(scene, cloud, placed) if placed else (scene, cloud)

    def _draw(self, scene: Scene, rng: np.random.Generator) -> list[CutOut]:
        present = Counter(name.casefold() for name in scene.names)
        drawn = [
            objects[i]
            for key, objects in self._objects.items()
            for i in rng.choice(
                len(objects), np.clip(self._fill_to[key] - present[key], 0, len(objects)), replace=False
            )
        ]
        return [drawn[i] for i in rng.permutation(len(drawn))]


def _cut_out(scene: Scene, cloud: PointCloud, wanted: list[int]) -> Iterator[CutOut]:
    """A point in several boxes goes with the smallest, so that a shelf brings no book without its label."""
    if len(cloud) == 0:
        return
    held, volumes = inside(cloud.xyz, scene.boxes), scene.boxes[:, 3:6].prod(axis=1)
    base = _extent(cloud.xyz)[0]
    for i, with_own in zip(wanted, ground_under(scene.boxes[wanted], cloud.xyz), strict=True):
        # A dense lamp outnumbers the floor below it, and a cupboard may hide all of its floor, so look both ways.
        ground = min(with_own, *ground_under(scene.boxes[[i]], cloud.xyz[~held[:, i]]))
        own, box = held[:, i].copy(), scene.boxes[i]
        own[own] = ~held[own][:, volumes < volumes[i]].any(axis=1)
        yield CutOut(scene.names[i], box, cloud.subset(own), box[2] - box[5] / 2 - ground, base)


def _extent(xyz: Floats) -> tuple[Floats, Floats]:
    """The middle (3,) of a scan's floor, and half the size (3,) of most of the scan."""
    low, middle, high = np.percentile(xyz[:: 1 + len(xyz) // 500], [2, 50, 98], axis=0)
    return np.append(middle[:2], low[2]), (high - low) / 2


def _with_objects(scene: Scene, cloud: PointCloud, objects: list[CutOut]) -> tuple[Scene, PointCloud]:
    boxes, parts = np.reshape([each.box for each in objects], (-1, 7)), [cloud, *(each.cloud for each in objects)]
    # Each hides what came before it, down to the surface that it stands on.
    covers = boxes + boxes[:, 5:6] * [0, 0, -0.04, 0, 0, 0.08, 0]
    joined = _joined([part.subset(inside(part.xyz, covers[i:]).sum(axis=1) == 0) for i, part in enumerate(parts)])
    return Scene(
        joined, np.vstack([scene.boxes, boxes]), [*scene.names, *(each.name for each in objects)], scene.id
    ), joined


def _joined(clouds: list[PointCloud]) -> PointCloud:
    """The first cloud with the others' points. It loses its instance labels, so that votes follow the boxes."""

    def column(name: str) -> Any:
        parts = [getattr(cloud, name) for cloud in clouds]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    # An error about a missing column should name the scan that lacks it.
    poorest = max(clouds, key=lambda cloud: (cloud.colour is None) + (cloud.intensity is None))
    return PointCloud(column("xyz"), column("colour"), column("intensity"), source=poorest.source)
