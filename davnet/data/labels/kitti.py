"""KITTI's rows outside its own layout, as labelCloud and other tools export them."""

from pathlib import Path

import numpy as np

from davnet.data.labels.labelcloud import SETTINGS, declared_format
from davnet.data.layouts.kitti import Camera, KittiObjects
from davnet.data.origin import LabelFile
from davnet.errors import InputError
from davnet.files import child


def read(path: Path) -> LabelFile:
    """The file's boxes in the lidar's frame. Rows in the camera's frame need ``calib/`` beside their folder."""
    objects, declared = KittiObjects.from_file(path), declared_format(path.parent)
    real = objects.subset(~objects.named("DontCare"))
    names = real.names.tolist()
    if declared == "kitti_untransformed":
        return LabelFile(path, real.camera_boxes[:, [3, 4, 5, 2, 1, 0, 6]], names, real.rows)
    calibration = child(path.absolute().parents[1], "calib") / f"{path.stem}.txt"
    if not calibration.exists():
        raise InputError(
            f"{path}: KITTI's rows are in a camera's frame, and need {calibration}; if labelCloud wrote them in the "
            f'scan\'s frame, put a {SETTINGS} beside them that holds {{"format": "kitti_untransformed"}}'
        )
    boxes = Camera.from_file(calibration).lidar_boxes(real.camera_boxes)
    if declared == "kitti":  # labelCloud takes the back for the front.
        boxes[:, 6] -= np.copysign(np.pi, boxes[:, 6])
    return LabelFile(path, boxes, names, real.rows)
