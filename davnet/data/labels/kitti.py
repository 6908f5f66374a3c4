"""KITTI's rows outside its own layout, as labelCloud and other tools export them."""

import re
from pathlib import Path

import numpy as np

from davnet.data.fields import as_number
from davnet.data.kitti import Camera, KittiObjects
from davnet.data.labels.labelcloud import SETTINGS, declared_format
from davnet.errors import InputError
from davnet.files import BLANK, child
from davnet.scene import Floats


def is_row(line: str) -> bool:
    """Ours start with a number, and are far shorter."""
    name, *fields = re.split(r'[\s,;"]+', line.strip(BLANK))
    return sum(as_number(field) is not None for field in fields) >= 14 and as_number(name) is None


def read(path: Path) -> tuple[Floats, list[str]]:
    objects, declared = KittiObjects.from_file(path), declared_format(path.parent)
    real = ~objects.named("DontCare")
    rows, names = objects.camera_boxes[real], objects.names[real].tolist()
    if declared == "kitti_untransformed":
        return rows[:, [3, 4, 5, 2, 1, 0, 6]], names
    calibration = child(path.absolute().parents[1], "calib") / f"{path.stem}.txt"
    if not calibration.exists():
        raise InputError(
            f"{path}: KITTI's rows are in a camera's frame, and need {calibration}; if labelCloud wrote them in the "
            f'scan\'s frame, put a {SETTINGS} beside them that holds {{"format": "kitti_untransformed"}}'
        )
    boxes = Camera.from_file(calibration).lidar_boxes(rows)
    if declared == "kitti":  # labelCloud takes the back for the front.
        boxes[:, 6] -= np.copysign(np.pi, boxes[:, 6])
    return boxes, names
