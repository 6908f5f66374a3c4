"""From proposals to the detections that a user sees."""

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from davnet import ops
from davnet.boxes import axis_aligned_hull
from davnet.config import Config


class Postprocessing(Config):
    """The defaults give each object once. Benchmarks have protocols of their own: see `VOTENET_PROTOCOL`."""

    min_confidence: float = Field(default=0.05, ge=0, le=1)
    min_points: NonNegativeInt = 1
    """Boxes that hold fewer of the sampled points are dropped."""
    nms_iou: float = Field(default=0.25, ge=0, le=1)
    nms_on_hulls: bool = False
    """Compare axis-aligned hulls in place of the boxes."""
    nms_from_above: bool = False
    """Compare footprints in place of volumes."""
    nms_within_class: bool = False
    every_class: bool = False
    """Give a copy of each box for every class, in place of its likeliest class alone."""

    def select(
        self, boxes: Tensor, confidence: Tensor, class_probabilities: Tensor, xyz: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes (K, 7), scores (K,) and labels (K,), best first, from one scene's proposals and its points."""
        keep = (confidence > self.min_confidence).nonzero()[:, 0]
        if self.min_points:
            inside = ops.points_in_boxes(xyz, boxes[keep]).view(torch.uint8)
            # In bytes, a few rows at a time, since a wider sum would first copy the whole table.
            held = torch.stack([rows.sum(dim=0, dtype=torch.uint8) for rows in inside.split(255)]).sum(dim=0)
            keep = keep[held >= self.min_points]

        likeliest = class_probabilities.argmax(dim=1)
        compared = axis_aligned_hull(boxes[keep]) if self.nms_on_hulls else boxes[keep]
        groups = likeliest[keep] if self.nms_within_class else None
        nms = ops.nms_bev if self.nms_from_above else ops.nms_3d
        keep = keep[nms(compared, confidence[keep], self.nms_iou, groups)]

        labels = likeliest[keep]
        if self.every_class:
            classes = torch.arange(class_probabilities.shape[1], device=keep.device)
            keep, labels = torch.cartesian_prod(keep, classes).unbind(1)
        scores, order = (confidence[keep] * class_probabilities[keep, labels]).sort(descending=True, stable=True)
        return boxes[keep[order]], scores, labels[order]


VOTENET_PROTOCOL = Postprocessing(min_points=5, nms_on_hulls=True, nms_within_class=True, every_class=True)
"""What published SUN RGB-D and ScanNet scores use."""
