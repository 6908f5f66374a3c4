import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from davnet import ops
from davnet.structures import Targets
from davnet.structures.boxes import corners


def iou_prediction_loss(
    predicted: Tensor, boxes: Tensor, targets: Targets, beta: float = 1.0, least: float = 0.0
) -> Tensor:
    """Smooth L1 from ``predicted`` (B, P) to the best IoU that each of ``boxes`` (B, P, 7) has, or ``least``."""
    overlaps = ops.box_iou_3d(boxes.detach(), targets.boxes)
    best = torch.where(targets.real[:, None], overlaps, 0).amax(dim=2)
    return smooth_l1_loss(predicted, best.clamp(min=least), beta=beta)


def distance_iou_loss(boxes: Tensor, wanted: Tensor, as_published: bool = False) -> Tensor:
    """The DIoU loss (...) of rotated ``boxes`` (..., 7), with exact overlaps.

    It is 1 - IoU, plus the squared distance of the centres over the squared diagonal of the axis-aligned box around
    both. TR3D's code for rotated boxes takes that distance over x, y and dx, which ``as_published`` repeats.
    """
    both = torch.cat([corners(boxes), corners(wanted)], dim=-2)
    diagonal = (both.amax(dim=-2) - both.amin(dim=-2)).square().sum(dim=-1)
    squares = (boxes - wanted).square()
    distance = squares[..., 0] + squares[..., 1] + squares[..., 3 if as_published else 2]
    return 1 - ops.paired_box_iou_3d(boxes, wanted) + distance / diagonal
