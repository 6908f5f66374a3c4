"""The settings of pasting, and the store of objects that it draws on."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from davnet.config import Config
from davnet.data.geometry import inside
from davnet.data.transforms.pasting.cutouts import CutOut, cut_out, extent, within_budget
from davnet.data.transforms.pasting.ground import Ground, lowest_under
from davnet.data.transforms.pasting.placing import place, stands_on_another
from davnet.structures.names import class_key
from davnet.structures.scene import Floats, PointCloud, Scene

MOST_STORED_POINTS = 6_000_000
"""About 100 MB, and more than KITTI's objects hold. Beyond it the densest objects are thinned."""
_MOSTLY = 0.7


class Pasting(Config):
    fill_to: dict[str, NonNegativeInt]
    """For each class, how many objects to top a scene up to. Those that find no free place are left out."""
    probability: float = Field(default=1.0, ge=0, le=1)
    """The share of scenes that get any."""
    shift: NonNegativeFloat = 0.0
    """How far, in metres along x and y, an object may land from where it stood in its own scene."""
    min_points: PositiveInt = 5
    """Objects with fewer are never pasted."""


class ObjectBank:
    """The objects of ``scenes``, ready to paste. ``read`` gives the points of a scene by its index."""

    def __init__(self, settings: Pasting, scenes: Sequence[Scene], read: Callable[[int], PointCloud]) -> None:
        self.settings = settings
        self._fill_to = {class_key(name): count for name, count in settings.fill_to.items()}
        self._objects: dict[str, list[CutOut]] = {key: [] for key in self._fill_to}
        heights = [height for scene in scenes for height in scene.boxes[:, 5]]
        self._unit = float(np.median(heights)) if heights else 1.0
        for found in within_budget(self._cut_outs(scenes, read), MOST_STORED_POINTS, settings.min_points):
            self._objects[class_key(found.name)].append(found)
        # Cars stand on the road wherever they land. Cups may stand on any surface, such as a table without a label.
        self._on_ground = {
            key
            for key, objects in self._objects.items()
            if sum(each.on_ground for each in objects) > _MOSTLY * len(objects)
        }
        # Lamps and pictures keep their height. A cup that stood on a box is put down, as most cups stand.
        self._hanging = {
            key
            for key, objects in self._objects.items()
            if objects
            and key not in self._on_ground
            and np.median([each.clearance / each.box[5] for each in objects]) > 0.5
        }
        counts = Counter(
            (class_key(name), stacked)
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
        base, reach = extent(cloud.xyz)
        apart = base - [each.scan_base for each in drawn]
        # Scans from one sensor share its frame. Others, as in survey coordinates, are first laid over each other.
        moves = np.where(np.abs(apart) > reach, apart, 0)
        moves[:, 2] = np.where(apart[:, 2] > 0, apart[:, 2], moves[:, 2])  # Nothing may start below the floor.
        boxes[:, :3] += moves
        boxes[:, :2] += rng.uniform(-self.settings.shift, self.settings.shift, (len(boxes), 2))

        ground = self._surface_under(drawn, boxes, cloud.xyz)
        has_room = ground < boxes[:, 2] + boxes[:, 5] / 2  # Any higher is the top of something else.
        clearances = [each.clearance * (class_key(each.name) in self._hanging) for each in drawn]
        boxes[has_room, 2] = (ground + clearances + boxes[:, 5] / 2)[has_room]
        may_stack = [class_key(each.name) in self._stacking and rng.random() < 0.5 for each in drawn]
        placed = [drawn[i].moved_to(centre) for i, centre in place(boxes, scene.boxes, has_room, may_stack).items()]
        return _with_objects(scene, cloud, placed) if placed else (scene, cloud)

    def _cut_outs(self, scenes: Sequence[Scene], read: Callable[[int], PointCloud]) -> Iterator[CutOut]:
        for index, scene in enumerate(scenes):
            if wanted := [i for i, name in enumerate(scene.names) if self._fill_to.get(class_key(name))]:
                found = cut_out(scene, read(index), wanted, self._unit)
                yield from (each for each in found if len(each.cloud) >= self.settings.min_points)

    def _surface_under(self, drawn: list[CutOut], boxes: Floats, xyz: Floats) -> Floats:
        """(K,): the height that each would stand at in its box; infinite where there is nothing to stand on."""
        lowest = lowest_under(boxes, xyz)
        on_ground = [class_key(each.name) in self._on_ground for each in drawn]
        ground = Ground.fit(xyz, self._unit) if any(on_ground) else None
        return np.where(on_ground, ground.under(boxes, lowest), lowest) if ground else lowest

    def _draw(self, scene: Scene, rng: np.random.Generator) -> list[CutOut]:
        present = Counter(class_key(name) for name in scene.names)
        drawn = [
            objects[i]
            for key, objects in self._objects.items()
            for i in rng.choice(
                len(objects), np.clip(self._fill_to[key] - present[key], 0, len(objects)), replace=False
            )
        ]
        return [drawn[i] for i in rng.permutation(len(drawn))]


def _with_objects(scene: Scene, cloud: PointCloud, objects: list[CutOut]) -> tuple[Scene, PointCloud]:
    boxes, parts = np.reshape([each.box for each in objects], (-1, 7)), [cloud, *(each.points() for each in objects)]
    # Each hides what came before it, down to the surface that it stands on.
    covers = boxes + boxes[:, 5:6] * [0, 0, -0.04, 0, 0, 0.08, 0]
    joined = _joined(parts)
    points, hiding = np.divmod(np.flatnonzero(inside(joined.xyz, covers)), len(covers))
    starts = np.cumsum([len(part) for part in parts])
    seen = np.ones(len(joined), bool)
    seen[points[points < starts[hiding]]] = False
    joined = joined.subset(seen)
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
