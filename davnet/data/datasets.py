"""Opening a data set, whatever its layout."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from davnet.data import folder, kitti, scannet, sunrgbd
from davnet.errors import InputError
from davnet.files import PathLike
from davnet.scene import Scene

DataSource: TypeAlias = PathLike | Iterable[Scene | Sequence[Any]]
"""A folder, or scenes. A tuple ``(points, boxes)`` or ``(points, boxes, names)`` stands for a `Scene`."""


class Layout(Protocol):
    def holds(self, root: Path) -> bool: ...

    def splits(self, root: Path) -> list[str]:
        """Empty if the set is not divided."""

    def read(self, root: Path, split: str | None) -> list[Scene]: ...


_LAYOUTS: tuple[Layout, ...] = (folder, kitti, sunrgbd, scannet)


def dataset_splits(root: PathLike) -> list[str]:
    """The names of a folder's splits. Empty if it is not divided."""
    return _layout(Path(root)).splits(Path(root))


def read_dataset(root: PathLike, split: str = "train") -> list[Scene]:
    """The scenes of one split, or all scenes of an undivided set. Labels are checked now, and scans read later."""
    root, split = Path(root), split.lower()
    splits = dataset_splits(root)
    if splits and split not in splits:
        raise InputError(f"{root}: there is no split {split!r}, only {', '.join(splits)}")
    scenes = _layout(root).read(root, split if splits else None)
    if not scenes:
        raise InputError(f"{root}: there are no scenes in {split!r}")
    return scenes


def as_scenes(data: DataSource, split: str = "train") -> list[Scene]:
    """Scenes that all have an id. ``split`` applies to a folder."""
    if isinstance(data, str | os.PathLike):
        return read_dataset(data, split)
    scenes = []
    for i, item in enumerate(data):
        if isinstance(item, Scene):
            scenes.append(item if item.id else Scene(item.scan, item.boxes, item.names, f"#{i}"))
        elif isinstance(item, tuple | list) and len(item) in (2, 3):
            scenes.append(Scene(item[0], item[1], item[2] if len(item) == 3 else None, f"#{i}"))
        else:
            raise InputError(f"scene #{i}: expected a Scene or (points, boxes, names), got {type(item).__name__}")
    if not scenes:
        raise InputError("there are no scenes")
    return scenes


def _layout(root: Path) -> Layout:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    for layout in _LAYOUTS:
        if layout.holds(root):
            return layout
    raise InputError(
        f"{root}: expected points/ and labels/, KITTI's training/, or SUN RGB-D or ScanNet as VoteNet prepares them"
    )
