"""Labelled objects, cut out of their scans."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from davnet.data.geometry import inside
from davnet.data.transforms.pasting.ground import Ground, lowest_under
from davnet.structures.scene import Floats, LoadedScene, PointCloud


@dataclass(frozen=True, eq=False)
class CutOut:
    """One labelled object: its class, its box (7,) and its points."""

    name: str
    box: Floats
    cloud: PointCloud
    """Measured from the box's centre, so that float32 holds it."""
    clearance: float
    """The height of its bottom above the points under it, in metres."""
    on_ground: bool
    """Whether it stands on its scan's `Ground`."""
    scan_base: Floats
    """(3,): the middle of its scan's floor."""

    def moved_to(self, centre: Floats) -> Self:
        """The object with its box at ``centre`` (3,)."""
        return replace(self, box=np.hstack([centre, self.box[3:]]))

    def points(self) -> PointCloud:
        """Its points in the frame of its box's scene."""
        return replace(self.cloud, xyz=self.cloud.xyz + self.box[:3])

    def thinned(self, most: int) -> Self:
        """The object with at most ``most`` points, the same ones each time."""
        if len(self.cloud) <= most:
            return self
        return replace(self, cloud=self.cloud.subset(np.random.default_rng(0).permutation(len(self.cloud))[:most]))


def cut_out(scene: LoadedScene, wanted: list[int], unit: float) -> Iterator[CutOut]:
    """The objects in the ``wanted`` boxes. ``unit`` is as in `Ground.fit`.

    A point in several boxes goes with the smallest, so that a shelf brings no book without its label.
    """
    if len(cloud := scene.cloud) == 0:
        return
    held, volumes, boxes = inside(cloud.xyz, scene.boxes), scene.boxes[:, 3:6].prod(axis=1), scene.boxes[wanted]
    # A dense lamp outnumbers the floor below it, and a cupboard may hide all of its floor, so look both ways.
    lowest = np.minimum(lowest_under(boxes, cloud.xyz), lowest_under(boxes, cloud.xyz, held[:, wanted]))
    ground, bottoms, base = Ground.fit(cloud.xyz, unit), boxes[:, 2] - boxes[:, 5] / 2, extent(cloud.xyz)[0]
    on_ground = np.abs(bottoms - (ground.under(boxes, lowest) if ground else np.inf)) < boxes[:, 5] / 3
    for i, clearance, grounded in zip(wanted, bottoms - lowest, on_ground.tolist(), strict=True):
        rows, box = np.flatnonzero(held[:, i]), scene.boxes[i]
        own = cloud.subset(rows[~held[rows][:, volumes < volumes[i]].any(axis=1)])
        own = replace(own, xyz=(own.xyz - box[:3]).astype(np.float32), instances=None)
        yield CutOut(scene.names[i], box, own, clearance, grounded, base)


def within_budget(objects: Iterable[CutOut], budget: int, fewest: int) -> list[CutOut]:
    """All of ``objects``. The densest are thinned, but not below ``fewest`` points, to ``budget`` points in all."""
    kept, total, most = list[CutOut](), 0, budget
    for found in objects:
        kept.append(found.thinned(most))
        total += len(kept[-1].cloud)
        while total > budget and most > fewest:
            most = max(fewest, max(len(each.cloud) for each in kept) * 7 // 8)
            for i, each in enumerate(kept):
                kept[i] = each.thinned(most)
            total = sum(len(each.cloud) for each in kept)
    return kept


def extent(xyz: Floats) -> tuple[Floats, Floats]:
    """The middle (3,) of a scan's floor, and half the size (3,) of most of the scan."""
    low, middle, high = np.percentile(xyz[:: 1 + len(xyz) // 500], [2, 50, 98], axis=0)
    return np.append(middle[:2], low[2]), (high - low) / 2
