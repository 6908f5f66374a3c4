"""From proposals to the detections that a user sees."""

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor
from torch.nn.functional import pad

from davnet import ops
from davnet.config import Config
from davnet.structures.boxes import axis_aligned_hull, footprints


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
    nms_iou_across_classes: float | None = Field(default=None, gt=0, le=1)
    """With ``nms_within_class``: boxes of two classes that overlap by more than this are still one object."""
    every_class: bool = False
    """Give a copy of each box for every class, in place of its likeliest class alone."""
    nms_each_class: bool = False
    """Give a copy for every class whose score exceeds ``min_confidence``, and run NMS on each class's copies."""

    def screen(self, boxes: Tensor, confidence: Tensor, xyz: Tensor) -> Tensor:
        """``confidence`` (P,) with 0 for the ``boxes`` (P, 7) that are too doubtful, or hold too few of ``xyz``."""
        keep = confidence > self.min_confidence
        if self.min_points:
            inside = ops.points_in_boxes(xyz, torch.where(keep[:, None], boxes, 0)).view(torch.uint8)
            # In bytes, a few rows at a time, since a wider sum would first copy the whole table.
            blocks = pad(inside, (0, 0, 0, -len(inside) % 250)) if len(inside) % 250 else inside
            keep = keep & (blocks.unflatten(0, (-1, 250)).sum(dim=1, dtype=torch.uint8).sum(dim=0) >= self.min_points)
        return torch.where(keep, confidence, 0)

    def compared(self, boxes: Tensor) -> Tensor:
        """The solids (P, 7) whose overlaps NMS measures."""
        solids = axis_aligned_hull(boxes) if self.nms_on_hulls else boxes
        return footprints(solids) if self.nms_from_above else solids

    def rank(self, boxes: Tensor, confidence: Tensor, class_probabilities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The row, score and label, all (K,) and best first, of each detection among screened proposals."""
        if self.nms_each_class:
            return self._rank_each_class(boxes, confidence[:, None] * class_probabilities)
        likeliest, classes = class_probabilities.argmax(dim=1), class_probabilities.shape[1]
        compared, groups = self.compared(boxes), likeliest if self.nms_within_class else None
        kept = ops.nms_3d_mask(compared, confidence, self.nms_iou, groups) & (confidence > 0)
        if self.nms_within_class and self.nms_iou_across_classes is not None:
            # The boxes that are out already rank last, so they suppress none that is kept.
            kept = kept & ops.nms_3d_mask(compared, confidence * kept, self.nms_iou_across_classes)

        wanted = (likeliest[:, None] == torch.arange(classes, device=kept.device)) | self.every_class
        scores, order = (confidence[:, None] * class_probabilities).flatten().sort(descending=True, stable=True)
        chosen = (kept[:, None] & wanted).flatten()[order].nonzero()[:, 0]
        return order[chosen] // classes, scores[chosen], order[chosen] % classes

    def _rank_each_class(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, labels = (scores > self.min_confidence).nonzero().unbind(1)
        kept = ops.nms_3d(self.compared(boxes)[rows], scores[rows, labels], self.nms_iou, labels)
        return rows[kept], scores[rows, labels][kept], labels[kept]


VOTENET_PROTOCOL = Postprocessing(min_points=5, nms_on_hulls=True, nms_within_class=True, every_class=True)
"""What published SUN RGB-D and ScanNet scores use."""
