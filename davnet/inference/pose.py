"""Rotating a scan to lie as the training scans did, and its boxes back."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from davnet.data.geometry import turn
from davnet.data.transforms.preprocessing import Preprocessing
from davnet.inference.lean import LEAST_LEAN, levelling
from davnet.structures.boxes import wrap_angle
from davnet.structures.detections import Detections
from davnet.structures.scene import Floats, PointCloud

_FAN = 0.7
"""How long the mean of the points' directions is, at least, when a sensor at the origin looked one way."""
_STEEP_ROAD = math.radians(9)
_FLAT = 0.7
"""Scenes with a lower `aspect` are mostly floor."""
_TURN_BEYOND = math.radians(35)
_NEAR_QUARTER = math.radians(20)


@dataclass(frozen=True, eq=False)
class Pose:
    """Two rotations about the origin, from the scan's frame to the network's."""

    level: Floats | None = None
    """(3, 3): about a horizontal axis."""
    turn: float = 0.0
    """Then about z, in radians."""

    @property
    def rotation(self) -> Floats:
        """(3, 3): from the scan's frame to the network's."""
        return turn(self.turn) if self.level is None else turn(self.turn) @ self.level

    def apply(self, cloud: PointCloud) -> PointCloud:
        """The scan in the network's frame."""
        return cloud if self.level is None and not self.turn else cloud.rotated(self.rotation)

    def restore(self, found: Detections) -> Detections:
        """From the network's frame to the scan's."""
        if self.level is None and not self.turn:
            return found
        rotation, angle = torch.from_numpy(self.rotation), torch.tensor(self.turn, dtype=torch.float64)
        spread = found.uncertainty
        return replace(
            found,
            boxes=restore_boxes(torch.from_numpy(found.boxes), rotation, angle).numpy(),
            uncertainty=None if spread is None else restore_uncertainty(torch.from_numpy(spread), rotation).numpy(),
            tilt=None if self.level is None else self.level.T,
        )


def find_pose(xyz: Floats, preprocessing: Preprocessing) -> Pose:
    """How to level and turn ``xyz`` (N, 3), so that it lies as the training scans did."""
    upright = preprocessing.height if preprocessing.upright is None else preprocessing.upright
    # Models without height are for outdoors, where a slight lean is mostly the ground's own, and does no harm.
    least = LEAST_LEAN if preprocessing.height else _STEEP_ROAD
    level = levelling(xyz, (preprocessing.aspect or 1) < _FLAT, least) if upright else None
    if preprocessing.view is None or (view := view_of(xyz, level)) is None:
        return Pose(level)
    angle = math.remainder(preprocessing.view - view, math.tau)
    # Frames differ by quarter turns far more often than by any other angle.
    quarters = math.pi / 2 * round(angle / (math.pi / 2))
    angle = quarters if abs(angle - quarters) < _NEAR_QUARTER else angle
    return Pose(level, angle if abs(angle) > _TURN_BEYOND else 0.0)


def view_of(xyz: Floats, level: Floats | None = None) -> float | None:
    """The direction, in radians from +x, in which the points fan out from the origin, if they do."""
    some = xyz[:: 1 + len(xyz) // 500]
    flat = (some if level is None else some @ level.T)[:, :2]
    distances = np.hypot(*flat.T)
    if len(flat) == 0 or distances.min() > 2 * np.ptp(flat, axis=0).max():
        return None  # The origin is too far off to be the sensor.
    x, y = (flat / distances[:, None].clip(min=1e-12)).mean(axis=0)
    return math.atan2(y, x) if math.hypot(x, y) > _FAN else None


# These two are in torch so that an exported program can hold them.
def restore_boxes(boxes: Tensor, rotation: Tensor, angle: Tensor) -> Tensor:
    """``boxes`` (K, 7) in the scan's frame, given a pose's ``rotation`` (3, 3) and its turn."""
    yaw = torch.where(angle == 0, boxes[:, 6:], wrap_angle(boxes[:, 6:] - angle))
    return torch.cat([boxes[:, :3] @ rotation, boxes[:, 3:6], yaw], dim=1)


def restore_uncertainty(uncertainty: Tensor, rotation: Tensor) -> Tensor:
    """Standard deviations (K, 7) in the scan's frame, from those in the network's."""
    return torch.cat([(uncertainty[:, :3].square() @ rotation.square()).sqrt(), uncertainty[:, 3:]], dim=1)
