import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from davnet import ops
from davnet.structures import Targets


def iou_prediction_loss(predicted: Tensor, boxes: Tensor, targets: Targets, beta: float = 1.0) -> Tensor:
    """Smooth L1 from ``predicted`` (B, P) to the best IoU that each of ``boxes`` (B, P, 7) really has."""
    overlaps = ops.box_iou_3d(boxes.detach(), targets.boxes)
    best = torch.where(targets.real[:, None], overlaps, 0).amax(dim=2)
    return smooth_l1_loss(predicted, best, beta=beta)
