"""Launches ``boxes.cu``."""

import torch
from torch import Tensor

from davnet.ops.cuda.driver import THREADS, WARP, launch, template

_NMS_ROWS = 4096
"""Boxes settled at a time, which keeps the table of clashes from growing with the square of their number."""


def points_in_boxes(points: Tensor, boxes: Tensor, inside: Tensor) -> None:
    arguments = points, _read_boxes(boxes), *inside.shape, inside
    launch("boxes.cu", template("points_in_boxes", points), *arguments, total=inside.numel())


def pairwise_iou(a: Tensor, b: Tensor, iou: Tensor) -> None:
    launch("boxes.cu", template("pairwise_iou", a), _read_boxes(a), _read_boxes(b), *iou.shape, iou, total=iou.numel())


def suppress(boxes: Tensor, groups: Tensor, threshold: float, keep: Tensor) -> None:
    count, words, boxes = len(boxes), -(-len(boxes) // WARP), _read_boxes(boxes)
    clashes = boxes.new_empty((min(count, _NMS_ROWS), words), dtype=torch.int32)
    removed = clashes.new_zeros(words)
    for first in range(0, count, _NMS_ROWS):
        rows = min(_NMS_ROWS, count - first)
        arguments = boxes, groups, count, first, rows, float(threshold), clashes
        launch("boxes.cu", template("find_clashes", boxes), *arguments, total=rows * words * WARP)
        launch("boxes.cu", "settle_clashes", clashes, count, first, rows, removed, keep, total=THREADS)


def _read_boxes(rows: Tensor) -> Tensor:
    """The eight numbers of each ``Box`` in ``geometry.h``."""
    count = rows.numel() // 7
    boxes = rows.new_empty((count, 8))
    launch("boxes.cu", template("read_boxes", rows), rows, count, boxes, total=count)
    return boxes


LAUNCHERS = (points_in_boxes, pairwise_iou, suppress)
