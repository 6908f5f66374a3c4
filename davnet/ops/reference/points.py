"""Sampling and neighbour search. Ties go to the lowest index."""

import torch
from torch import Tensor

from davnet.ops.reference.chunks import in_chunks


def squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    """(B, M, N) from (B, M, C) and (B, N, C), summed channel by channel as the kernels do. NaN becomes inf."""
    total = queries.new_zeros((*queries.shape[:2], points.shape[1]))
    for channel in range(points.shape[2]):
        total += (points[:, None, :, channel] - queries[:, :, None, channel]).square()
    return total.nan_to_num(nan=torch.inf, posinf=torch.inf)


def farthest_point_sample(points: Tensor, k: int) -> Tensor:
    """Indices (B, k) into ``points`` (B, N, C): point 0, then each time the farthest from all earlier picks."""
    picks = points.new_zeros((len(points), k), dtype=torch.int64)
    nearest = torch.where(points.isfinite().all(dim=2), torch.inf, -1).to(points.dtype)
    for i in range(1, k):
        latest = points.take_along_dim(picks[:, i - 1, None, None], dim=1)
        nearest = nearest.minimum(squared_distances(latest, points)[:, 0])
        picks[:, i] = nearest.argmax(dim=1)
    return picks


def ball_query(points: Tensor, centres: Tensor, radius: float, k: int) -> Tensor:
    """Indices (B, M, k) of the first ``points`` (B, N, 3) within ``radius`` of ``centres`` (B, M, 3), then -1."""
    ranks = torch.arange(1, k + 1, device=points.device)
    parts = []
    for part in in_chunks(centres, points):
        hits_so_far = (squared_distances(part, points) < radius * radius).cumsum(dim=2)
        # The n-th hit is where the running count first reaches n.
        indices = torch.searchsorted(hits_so_far, ranks.expand(*part.shape[:2], k).contiguous())
        parts.append(indices.masked_fill(indices == points.shape[1], -1))
    return torch.cat(parts, dim=1)


def knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Distances and indices, both (B, M, k), of the ``points`` (B, N, 3) nearest to ``queries`` (B, M, 3)."""
    distances, indices = [], []
    for part in in_chunks(queries, points):
        squared, order = squared_distances(part, points).sort(dim=2, stable=True)
        distances.append(squared[..., :k].sqrt())
        indices.append(order[..., :k].clone())
    return torch.cat(distances, dim=1), torch.cat(indices, dim=1)
