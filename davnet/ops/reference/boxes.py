"""Box overlap without polygon clipping.

In the frame of box ``a``, clamp the outline of ``b`` to ``a``'s rectangle. The parts that were outside now
run along the border and enclose nothing, so the clamped outline encloses exactly the shared area. Green's
theorem gives that area as the integral of x dy, one edge at a time. No vertices are found or sorted, so
coincident edges need no special case and the result has a gradient.
"""

import torch
from torch import Tensor

from davnet.ops.reference.chunks import in_chunks
from davnet.structures.boxes import split


def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """Whether each of ``points`` (B, N, 3) lies in or on each of ``boxes`` (B, K, 7), as (B, N, K)."""
    centres, sizes, yaw = split(boxes[:, None])
    cos, sin = _cos_sin(yaw)
    parts = []
    for part in in_chunks(points, boxes):
        x, y, z = (part[:, :, None] - centres).unbind(-1)
        local = torch.stack([x * cos + y * sin, y * cos - x * sin, z], dim=-1)
        parts.append((local.abs() <= sizes / 2).all(dim=-1))
    return torch.cat(parts, dim=1) & (sizes > 0).all(dim=-1)


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """The IoU (...) of boxes ``a`` (..., 7) and ``b`` (..., 7), which broadcast."""
    (a_centre, a_size, a_yaw), (b_centre, b_size, b_yaw) = split(a), split(b)
    a_size, b_size = a_size.clamp(min=0), b_size.clamp(min=0)
    (a_cos, a_sin), (b_cos, b_sin) = _cos_sin(a_yaw), _cos_sin(b_yaw)
    dx, dy, z = (b_centre - a_centre).unbind(-1)
    x, y = dx * a_cos + dy * a_sin, dy * a_cos - dx * a_sin
    half_x, half_y, half_z = (a_size / 2).unbind(-1)
    b_half_x, b_half_y, b_half_z = (b_size / 2).unbind(-1)

    cos, sin = (b_cos * a_cos + b_sin * a_sin)[..., None], (b_sin * a_cos - b_cos * a_sin)[..., None]
    cos = torch.where(sin == 0, cos.sign(), cos)  # So that equal boxes give exactly 1.
    along = torch.stack([b_half_x, -b_half_x, -b_half_x, b_half_x], dim=-1)
    across = torch.stack([b_half_y, b_half_y, -b_half_y, -b_half_y], dim=-1)
    corner_x, corner_y = x[..., None] + along * cos - across * sin, y[..., None] + along * sin + across * cos
    area = _clamped_outline_area(corner_x, corner_y, half_x[..., None], half_y[..., None])
    height = half_z.minimum(z + b_half_z) - (-half_z).maximum(z - b_half_z)

    a_footprint, b_footprint = 4 * half_x * half_y, 4 * b_half_x * b_half_y
    rounding = 4 * torch.finfo(a.dtype).eps * a_footprint
    volumes = a_footprint * a_size[..., 2] + b_footprint * b_size[..., 2]
    overlap = (area > rounding) & (height > 0) & (a_footprint > 0) & (b_footprint > 0) & volumes.isfinite()
    shared = torch.where(overlap, area * height, 0)
    return shared / torch.where(overlap, volumes - shared, 1)


def _cos_sin(yaw: Tensor) -> tuple[Tensor, Tensor]:
    """Computed in float64, these round to the same float32 whichever maths library a backend has."""
    return yaw.double().cos().to(yaw.dtype), yaw.double().sin().to(yaw.dtype)


def _clamped_outline_area(x0: Tensor, y0: Tensor, half_x: Tensor, half_y: Tensor) -> Tensor:
    """The area inside counter-clockwise corners ``x0``, ``y0`` (..., 4) and within the centred rectangle."""
    x1, y1 = x0.roll(-1, dims=-1), y0.roll(-1, dims=-1)
    negligible = torch.finfo(x0.dtype).eps * (half_x + half_y)

    # Only the stretch of an edge between the rectangle's lower and upper sides has any dy.
    enter_y, leave_y = y0.clamp(-half_y, half_y), y1.clamp(-half_y, half_y)
    enter_x = x0 + (x1 - x0) * _ratio(enter_y - y0, y1 - y0, negligible, otherwise=0).clamp(0, 1)
    leave_x = x0 + (x1 - x0) * _ratio(leave_y - y0, y1 - y0, negligible, otherwise=1).clamp(0, 1)

    # Along that stretch, the clamped x rests at `first`, moves steadily to `last`, and rests there.
    first, last = enter_x.clamp(-half_x, half_x), leave_x.clamp(-half_x, half_x)
    share_inside = _ratio(last - first, leave_x - enter_x, negligible, otherwise=0)
    mean_x = (first + last + share_inside * ((enter_x - first) + (leave_x - last))) / 2
    edges = (mean_x * (leave_y - enter_y)).unbind(-1)
    return edges[0] + edges[1] + edges[2] + edges[3]  # In the kernels' order, which sum() does not promise.


def _ratio(part: Tensor, whole: Tensor, negligible: Tensor, otherwise: float) -> Tensor:
    usable = whole.abs() > negligible
    return torch.where(usable, part / torch.where(usable, whole, 1), otherwise)


def pairwise_iou(a: Tensor, b: Tensor) -> Tensor:
    """The IoU (B, N, M) of every pair from ``a`` (B, N, 7) and ``b`` (B, M, 7)."""
    return torch.cat([paired_iou(part[:, :, None], b[:, None]) for part in in_chunks(a, b)], dim=1)


def suppress(boxes: Tensor, groups: Tensor, threshold: float) -> Tensor:
    """The mask (N,) that greedy NMS keeps of ``boxes`` (N, 7), sorted best first, within each of ``groups`` (N,)."""
    keep = torch.ones_like(groups, dtype=torch.bool)
    for i in range(len(boxes) - 1):
        clashes = (paired_iou(boxes[i], boxes[i + 1 :]) > threshold) & (groups[i + 1 :] == groups[i])
        keep[i + 1 :] &= ~(clashes & keep[i])
    return keep
