"""SUN RGB-D's depth images."""

from pathlib import Path

import numpy as np

from davnet.files import reading
from davnet.structures.scan_format import ScanFormat
from davnet.structures.scene import Floats

_FARTHEST = 8.0
"""In metres. The benchmark's own tools clamp depth there."""
_FROM_CAMERA = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


def read_depth_frame(path: Path, _: ScanFormat) -> Floats:
    """The points of ``depth/NAME.png``, from the calibration and image in its frame's folder."""
    frame = path.absolute().parents[1]
    poses, images = (sorted((frame / name).glob("[!.]*")) for name in ("extrinsics", "image"))
    if not poses or not images or not (frame / "intrinsics.txt").exists():
        raise ValueError("a PNG must be the depth of a SUN RGB-D frame, with image/, extrinsics/ and intrinsics.txt")
    tilt = _FROM_CAMERA @ np.loadtxt(poses[-1])[:3, :3] @ _FROM_CAMERA.T
    return unproject(path, images[0], np.loadtxt(frame / "intrinsics.txt").reshape(3, 3), tilt)


def unproject(depth_file: Path, image_file: Path, intrinsics: Floats, tilt: Floats) -> Floats:
    """(N, 6): upright coordinates, and colour from 0 to 1, of the pixels that have a depth."""
    from PIL import Image

    with reading(depth_file, "a depth image"), Image.open(depth_file) as image:
        stored = np.asarray(image).astype(np.uint16)
        rows, columns = np.nonzero(stored)
    with reading(image_file, "an image of its depth's size"), Image.open(image_file) as image:
        colour = np.asarray(image.convert("RGB")).reshape(*stored.shape, 3)[rows, columns] / 255
    depth = np.minimum((stored >> 3 | stored << 13)[rows, columns] / 1000, _FARTHEST)
    pixels = np.column_stack([columns + 1, rows + 1, np.ones(len(rows))])  # The calibration counts from 1.
    xyz = depth[:, None] * pixels @ (tilt @ _FROM_CAMERA @ np.linalg.inv(intrinsics)).T
    return np.hstack([xyz, colour])
