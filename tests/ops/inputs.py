"""Inputs for the operator suite, and the outside oracle for overlaps."""

import math

import numpy as np
import shapely
import torch
from shapely import affinity

from davnet.structures.boxes import rotate


def uniform(count):
    return torch.rand(2, count, 3) * 2 - 1


def lattice(count):
    """Nearly every distance ties, exactly."""
    return torch.randint(-4, 5, (2, count, 3)) / 4


def rounded_lattice(count):
    """Distances tie but for rounding, which a fused multiply-add would change."""
    return torch.randint(-5, 6, (2, count, 3)) * 0.1 + 0.37


def duplicates(count):
    return uniform(5)[:, torch.randint(5, (count,))]


def one_place(count):
    return torch.full((2, count, 3), 0.25)


def sorted_line(count):
    return torch.linspace(-1, 1, count)[None, :, None] * torch.eye(3)[:2, None]


def far_away(count):
    return uniform(count) + 10_000


def overflowing(count):
    """Some finite points are so far off that their squared distance is infinite in float32."""
    return uniform(count) * torch.where(torch.rand(2, count, 1) < 0.05, 1e30, 1)


def not_finite(count):
    """Includes the first point of the first scene, where sampling starts."""
    points = uniform(count)
    for value in (math.nan, math.inf, -math.inf):
        points[torch.rand_like(points) < 0.03] = value
    points[0, 0, 1] = math.nan
    return points


def all_nan(count):
    return torch.full((2, count, 3), math.nan)


CLOUDS = [
    uniform,
    lattice,
    rounded_lattice,
    duplicates,
    one_place,
    sorted_line,
    far_away,
    overflowing,
    not_finite,
    all_nan,
]


def strided(tensor):
    """The same values, with reversed strides, gaps and an offset."""
    order = list(reversed(range(tensor.dim())))
    return torch.stack([torch.zeros_like(tensor).permute(order), tensor.permute(order)], dim=-1)[..., 1].permute(order)


def random_boxes(*shape, spread=1.5):
    low = torch.tensor([-spread, -spread, -0.5, 0.2, 0.2, 0.2, -7])
    high = torch.tensor([spread, spread, 0.5, 2, 2, 2, 7])
    return low + torch.rand(*shape, 7) * (high - low)


def aligned_boxes(count):
    """Edges and corners coincide all the time."""
    yaw = torch.randint(-2, 3, (count, 1)) * (math.pi / 2)
    return torch.cat([torch.randint(-2, 3, (count, 3)) / 2, torch.randint(1, 4, (count, 3)), yaw], dim=1)


def turned_aligned_boxes(count):
    """Overlaps are simple fractions but for rounding."""
    boxes, yaw = aligned_boxes(count), torch.rand(()) * math.tau
    boxes[:, :3] = rotate(boxes[:, :3], yaw)
    boxes[:, 2], boxes[:, 5], boxes[:, 6] = 0, 1, boxes[:, 6] + yaw
    return boxes


def footprint(box):
    x, y, _, dx, dy, _, yaw = box.tolist()
    rectangle = shapely.box(-dx / 2, -dy / 2, dx / 2, dy / 2)
    return affinity.translate(affinity.rotate(rectangle, yaw, origin=(0, 0), use_radians=True), x, y)


def shapely_iou(a, b, from_above=False):
    a, b = a.double(), b.double()
    outlines_a, outlines_b = (np.array([footprint(box) for box in boxes]) for boxes in (a, b))
    # Without a grid, shapely itself fails on edges that nearly coincide.
    shared = torch.from_numpy(shapely.area(shapely.intersection(outlines_a[:, None], outlines_b, grid_size=1e-12)))
    size_a, size_b = a[:, 3] * a[:, 4], b[:, 3] * b[:, 4]
    if not from_above:
        top = torch.minimum((a[:, 2] + a[:, 5] / 2)[:, None], b[:, 2] + b[:, 5] / 2)
        bottom = torch.maximum((a[:, 2] - a[:, 5] / 2)[:, None], b[:, 2] - b[:, 5] / 2)
        shared, size_a, size_b = shared * (top - bottom).clamp(min=0), size_a * a[:, 5], size_b * b[:, 5]
    return shared / (size_a[:, None] + size_b - shared)
