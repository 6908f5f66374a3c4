"""Scenes that are read from a torch `Dataset` at each use, so that only their labels stay in memory."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeGuard

import numpy as np
from torch.utils.data import IterableDataset

from davnet.data.duplicates import without_duplicates
from davnet.data.loading.seeding import globals_restored, seed_globals
from davnet.data.scans import FormattedScan
from davnet.errors import InputError
from davnet.structures.scene import Floats, PointCloud, Scan, Scene

_ITEMS_READ_TWICE = 4


class IndexedData(Protocol):
    """Such as a torch `Dataset`. An item is a `Scene`, ``(points, boxes)`` or ``(points, boxes, names)``."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


def is_indexed(data: object) -> TypeGuard[IndexedData]:
    """Whether ``data`` makes its items on request. A list already holds them."""
    is_other = isinstance(data, list | tuple | Mapping | np.ndarray | IterableDataset)
    return hasattr(data, "__len__") and hasattr(data, "__getitem__") and not is_other


def scene_of(item: Any, index: int) -> Scene:
    """Item ``index`` of a user's data as a scene with an id, still in its own unit and axes."""
    if isinstance(item, Scene):
        return item if item.id else Scene(item.scan, item.boxes, item.names, f"#{index}")
    if isinstance(item, tuple | list) and len(item) in (2, 3):
        return Scene(item[0], item[1], item[2] if len(item) == 3 else None, f"#{index}")
    raise InputError(f"scene #{index}: expected a Scene or (points, boxes, names), got {type(item).__name__}")


@dataclass(frozen=True, eq=False)
class _Item:
    """One item of a data set. Calling it gives the scan that goes with ``boxes``, those of its first reading."""

    dataset: IndexedData
    index: int
    boxes: Floats

    def read(self, seed: int = 0) -> Scene:
        return scene_of(_seeded_item(self.dataset, self.index, seed), self.index)

    def __call__(self) -> Scan:
        scene = self.read()
        if not np.array_equal(scene.boxes, self.boxes):
            raise InputError(
                f"scene {scene.id}: its data set gives other boxes at each reading, so it cannot be scored; turn off "
                "the augmentation of validation data"
            )
        return scene.scan.scan if isinstance(scene.scan, FormattedScan) else scene.scan


class LazyScene(Scene):
    """An item of a data set, with the labels of its first reading, ``first``, in metres with z up."""

    def __init__(self, item: _Item, first: Scene) -> None:
        self._item = item
        self._format = first.scan.scan_format if isinstance(first.scan, FormattedScan) else None
        scan = FormattedScan(item, self._format) if self._format else item
        super().__init__(scan, first.boxes, first.names, first.id)

    def fetch(self, rng: np.random.Generator | None = None) -> Scene:
        """Read the item again: with new random draws seeded from ``rng``, or else with those of its first reading."""
        scene = self._item.read(0 if rng is None else int(rng.integers(1, 2**62)))
        if self._format and not isinstance(scene.scan, FormattedScan):
            scan, boxes = FormattedScan(scene.scan, self._format), self._format.our_boxes(scene.boxes)
            scene = Scene(scan, boxes, scene.names, scene.id)
        return without_duplicates(scene)


def lazy_scenes(dataset: IndexedData, convert: Callable[[list[Scene | Sequence[Any]]], list[Scene]]) -> list[Scene]:
    """Read each item once for its labels. ``convert`` brings a list of items to metres with z up."""
    items, labels = [], list[Scene | Sequence[Any]]()
    for index in range(len(dataset)):
        scene = scene_of(given := _seeded_item(dataset, index, 0), index)
        items.append(_Item(dataset, index, scene.boxes))
        light = _without_points(scene.scan), scene.boxes, scene.names
        labels.append(Scene(*light, scene.id) if isinstance(given, Scene) else light)
    if any(not np.array_equal(item.read().boxes, item.boxes) for item in items[:_ITEMS_READ_TWICE]):
        warnings.warn(
            f"{type(dataset).__name__} has random state of its own, so a run on it can be neither repeated nor "
            "resumed exactly; draw from the global generators of torch, NumPy or Python, which are seeded for it",
            stacklevel=4,
        )
    return [LazyScene(item, first) for item, first in zip(items, convert(labels), strict=True)]


def _seeded_item(dataset: IndexedData, index: int, seed: int) -> Any:
    with globals_restored():
        seed_globals(seed, index)
        return dataset[index]


def _without_points(scan: Scan) -> Scan:
    """A placeholder of the same kind, since a scan's kind decides which scan format applies to it."""
    if isinstance(scan, FormattedScan):
        return FormattedScan(np.empty((0, 3)), scan.scan_format)
    if isinstance(scan, PointCloud) or callable(scan):
        return PointCloud(np.empty((0, 3)))
    return scan if isinstance(scan, str | os.PathLike) else np.empty((0, 3))
