"""Launches ``sampling.cu`` and ``neighbours.cu``."""

import torch
from torch import Tensor

from davnet.ops.cuda.driver import WARP, launch, template

MOST_NEIGHBOURS = 32
"""That a thread's registers hold."""

_SAMPLING_THREADS = 1024
_POINTS_IN_REGISTERS = 8
_KNN_THREADS = 128


def farthest_point_sample(points: Tensor, k: int, picks: Tensor) -> None:
    scenes, count, channels = points.shape
    if picks.numel() == 0:
        return
    threads = min(_SAMPLING_THREADS, -(-count // WARP) * WARP)
    arguments: tuple[Tensor | int, ...]
    if channels > 3:
        kernel = template("sample_in_features", points)
        arguments = points.transpose(1, 2).contiguous(), points.new_empty((scenes, count)), count, channels
    elif count <= _SAMPLING_THREADS * _POINTS_IN_REGISTERS:
        # Few warps with full registers reach each barrier sooner than many with one point a thread.
        threads = -(-count // (WARP * _POINTS_IN_REGISTERS)) * WARP
        kernel, arguments = template("sample_in_registers", points, _POINTS_IN_REGISTERS), (points, count)
    else:
        kernel = template("sample_in_buckets", points)
        arguments = points, _spatial_order(points), points.new_empty((scenes, count, 4)), count
    launch("sampling.cu", kernel, *arguments, k, picks, total=scenes * threads, threads=threads)


def _spatial_order(points: Tensor) -> Tensor:
    """(B, N): an order that puts near points together. It decides only the speed, never the picks."""
    scenes, count, _ = points.shape
    low, high = points.nan_to_num(0, 0, 0).aminmax(dim=1)
    positions = points.new_empty((scenes, count), dtype=torch.int32)
    arguments = points, low.contiguous(), (high - low).amax(dim=1), scenes, count, positions
    launch("sampling.cu", template("curve_positions", points), *arguments, total=scenes * count)
    return positions.argsort(dim=1).contiguous()


def ball_query(points: Tensor, centres: Tensor, radius: float, k: int, neighbours: Tensor) -> None:
    (scenes, count, _), balls = points.shape, centres.shape[1]
    arguments = points, centres, scenes, count, balls, float(radius * radius), k, neighbours
    launch("neighbours.cu", template("ball_query", points), *arguments, total=scenes * balls * WARP)


def knn(points: Tensor, queries: Tensor, k: int, distances: Tensor, indices: Tensor) -> None:
    (scenes, count, _), wanted = points.shape, queries.shape[1]
    slots = next(size for size in (3, 8, MOST_NEIGHBOURS) if k <= size)
    total = scenes * -(-wanted // _KNN_THREADS) * _KNN_THREADS
    arguments = points, queries, count, wanted, k, distances, indices
    launch("neighbours.cu", template("knn", points, slots, _KNN_THREADS), *arguments, total=total, threads=_KNN_THREADS)


LAUNCHERS = (farthest_point_sample, ball_query, knn)
