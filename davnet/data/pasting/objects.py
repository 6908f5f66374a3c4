"""An object cut out of its scan, and the ways to vary it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from davnet.data.geometry import turn
from davnet.scene import Floats, PointCloud

_FEWEST_LEFT = 20


@dataclass(frozen=True, eq=False)
class CutOut:
    name: str
    box: Floats
    cloud: PointCloud
    clearance: float
    """The height of its bottom above the ground, in metres."""
    scan_base: Floats
    """(3,): the middle of its scan's floor."""

    def in_box(self) -> Floats:
        """Its points (N, 3) in the box's frame."""
        return (self.cloud.xyz - self.box[:3]) @ turn(self.box[6])

    def share_spanned(self) -> float:
        """The lesser of its length and width that its points span, leaving out the ground."""
        points = self.in_box()
        raised = points[points[:, 2] > -0.45 * self.box[5], :2]
        return float((np.ptp(raised, axis=0) / self.box[3:5]).min()) if len(raised) else 0.0

    def reshaped(self, angle: float, factors: Floats) -> Self:
        """Turned about its centre, and stretched by ``factors`` (3,) along its own axes."""
        box = np.hstack([self.box[:3], self.box[3:6] * factors, self.box[6] + angle])
        return replace(
            self, box=box, cloud=replace(self.cloud, xyz=(self.in_box() * factors) @ turn(box[6]).T + box[:3])
        )

    def moved_to(self, centre: Floats) -> Self:
        cloud = replace(self.cloud, xyz=self.cloud.xyz + (centre - self.box[:3]))
        return replace(self, box=np.hstack([centre, self.box[3:]]), cloud=cloud)

    def partly_hidden(self, refit: bool, rng: np.random.Generator) -> Self:
        """Without its points below a slanting plane, as behind something. ``refit`` shrinks the box to the rest."""
        points, normal = self.in_box(), rng.normal(size=3)
        heights = points / self.box[3:6] @ [*normal[:2], abs(normal[2])]
        keep = heights >= np.quantile(heights, rng.uniform(0.3, 0.9))
        if keep.sum() < _FEWEST_LEFT:
            return self
        low, high = points[keep].min(axis=0), points[keep].max(axis=0)
        centre, sizes = self.box[:3] + turn(self.box[6]) @ (low + high) / 2, np.maximum(high - low, self.box[3:6] / 20)
        return replace(
            self, box=np.hstack([centre, sizes, self.box[6]]) if refit else self.box, cloud=self.cloud.subset(keep)
        )
