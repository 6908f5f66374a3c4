"""ScanNet V2 as VoteNet prepares it: four arrays a scene in ``scannet_train_detection_data``."""

from functools import partial
from pathlib import Path

import numpy as np

from davnet.data.layouts.base import Layout
from davnet.data.layouts.listing import read_ids
from davnet.data.scans.arrays import load_table
from davnet.errors import InputError
from davnet.files import reading
from davnet.structures.scene import Floats, Integers, PointCloud, Scene, checked_boxes
from davnet.structures.task import ObjectClass, Task

ARRAYS = "scannet_train_detection_data"
_CLASSES_BY_NYU40_ID = {
    3: ("cabinet", (0.769667, 0.811602, 0.925737)),
    4: ("bed", (1.876858, 1.842560, 1.193157)),
    5: ("chair", (0.613280, 0.614861, 0.718270)),
    6: ("sofa", (1.395501, 1.512155, 0.834436)),
    7: ("table", (0.979496, 1.067515, 0.632969)),
    8: ("door", (0.531663, 0.595558, 1.750015)),
    9: ("window", (0.962471, 0.724623, 1.148187)),
    10: ("bookshelf", (0.832219, 1.049094, 1.687566)),
    11: ("picture", (0.211322, 0.420616, 0.537285)),
    12: ("counter", (1.444007, 1.897083, 0.269857)),
    14: ("desk", (1.029426, 1.404080, 0.875543)),
    16: ("curtain", (1.376641, 0.655218, 1.681313)),
    24: ("refrigerator", (0.665082, 0.711119, 1.298853)),
    28: ("showercurtrain", (0.419992, 0.379069, 1.751397)),  # The benchmark's own spelling.
    33: ("toilet", (0.593596, 0.591249, 0.739190)),
    34: ("sink", (0.508676, 0.506561, 0.301362)),
    36: ("bathtub", (1.151153, 1.054630, 0.497068)),
    39: ("garbagebin", (0.475353, 0.492495, 0.580212)),
}
TASK = Task(
    classes=tuple(ObjectClass(name=name, size=size) for name, size in _CLASSES_BY_NYU40_ID.values()),
    oriented=False,
)


class ScanNetLayout(Layout):
    """ScanNet V2 as VoteNet or `prepare` prepares it."""

    priority = -30
    verbatim = True

    def holds(self, root: Path) -> bool:
        """Whether it has ``*_vert.npy`` arrays."""
        return any(_arrays(root).glob("*_vert.npy"))

    def splits(self, root: Path) -> list[str]:
        """Those that have a ``scannetv2_SPLIT.txt``."""
        return list(_split_lists(root))

    def read(self, root: Path, split: str | None) -> list[Scene]:
        """The scenes in the split's list, whose points have instance labels."""
        return [_read_scene(_arrays(root), scene_id) for scene_id in read_ids(_split_lists(root)[split or "train"])]


def object_numbers(semantic: Integers, instance: Integers) -> Integers:
    """Each point's instance if its NYU40 id is one of the classes, and -1 otherwise."""
    return np.where(np.isin(semantic, list(_CLASSES_BY_NYU40_ID)), instance.astype(np.int64), -1)


def aligned(rows: Floats, alignment: Floats) -> Floats:
    """``rows`` (N, 3 + C) with their coordinates moved by a scene's 4 by 4 ``alignment``."""
    return np.hstack([rows[:, :3] @ alignment[:3, :3].T + alignment[:3, 3], rows[:, 3:]])


def _arrays(root: Path) -> Path:
    nested = root / ARRAYS
    return nested if nested.is_dir() else root


def _split_lists(root: Path) -> dict[str, Path]:
    for folder in (root, root / "meta_data", _arrays(root).resolve().parent / "meta_data"):
        if lists := {path.stem.removeprefix("scannetv2_"): path for path in sorted(folder.glob("scannetv2_*.txt"))}:
            return lists
    raise InputError(f"{root}: put scannetv2_train.txt and scannetv2_val.txt here, or in meta_data/")


def _read_scene(folder: Path, scene_id: str) -> Scene:
    path = folder / f"{scene_id}_bbox.npy"
    with reading(path, "rows of centre, sizes and NYU40 id"):
        rows = load_table(path, columns=7)
        boxes = checked_boxes(rows[:, :6], lambda row: f"{path}, row {row + 1}")
    known = np.isin(rows[:, 6], list(_CLASSES_BY_NYU40_ID))
    if not known.all():
        raise InputError(f"{path}, row {known.argmin() + 1}: NYU40 id {rows[known.argmin(), 6]:g} is not a class")
    names = [_CLASSES_BY_NYU40_ID[int(nyu40_id)][0] for nyu40_id in rows[:, 6]]
    return Scene(partial(_read_scan, folder, scene_id), boxes, names, scene_id)


def _read_scan(folder: Path, scene_id: str) -> PointCloud:
    path = folder / f"{scene_id}_vert.npy"
    with reading(path, "vertices with their _sem_label.npy and _ins_label.npy"):
        vertices = np.load(path)
        semantic, instance = (np.load(folder / f"{scene_id}_{kind}_label.npy") for kind in ("sem", "ins"))
        return PointCloud.from_array(vertices, str(path), object_numbers(semantic, instance).reshape(len(vertices)))
