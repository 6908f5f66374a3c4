"""The files in ``velodyne/``."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from davnet.data.layouts.kitti.camera import Camera
from davnet.data.layouts.kitti.coverage import camera_of
from davnet.data.scans.raw import float_type, likely_width, read_raw

_KITTI_WIDTH = 4


def read_sweep(path: Path, camera: Camera | None = None) -> NDArray[Any]:
    """(N, 4), cut to the view of ``camera``, or of the calibration in its layout, since only that is labelled.

    Sets converted to this layout may have more columns, which are left out, or only x, y and z.
    """
    dtype = float_type(path, _KITTI_WIDTH)
    sweep = read_raw(path, dtype, likely_width(path, dtype, _KITTI_WIDTH))[:, :_KITTI_WIDTH]
    camera = camera or camera_of(path)
    return camera.visible(sweep) if camera else sweep
