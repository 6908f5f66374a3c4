"""One pass over a set's scans, which finds those that cannot be read and sums up each of the others."""

import hashlib
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from davnet.data.geometry import inside
from davnet.data.layouts.listing import raise_faults
from davnet.data.loading.prefetch import load_each
from davnet.data.scans import read_points
from davnet.data.statistics import typical_side
from davnet.errors import InputError
from davnet.structures.features import PointFeature
from davnet.structures.scene import Floats, Scene

_SCANS_PER_TASK, _TASKS_PER_WORKER, _MOST_WORKERS = 16, 8, 8
_MOST_POINTS = 32_768
_BINS = 512
_SCAN_CELL, _OBJECT_CELL = 0.7, 0.35
"""In sides of a typical box."""
_AXIS_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


@dataclass(frozen=True, eq=False)
class Sketch:
    """A small summary of one scan, by which copies and near-duplicates are found without its points."""

    digest: str
    """Of the coordinates as float32, in any order, so a copy in another binary format has it too. Empty for none."""
    features: frozenset[str]
    """Those of "colour" and "intensity" that the scan has. An empty scan has both."""
    occupancy: NDArray[np.float32] | None = None
    """(2, bins): where the scan's points are, and where those in its boxes are. Each is a unit vector, or zero."""


def sketch_all(scenes: Sequence[Scene], occupancy: bool = False, features: Sequence[PointFeature] = ()) -> list[Sketch]:
    """As `sketch_each`, with one error that names the scans that cannot be read."""
    sketches = sketch_each(scenes, occupancy, features)
    raise_faults([str(each) for each in sketches if isinstance(each, InputError)])
    return [each for each in sketches if isinstance(each, Sketch)]


def sketch_each(
    scenes: Sequence[Scene], occupancy: bool = False, features: Sequence[PointFeature] = ()
) -> list[Sketch | InputError]:
    """Each scan's sketch, or why it cannot be read with ``features``. A large set is shared among the cores."""
    side = None
    if occupancy:
        side = typical_side(scenes) if any(scene.names for scene in scenes) else 1.0
    starts = range(0, len(scenes), _SCANS_PER_TASK)
    workers = min(_MOST_WORKERS, os.cpu_count() or 1, len(starts) // _TASKS_PER_WORKER)
    with warnings.catch_warnings(action="ignore"):  # A scan warns again when it is used.
        tasks = load_each(partial(_sketch_some, scenes, side, features), starts, workers if workers > 1 else 0)
        return [sketch for task in tasks for sketch in task]


def _sketch_some(
    scenes: Sequence[Scene], side: float | None, features: Sequence[PointFeature], start: int
) -> list[Sketch | InputError]:
    return [_sketch(scene.fetch(), side, features) for scene in scenes[start : start + _SCANS_PER_TASK]]


def _sketch(scene: Scene, side: float | None, needed: Sequence[PointFeature]) -> Sketch | InputError:
    try:
        cloud = read_points(scene.scan, features=needed)
    except InputError as error:
        # An array has no file's name to be known by.
        return InputError(str(error) if scene.id in str(error) else f"scene {scene.id}: {error}")
    total = _hashes(cloud.xyz.astype(np.float32).view(np.uint32).astype(np.uint64)).sum()
    digest = hashlib.sha256(str(total).encode()).hexdigest()[:12] if len(cloud) else ""
    features = frozenset(name for name in ("colour", "intensity") if getattr(cloud, name) is not None or not len(cloud))
    if side is None:
        return Sketch(digest, features)
    some = cloud.xyz[:: 1 + len(cloud) // _MOST_POINTS]
    on_objects = some[inside(some, scene.boxes).any(axis=1)]
    rows = _occupancy(some, _SCAN_CELL * side), _occupancy(on_objects, _OBJECT_CELL * side)
    return Sketch(digest, features, np.array(rows, np.float32))


def _occupancy(xyz: Floats, cell: float) -> Floats:
    """Points counted in a grid, whose cells are hashed into bins with random signs, which preserves dot products."""
    # The offset keeps a floor at z = 0 off the cells' faces, where noise would move its points between them.
    cells = np.floor((xyz / cell).clip(-1e18, 1e18) + 0.37).astype(np.int64)
    keys, counts = np.unique(_hashes(cells.view(np.uint64)), return_counts=True)
    signs = np.where(keys >> 63, -1.0, 1.0)
    bins = np.bincount((keys >> 40).astype(np.int64) % _BINS, signs * np.sqrt(counts), _BINS)
    return bins / max(float(np.linalg.norm(bins)), 1.0)


def _hashes(rows: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """(N,) from (N, 3)."""
    keys = rows @ _AXIS_FACTORS
    mixed: NDArray[np.uint64] = (keys ^ keys >> 31) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed
