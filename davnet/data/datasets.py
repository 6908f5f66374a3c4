"""Opening a data set, whatever its layout."""

import os
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeGuard

from davnet.data import folder, kitti, mmdet3d, scannet, sunrgbd, sunrgbd_trainval
from davnet.data.scans import read_points
from davnet.errors import InputError
from davnet.files import PathLike
from davnet.scan_format import STANDARD, ScanFormat
from davnet.scene import Scene

type DataSource = PathLike | Iterable[Scene | Sequence[Any]]
"""A folder, or scenes. A tuple ``(points, boxes)`` or ``(points, boxes, names)`` stands for a `Scene`."""


class Layout(Protocol):
    def holds(self, root: Path) -> bool: ...

    def splits(self, root: Path) -> list[str]:
        """Empty if the set is not divided."""

    def read(self, root: Path, split: str | None) -> list[Scene]: ...


# Those with telling names come first: the plain layout's and KITTI's folders also turn up in the others.
_LAYOUTS: tuple[Layout, ...] = (mmdet3d, sunrgbd, scannet, sunrgbd_trainval, folder, kitti)

UNFINISHED = ".davnet-unfinished"
"""Marks a folder while it is being prepared."""
_MOST_WARNINGS = 5


def dataset_splits(root: PathLike) -> list[str]:
    """The names of a folder's splits. Empty if it is not divided."""
    return _layout(Path(root)).splits(Path(root))


def is_folder(data: object) -> TypeGuard[PathLike]:
    return isinstance(data, str | os.PathLike)


def is_undivided(data: DataSource) -> bool:
    """Whether it is a folder without splits."""
    return is_folder(data) and not dataset_splits(data)


def format_for(data: DataSource, scan_format: ScanFormat) -> ScanFormat:
    """What ``data`` is read with, when asked for ``scan_format``: a benchmark's layout has its own."""
    return STANDARD if is_folder(data) and _layout(Path(data)) is not folder else scan_format


def read_dataset(root: PathLike, split: str = "train", scan_format: ScanFormat = STANDARD) -> list[Scene]:
    """The scenes of one split, or all scenes of an undivided set. Labels are checked now, and scans read later."""
    root, split = Path(root), split.lower()
    layout, splits = _layout(root), dataset_splits(root)
    if splits and split not in splits:
        raise InputError(f"{root}: there is no split {split!r}, only {', '.join(splits)}")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        chosen = split if splits else None
        scenes = folder.read(root, chosen, scan_format) if layout is folder else layout.read(root, chosen)
    for each in caught[:_MOST_WARNINGS]:
        warnings.warn(each.message, stacklevel=2)
    if len(caught) > _MOST_WARNINGS:
        warnings.warn(f"{root}: {len(caught) - _MOST_WARNINGS} more label files gave warnings", stacklevel=2)
    if not scenes:
        raise InputError(f"{root}: there are no scenes{f' in {split!r}' if splits else ' with labels'}")
    return scenes


def find_scene(root: PathLike, scene_id: str | None = None, scan_format: ScanFormat = STANDARD) -> Scene:
    """The scene of that id in any split, or else the first that has a box, from val if there is one."""
    for split in sorted(dataset_splits(root), key=lambda split: split != "val") or [""]:
        scenes = read_dataset(root, split, scan_format)
        if scene_id is None:
            return next((scene for scene in scenes if scene.names), scenes[0])
        if found := [scene for scene in scenes if scene.id == scene_id]:
            return found[0]
    raise InputError(f"{root}: there is no scene {scene_id!r}; its ids look like {scenes[0].id!r}")


def as_scenes(data: DataSource, split: str = "train", scan_format: ScanFormat = STANDARD) -> list[Scene]:
    """Scenes that all have an id. ``split`` applies to a folder, and ``scan_format`` to all but a `Scene`."""
    if isinstance(data, str | os.PathLike):
        return read_dataset(data, split, scan_format)
    scenes = []
    for i, item in enumerate(data):
        if isinstance(item, Scene):
            scenes.append(item if item.id else Scene(item.scan, item.boxes, item.names, f"#{i}"))
        elif isinstance(item, tuple | list) and len(item) in (2, 3):
            given = Scene(item[0], item[1], item[2] if len(item) == 3 else None, f"#{i}")
            scan = partial(read_points, given.scan, scan_format)
            scenes.append(Scene(scan, scan_format.our_boxes(given.boxes), given.names, given.id))
        else:
            raise InputError(f"scene #{i}: expected a Scene or (points, boxes, names), got {type(item).__name__}")
    if not scenes:
        raise InputError("there are no scenes")
    return scenes


def _layout(root: Path) -> Layout:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    if (root / UNFINISHED).exists():
        raise InputError(f"{root}: it is only partly prepared; run 'davnet prepare' again to finish")
    for layout in _LAYOUTS:
        if layout.holds(root):
            return layout
    raise InputError(
        f"{root}: expected points/ and labels/, KITTI's training/, or SUN RGB-D or ScanNet as VoteNet or "
        "mmdetection3d prepares them ('davnet prepare' takes their raw releases)"
    )
