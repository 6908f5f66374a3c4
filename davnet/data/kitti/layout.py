"""``training/{velodyne,calib,label_2}``, and optionally ``image_2``, ``testing/`` and ``ImageSets/``."""

from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from davnet.data.folder import child, files_by_id, listed_ids, split_lists
from davnet.data.kitti.camera import LEVEL_CAMERA, USUAL_IMAGE_SIZE, Camera
from davnet.data.kitti.objects import KittiObjects
from davnet.errors import InputError
from davnet.files import reading
from davnet.scene import PointCloud, Scene

_SUFFIXES = {"velodyne": ".bin", "calib": ".txt", "label_2": ".txt", "image_2": ".png"}


class KittiScene(Scene):
    """A frame whose scan is cut to the camera's view, since only that is labelled. ``files`` are by folder."""

    def __init__(self, id: str, files: dict[str, Path], labelled: bool = True) -> None:
        self.files = files
        empty = KittiObjects(np.empty(0, np.str_), np.empty((0, 15)))
        self.objects = KittiObjects.from_file(files["label_2"]) if labelled else empty
        real = ~self.objects.named("DontCare")
        # Saved results can be scored without calibration or scans. Reading the scan then names what is missing.
        camera = Camera.from_file(files["calib"]) if files["calib"].exists() else LEVEL_CAMERA
        boxes = camera.lidar_boxes(self.objects.camera_boxes[real])
        super().__init__(self._visible_points, boxes, self.objects.names[real].tolist(), id)

    @cached_property
    def camera(self) -> Camera:
        return Camera.from_file(self.files["calib"], _image_size(self.files["image_2"]))

    def _visible_points(self) -> PointCloud:
        path = self.files["velodyne"]
        with reading(path, "a KITTI scan"):
            return PointCloud.from_array(_visible(_read_sweep(path), self.camera), str(path))


def read_scan(path: Path) -> NDArray[np.float32]:
    """The rows of a file in ``velodyne/``: cut to the camera's view, as in training, if its calibration is there."""
    sweep, part = _read_sweep(path), path.absolute().parents[1]
    calibration, image = (child(part, name) / f"{path.stem}{_SUFFIXES[name]}" for name in ("calib", "image_2"))
    return _visible(sweep, Camera.from_file(calibration, _image_size(image))) if calibration.exists() else sweep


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
    return [KittiScene(frame, files_of(frame), labelled) for frame in ids]


def _part(root: Path, split: str | None) -> Path:
    """``root`` may also be ``training`` or ``testing`` itself."""
    training, testing = child(root, "training"), child(root, "testing")
    if not training.is_dir() and not testing.is_dir():
        return root
    part = testing if split == "test" else training
    if not part.is_dir():
        raise InputError(f"{part}: no such folder, and the split {split!r} is read from there")
    return part


def _read_sweep(path: Path) -> NDArray[np.float32]:
    if path.stat().st_size % 16:
        raise ValueError("it ends in the middle of a point")
    return np.fromfile(path, "<f4").reshape(-1, 4)


def _visible(sweep: NDArray[np.float32], camera: Camera) -> NDArray[np.float32]:
    return sweep.compress(camera.sees(sweep[:, :3].astype(np.float64)), axis=0)


def _image_size(path: Path) -> tuple[int, int]:
    if not path.exists():
        return USUAL_IMAGE_SIZE
    from PIL import Image  # Only needed where there are images.

    with reading(path, "an image"), Image.open(path) as image:
        return image.size
