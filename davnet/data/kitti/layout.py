"""``training/{velodyne,calib,label_2}``, and optionally ``image_2``, ``testing/`` and ``ImageSets/``."""

from functools import cached_property
from pathlib import Path

import numpy as np

from davnet.data.folder import child, files_by_id, listed_ids, split_lists
from davnet.data.kitti.camera import LEVEL_CAMERA, USUAL_IMAGE_SIZE, Camera
from davnet.data.kitti.objects import KittiObjects
from davnet.data.scans import read_points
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
        cloud = read_points(self.files["velodyne"])
        return cloud.subset(self.camera.sees(cloud.xyz))


def holds(root: Path) -> bool:
    return any(child(_part(root, split), name).is_dir() for split in ("train", "test") for name in _SUFFIXES)


def splits(root: Path) -> list[str]:
    return list(split_lists(root))


def read(root: Path, split: str | None) -> list[Scene]:
    part = _part(root, split)
    folders = {name: child(part, name) for name in _SUFFIXES}
    files = {name: files_by_id(folders[name], [suffix]) for name, suffix in _SUFFIXES.items()}
    known = files["velodyne"] | files["label_2"]
    ids = sorted(known) if split is None else listed_ids(split_lists(root)[split], known)

    def files_of(frame: str) -> dict[str, Path]:
        return {name: files[name].get(frame, folders[name] / f"{frame}{end}") for name, end in _SUFFIXES.items()}

    labelled = part.name.lower() != "testing" or folders["label_2"].is_dir()
    return [KittiScene(frame, files_of(frame), labelled) for frame in ids]


def _part(root: Path, split: str | None) -> Path:
    """``root`` may also be ``training`` or ``testing`` itself."""
    candidates = [child(root, name) for name in ("testing", "training")[split != "test" :]]
    return next((path for path in candidates if path.is_dir()), root)


def _image_size(path: Path) -> tuple[int, int]:
    if not path.exists():
        return USUAL_IMAGE_SIZE
    from PIL import Image  # Only needed where there are images.

    with reading(path, "an image"), Image.open(path) as image:
        return image.size
