"""The settings of pasting, and the store of objects that it draws on."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from davnet.data.geometry import inside
from davnet.data.transforms.base import TransformConfig, TransformFunction
from davnet.data.transforms.pasting.cutouts import CutOut, cut_out, extent, within_budget
from davnet.data.transforms.pasting.ground import Ground, lowest_under
from davnet.data.transforms.pasting.placing import place, stands_on_another
from davnet.structures.names import class_key
from davnet.structures.scene import Floats, LoadedScene, PointCloud, Scene

MOST_STORED_POINTS = 6_000_000
"""About 100 MB, and more than KITTI's objects hold. Beyond it the densest objects are thinned."""
_MOSTLY = 0.7


class Pasting(TransformConfig):
    """Adds labelled objects from other training scenes, with their points: ground-truth sampling."""

    fill_to: dict[str, NonNegativeInt]
    """For each class, how many objects to top a scene up to. Those that find no free place are left out."""
    probability: float = Field(default=1.0, ge=0, le=1)
    """The share of scenes that get any."""
    shift: NonNegativeFloat = 0.0
    """How far, in metres along x and y, an object may land from where it stood in its own scene."""
    min_points: PositiveInt = 5
    """Objects with fewer are never pasted."""

    def build(self, scenes: Sequence[Scene], load: Callable[[int], LoadedScene]) -> TransformFunction:
        """Cut out the objects of ``scenes``, and give the function that pastes them."""
        return ObjectBank(self, scenes, load).paste

    def max_added_boxes(self) -> int:
        """The sum of ``fill_to``."""
        return sum(self.fill_to.values())


class ObjectBank:
    """The objects of ``scenes``, ready to paste. ``load`` reads a scene by its index."""

    def __init__(self, settings: Pasting, scenes: Sequence[Scene], load: Callable[[int], LoadedScene]) -> None:
        self.settings = settings
        self._fill_to = {class_key(name): count for name, count in settings.fill_to.items()}
        self._objects: dict[str, list[CutOut]] = {key: [] for key in self._fill_to}
        heights = [height for scene in scenes for height in scene.boxes[:, 5]]
        self._unit = float(np.median(heights)) if heights else 1.0
        for found in within_budget(self._cut_outs(scenes, load), MOST_STORED_POINTS, settings.min_points):
            self._objects[class_key(found.name)].append(found)
        # Cars stand on the road wherever they land. Cups may stand on any surface, such as a table without a label.
        self._on_ground = {
            key
            for key, objects in self._objects.items()
            if sum(each.on_ground for each in objects) > _MOSTLY * len(objects)
        }
        # Classes that are usually off the ground, such as lamps, keep their height. Others are put down.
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

    def paste(self, scene: LoadedScene, rng: np.random.Generator) -> LoadedScene:
        """``scene`` with more objects. They replace the points that they cover."""
        cloud = scene.cloud
        drawn = self._draw(scene, rng) if len(cloud) and rng.random() < self.settings.probability else []
        if not drawn:
            return scene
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
        return _with_objects(scene, placed) if placed else scene

    def _cut_outs(self, scenes: Sequence[Scene], load: Callable[[int], LoadedScene]) -> Iterator[CutOut]:
        for index, scene in enumerate(scenes):
            if self._wanted(scene.names) and (wanted := self._wanted((loaded := load(index)).names)):
                found = cut_out(loaded, wanted, self._unit)
                yield from (each for each in found if len(each.cloud) >= self.settings.min_points)

    def _wanted(self, names: Sequence[str]) -> list[int]:
        return [i for i, name in enumerate(names) if self._fill_to.get(class_key(name))]

    def _surface_under(self, drawn: list[CutOut], boxes: Floats, xyz: Floats) -> Floats:
        """(K,): the height that each would stand at in its box; infinite where there is nothing to stand on."""
        lowest = lowest_under(boxes, xyz)
        on_ground = [class_key(each.name) in self._on_ground for each in drawn]
        ground = Ground.fit(xyz, self._unit) if any(on_ground) else None
        return np.where(on_ground, ground.under(boxes, lowest), lowest) if ground else lowest

    def _draw(self, scene: LoadedScene, rng: np.random.Generator) -> list[CutOut]:
        present = Counter(class_key(name) for name in scene.names)
        drawn = [
            objects[i]
            for key, objects in self._objects.items()
            for i in rng.choice(
                len(objects), np.clip(self._fill_to[key] - present[key], 0, len(objects)), replace=False
            )
        ]
        return [drawn[i] for i in rng.permutation(len(drawn))]


def _with_objects(scene: LoadedScene, objects: list[CutOut]) -> LoadedScene:
    boxes = np.reshape([each.box for each in objects], (-1, 7))
    parts = [scene.cloud, *(each.points() for each in objects)]
    # Each object removes the earlier points in its box, down to the surface that it stands on.
    covers = boxes + boxes[:, 5:6] * [0, 0, -0.04, 0, 0, 0.08, 0]
    joined = _joined(parts)
    points, hiding = np.divmod(np.flatnonzero(inside(joined.xyz, covers)), len(covers))
    starts = np.cumsum([len(part) for part in parts])
    seen = np.ones(len(joined), bool)
    seen[points[points < starts[hiding]]] = False
    names = (*scene.names, *(each.name for each in objects))
    return LoadedScene(joined.subset(seen), np.vstack([scene.boxes, boxes]), names, scene.id)


def _joined(clouds: list[PointCloud]) -> PointCloud:
    """The first cloud with the others' points. It loses its instance labels, so that votes follow the boxes."""

    def column(name: str) -> Any:
        parts = [getattr(cloud, name) for cloud in clouds]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    # An error about a missing column should name the scan that lacks it.
    fewest_columns = max(clouds, key=lambda cloud: (cloud.colour is None) + (cloud.intensity is None))
    shared = [name for name in clouds[0].features if all(name in cloud.features for cloud in clouds)]
    features = {name: np.concatenate([cloud.features[name] for cloud in clouds]) for name in shared}
    source = fewest_columns.source
    return PointCloud(column("xyz"), column("colour"), column("intensity"), source=source, features=features)
