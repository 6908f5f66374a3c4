"""Sampling and neighbour search. Ties go to the lowest index on every backend."""

import torch
from torch import Tensor

from davnet.ops.checks import check_coordinates, check_shapes, check_tensors
from davnet.ops.dispatch import operator
from davnet.ops.grouping import group
from davnet.ops.reference import points as reference


def farthest_point_sample(points: Tensor, k: int) -> Tensor:
    """Indices (B, k) of well-spread rows of ``points`` (B, N, C). More than three channels give F-FPS.

    The first pick is point 0, and each later one is the point farthest from all earlier picks. Points that
    are not finite are passed over. Once every distinct point is taken, picks repeat.
    """
    check_tensors(points=points)
    return _farthest_point_sample(points, k)


def ball_query(points: Tensor, centres: Tensor, radius: float, k: int) -> Tensor:
    """Indices (B, M, k) of ``points`` (B, N, 3) closer than ``radius`` to each of ``centres`` (B, M, 3).

    A ball keeps its first ``k`` points in storage order, not its nearest. Unused slots hold -1.
    """
    check_tensors(points=points, centres=centres)
    return _ball_query(points, centres, radius, k)


def knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Distances and indices, both (B, M, k), of the ``points`` (B, N, 3) nearest to ``queries`` (B, M, 3).

    Nearest come first. Distances are Euclidean and differentiable; one that is not finite counts as infinite.
    """
    check_tensors(points=points, queries=queries)
    with torch.no_grad():
        distances, indices = _knn(points, queries, k)
    if torch.is_grad_enabled() and (points.requires_grad or queries.requires_grad):
        finite = distances.isfinite()
        # Masked before the norm, whose gradient at NaN would reach the query.
        offsets = torch.where(finite[..., None], group(points, indices) - queries[:, :, None], 0)
        distances = torch.where(finite, torch.linalg.vector_norm(offsets, dim=-1), distances)
    return distances, indices


@operator(reference.farthest_point_sample)
def _farthest_point_sample(points: Tensor, k: int) -> Tensor:
    check_shapes(points=(points, "B N C"))
    check_coordinates(points=points)
    if points.shape[2] < 3:
        raise ValueError(f"points must have at least 3 channels, got {tuple(points.shape)}")
    if not 0 <= k <= points.shape[1]:
        raise ValueError(f"k must be between 0 and the number of points, {points.shape[1]}, got {k}")
    return points.new_empty((points.shape[0], k), dtype=torch.int64)


@operator(reference.ball_query)
def _ball_query(points: Tensor, centres: Tensor, radius: float, k: int) -> Tensor:
    check_shapes(points=(points, "B N 3"), centres=(centres, "B M 3"))
    check_coordinates(points=points, centres=centres)
    if not radius >= 0 or k < 1:
        raise ValueError(f"radius must be at least 0 and k at least 1, got {radius} and {k}")
    return centres.new_empty((*centres.shape[:2], k), dtype=torch.int64)


@operator(reference.knn)
def _knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    check_shapes(points=(points, "B N 3"), queries=(queries, "B M 3"))
    check_coordinates(points=points, queries=queries)
    if not 1 <= k <= points.shape[1]:
        raise ValueError(f"k must be between 1 and the number of points, {points.shape[1]}, got {k}")
    shape = (*queries.shape[:2], k)
    return queries.new_empty(shape), queries.new_empty(shape, dtype=torch.int64)
