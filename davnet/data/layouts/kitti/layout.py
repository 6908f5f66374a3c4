"""``training/{velodyne,calib,label_2}``, and optionally ``image_2``, ``testing/`` and ``ImageSets/``."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from davnet.data.duplicates import once_in_file
from davnet.data.layouts.kitti.camera import LEVEL_CAMERA, Camera
from davnet.data.layouts.kitti.coverage import is_labelled_all_round
from davnet.data.layouts.kitti.objects import KittiObjects
from davnet.data.layouts.kitti.sweeps import read_sweep
from davnet.data.layouts.listing import files_by_id, listed_ids, split_lists
from davnet.data.origin import FileScene, LabelFile
from davnet.errors import InputError
from davnet.files import child, reading
from davnet.structures.scene import PointCloud, Scene

_SUFFIXES = {"velodyne": ".bin", "calib": ".txt", "label_2": ".txt", "image_2": ".png"}


class KittiScene(FileScene):
    """A frame whose scan is cut to the camera's view, unless its set is labelled ``all_round``.

    ``files`` are by folder.
    """

    def __init__(self, id: str, files: dict[str, Path], labelled: bool = True, all_round: bool = False) -> None:
        self.files, self.all_round = files, all_round
        empty = KittiObjects(np.empty(0, np.str_), np.empty((0, 15)))
        self.objects = KittiObjects.from_file(files["label_2"]) if labelled else empty
        real = self.objects.subset(~self.objects.named("DontCare"))
        # Saved results can be scored without calibration or scans. Reading the scan then names what is missing.
        camera = self.camera if files["calib"].exists() else LEVEL_CAMERA
        labels = LabelFile(files["label_2"], camera.lidar_boxes(real.camera_boxes), real.names.tolist(), real.rows)
        super().__init__(self._visible_points, once_in_file(labels), id)

    @cached_property
    def camera(self) -> Camera:
        return replace(Camera.from_file(self.files["calib"], self.files["image_2"]), all_round=self.all_round)

    def _visible_points(self) -> PointCloud:
        path = self.files["velodyne"]
        with reading(path, "a KITTI scan"):
            return PointCloud.from_array(read_sweep(path, self.camera), str(path))


def holds(root: Path) -> bool:
    parts = root, child(root, "training"), child(root, "testing")
    return any(child(part, name).is_dir() for part in parts if part.is_dir() for name in _SUFFIXES)


def splits(root: Path) -> list[str]:
    """The download has no lists, only the two folders."""
    if not child(root, "testing").is_dir():
        return list(split_lists(root))
    return list(dict.fromkeys([*(split_lists(root) or ["train"]), "test"]))


def read(root: Path, split: str | None) -> list[Scene]:
    part = _part(root, split)
    folders = {name: child(part, name) for name in _SUFFIXES}
    files = {name: files_by_id(folders[name], [suffix]) for name, suffix in _SUFFIXES.items()}
    known = files["velodyne"] | files["label_2"]
    lists = split_lists(root)
    ids = listed_ids(lists[split], known) if split in lists else sorted(known)

    def files_of(frame: str) -> dict[str, Path]:
        return {name: files[name].get(frame, folders[name] / f"{frame}{end}") for name, end in _SUFFIXES.items()}

    labelled = part.name.lower() != "testing" or folders["label_2"].is_dir()
    all_round = is_labelled_all_round(part)
    return [KittiScene(frame, files_of(frame), labelled, all_round) for frame in ids]


def _part(root: Path, split: str | None) -> Path:
    """``root`` may also be ``training`` or ``testing`` itself."""
    training, testing = child(root, "training"), child(root, "testing")
    if not training.is_dir() and not testing.is_dir():
        return root
    part = testing if split == "test" else training
    if not part.is_dir():
        raise InputError(f"{part}: no such folder, and the split {split!r} is read from there")
    return part
