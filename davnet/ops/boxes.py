"""Operators on boxes ``(x, y, z, dx, dy, dz, yaw)``. A box without volume, or with a NaN, overlaps nothing."""

import torch
from torch import Tensor

from davnet.ops.checks import check_coordinates, check_devices, check_indices, check_shapes, check_tensors
from davnet.ops.dispatch import operator
from davnet.ops.reference import boxes as reference
from davnet.structures.boxes import footprints


def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """Whether each of ``points`` (N, 3) lies in or on each of ``boxes`` (K, 7), as (N, K).

    Batches (B, N, 3) and (B, K, 7) give (B, N, K).
    """
    check_tensors(points=points, boxes=boxes)
    if points.dim() == 3:
        return _points_in_boxes(points, boxes)
    check_shapes(points=(points, "N 3"), boxes=(boxes, "K 7"))
    return _points_in_boxes(points[None], boxes[None])[0]


def box_iou_3d(a: Tensor, b: Tensor) -> Tensor:
    """Exact, differentiable IoU (N, M) of every pair from ``a`` (N, 7) and ``b`` (M, 7).

    Batches (B, N, 7) and (B, M, 7) give (B, N, M).
    """
    check_tensors(a=a)
    if a.dim() != 3:
        check_shapes(a=(a, "N 7"), b=(b, "M 7"))
        return box_iou_3d(a[None], b[None])[0]
    check_shapes(a=(a, "B N 7"), b=(b, "B M 7"))
    if torch.is_grad_enabled() and (a.requires_grad or b.requires_grad):
        return paired_box_iou_3d(a[:, :, None], b[:, None])
    return _pairwise_iou(a, b)


def box_iou_bev(a: Tensor, b: Tensor) -> Tensor:
    """As `box_iou_3d`, for the footprints seen from above."""
    return box_iou_3d(_footprints("a", a), _footprints("b", b))


def paired_box_iou_3d(a: Tensor, b: Tensor) -> Tensor:
    """Exact, differentiable IoU (...) of each box of ``a`` (..., 7) with its partner in ``b`` (..., 7)."""
    _check_boxes("a", a)
    _check_boxes("b", b)
    check_coordinates(a=a, b=b)
    check_devices(a=a, b=b)
    if any(m != n and m != 1 and n != 1 for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False)):
        raise ValueError(f"a and b must have shapes that broadcast, got {tuple(a.shape)} and {tuple(b.shape)}")
    return reference.paired_iou(a, b)


def nms_3d(boxes: Tensor, scores: Tensor, threshold: float, groups: Tensor | None = None) -> Tensor:
    """Indices of the ``boxes`` (N, 7) that greedy NMS keeps, best of ``scores`` (N,) first.

    A kept box suppresses later ones whose IoU with it exceeds ``threshold``. With ``groups`` (N,), such as
    class labels, it does so only within its own group. Equal scores keep their order; NaN ranks last.
    """
    order, kept = _order_and_mask(boxes, scores, threshold, groups)
    return order[kept]


def nms_3d_mask(boxes: Tensor, scores: Tensor, threshold: float, groups: Tensor | None = None) -> Tensor:
    """As `nms_3d`, but gives a mask (N,) of the kept boxes. The fixed shape avoids synchronising with a GPU."""
    order, kept = _order_and_mask(boxes, scores, threshold, groups)
    return torch.empty_like(kept).scatter(0, order, kept)


def nms_bev(boxes: Tensor, scores: Tensor, threshold: float, groups: Tensor | None = None) -> Tensor:
    """As `nms_3d`, for the footprints seen from above."""
    return nms_3d(_footprints("boxes", boxes), scores, threshold, groups)


def _order_and_mask(boxes: Tensor, scores: Tensor, threshold: float, groups: Tensor | None) -> tuple[Tensor, Tensor]:
    check_shapes(boxes=(boxes, "N 7"), scores=(scores, "N"))
    if groups is None:
        groups = torch.zeros_like(scores, dtype=torch.int64)
    check_shapes(boxes=(boxes, "N 7"), groups=(groups, "N"))
    order = torch.where(scores.isnan(), -torch.inf, scores).argsort(descending=True, stable=True)
    return order, _suppress(boxes.detach()[order], groups[order], threshold)


def _check_boxes(name: str, boxes: Tensor) -> None:
    check_tensors(**{name: boxes})
    if boxes.shape[-1:] != (7,):
        raise ValueError(f"{name} must have shape (..., 7), got {tuple(boxes.shape)}")


def _footprints(name: str, boxes: Tensor) -> Tensor:
    _check_boxes(name, boxes)
    return footprints(boxes)


@operator(reference.points_in_boxes)
def _points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    check_shapes(points=(points, "B N 3"), boxes=(boxes, "B K 7"))
    check_coordinates(points=points, boxes=boxes)
    return points.new_empty((*points.shape[:2], boxes.shape[1]), dtype=torch.bool)


@operator(reference.pairwise_iou)
def _pairwise_iou(a: Tensor, b: Tensor) -> Tensor:
    check_shapes(a=(a, "B N 7"), b=(b, "B M 7"))
    check_coordinates(a=a, b=b)
    return a.new_empty((*a.shape[:2], b.shape[1]))


@operator(reference.suppress)
def _suppress(boxes: Tensor, groups: Tensor, threshold: float) -> Tensor:
    check_shapes(boxes=(boxes, "N 7"), groups=(groups, "N"))
    check_coordinates(boxes=boxes)
    check_indices("groups", groups)
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be between 0 and 1, got {threshold}")
    return boxes.new_empty(boxes.shape[:1], dtype=torch.bool)
