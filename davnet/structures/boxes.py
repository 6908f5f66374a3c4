"""Geometry of boxes ``(x, y, z, dx, dy, dz, yaw)``.

A box has its true centre and full sizes in metres, and yaw in radians counter-clockwise from +x.
All functions broadcast over leading dimensions.
"""

import math

import torch
from torch import Tensor


def rotate(vectors: Tensor, yaw: Tensor) -> Tensor:
    """Turn ``vectors`` (..., 3) about z by ``yaw`` (...)."""
    x, y, z = vectors.unbind(-1)
    cos, sin = yaw.cos(), yaw.sin()
    return torch.stack(torch.broadcast_tensors(x * cos - y * sin, x * sin + y * cos, z), dim=-1)


def wrap_angle(angle: Tensor, period: float = math.tau) -> Tensor:
    """The equivalent angle in ``[-period / 2, period / 2)``."""
    return angle - period * torch.floor(angle / period + 0.5)


def join(centres: Tensor, sizes: Tensor, yaw: Tensor) -> Tensor:
    """Boxes (..., 7) from ``centres`` (..., 3), ``sizes`` (..., 3) and ``yaw`` (...)."""
    return torch.cat([centres, sizes, yaw[..., None]], dim=-1)


def split(boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Centres (..., 3), sizes (..., 3) and yaw (...)."""
    return boxes[..., :3], boxes[..., 3:6], boxes[..., 6]


def enlarge(boxes: Tensor, margin: float) -> Tensor:
    """Move every face outwards by ``margin`` metres."""
    centres, sizes, yaw = split(boxes)
    return join(centres, sizes + 2 * margin, yaw)


def axis_aligned_hull(boxes: Tensor) -> Tensor:
    """The smallest boxes of yaw 0 that enclose ``boxes``."""
    centres, sizes, yaw = split(boxes)
    dx, dy, dz = sizes.unbind(-1)
    cos, sin = yaw.cos().abs(), yaw.sin().abs()
    hull = torch.stack([dx * cos + dy * sin, dx * sin + dy * cos, dz], dim=-1)
    return join(centres, hull, torch.zeros_like(yaw))


def footprints(boxes: Tensor) -> Tensor:
    """The boxes at z = 0 with height 1, where volume equals area."""
    flat = boxes.clone()
    flat[..., 2], flat[..., 5] = 0, 1
    return flat


def corners(boxes: Tensor) -> Tensor:
    """Corners (..., 8, 3): the bottom four counter-clockwise from the front left, then the top four."""
    centres, sizes, yaw = split(boxes[..., None, :])
    number = torch.arange(8, device=boxes.device)  # Computed, since copying a table to a GPU would wait for it.
    signs = 1 - 2 * torch.stack([(number + 1) // 2 % 2, number // 2 % 2, 1 - number // 4], dim=-1)
    return centres + rotate(signs * sizes / 2, yaw)
