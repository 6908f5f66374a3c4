"""The files in ``velodyne/``."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from davnet.data.kitti.camera import Camera
from davnet.files import child


def read_sweep(path: Path, camera: Camera | None = None) -> NDArray[np.float32]:
    """(N, 4), cut to the view of ``camera``, or of the calibration in its layout, since only that is labelled."""
    if path.stat().st_size % 16:
        raise ValueError("it ends in the middle of a point")
    sweep, part = np.fromfile(path, "<f4").reshape(-1, 4), path.absolute().parents[1]
    if camera is None and (calibration := child(part, "calib") / f"{path.stem}.txt").exists():
        camera = Camera.from_file(calibration, child(part, "image_2") / f"{path.stem}.png")
    return camera.visible(sweep) if camera else sweep
