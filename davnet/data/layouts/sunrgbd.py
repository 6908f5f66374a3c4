"""SUN RGB-D as VoteNet prepares it: one folder a split, with ``ID_pc.npz`` and ``ID_bbox.npy``."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from davnet.data.layouts.base import Layout
from davnet.data.scans.arrays import load_table
from davnet.errors import InputError
from davnet.files import reading
from davnet.structures.scene import Scene, checked_boxes
from davnet.structures.task import ObjectClass, Task

_SIZES = {
    "bed": (2.114256, 1.620300, 0.927272),
    "table": (0.791118, 1.279516, 0.718182),
    "sofa": (0.923508, 1.867419, 0.845495),
    "chair": (0.591958, 0.552978, 0.827272),
    "toilet": (0.699104, 0.454178, 0.756250),
    "desk": (0.695190, 1.346299, 0.736364),
    "dresser": (0.528526, 1.002642, 1.172878),
    "night_stand": (0.500618, 0.632163, 0.683424),
    "bookshelf": (0.404671, 1.071108, 1.688889),
    "bathtub": (0.765840, 1.398258, 0.472728),
}
TASK = Task(classes=tuple(ObjectClass(name=name, size=size) for name, size in _SIZES.items()))

FROM_STORED = 1, 1, 1, 2, 2, 2, -1
"""VoteNet stores half sizes and a clockwise heading."""
_FOLDER = re.compile(r"(sunrgbd_pc_bbox_votes_50k_v[12])_(\w+)")


class SunRGBDLayout(Layout):
    """SUN RGB-D as VoteNet or `prepare` prepares it."""

    priority = -20
    verbatim = True

    def holds(self, root: Path) -> bool:
        """Whether it holds, or is, a split's folder."""
        return bool(_split_folders(root))

    def splits(self, root: Path) -> list[str]:
        """Those that have a folder."""
        return list(_split_folders(root))

    def read(self, root: Path, split: str | None) -> list[Scene]:
        """The scenes in the split's folder, by id."""
        folder = _split_folders(root)[split or "train"]
        files = [*folder.glob("[!.]*_pc.npz"), *folder.glob("[!.]*_bbox.npy")]
        ids = {path.name.rpartition("_")[0] for path in files}
        return [_read_scene(folder, scene_id) for scene_id in sorted(ids)]


def box_of(centroid: Sequence[float], coeffs: Sequence[float], orientation: Sequence[float]) -> list[float]:
    """Our box from the benchmark's own fields."""
    width, length, height = (2 * abs(half) for half in coeffs)
    return [*centroid, length, width, height, math.atan2(orientation[1], orientation[0])]


def _split_folders(root: Path) -> dict[str, Path]:
    """Published scores use v1 labels, so those win unless ``root`` is itself one of the v2 folders."""
    own = _FOLDER.fullmatch(root.resolve().name)
    siblings = sorted((root.resolve().parent if own else root).iterdir())
    found = [(match, path) for path in siblings if path.is_dir() and (match := _FOLDER.fullmatch(path.name))]
    return {match[2]: path for match, path in found if match[1] == (own or found[0][0])[1]}


def _read_scene(folder: Path, scene_id: str) -> Scene:
    path = folder / f"{scene_id}_bbox.npy"
    with reading(path, "rows of centre, half sizes, clockwise heading and class"):
        rows = load_table(path, columns=8)
        boxes = checked_boxes(rows[:, :7] * FROM_STORED, lambda row: f"{path}, row {row + 1}")
    known = np.isin(rows[:, 7], range(len(TASK.classes)))
    if not known.all():
        raise InputError(f"{path}, row {known.argmin() + 1}: {rows[known.argmin(), 7]:g} is not a class from 0 to 9")
    return Scene(folder / f"{scene_id}_pc.npz", boxes, [TASK.names[int(label)] for label in rows[:, 7]], scene_id)
