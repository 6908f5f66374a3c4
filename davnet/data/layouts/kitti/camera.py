"""Between the LiDAR's frame, which is ours, and that of KITTI's left colour camera."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from davnet.data.layouts.kitti.objects import KittiObjects
from davnet.errors import InputError
from davnet.files import read_lines, reading
from davnet.structures.boxes import corners, wrap_angle
from davnet.structures.detections import Detections
from davnet.structures.scene import Floats

USUAL_IMAGE_SIZE = 1242, 375
_NEAREST_DEPTH = 0.1
"""In metres. A box's corner behind the camera is drawn as if it were this far in front."""
_SHAPES = {"P2": (3, 4), "R0_rect": (3, 3), "Tr_velo_to_cam": (3, 4)}


@dataclass(frozen=True, eq=False)
class Camera:
    """One frame's calibration, which converts boxes between the lidar's frame and the camera's."""

    from_lidar: Floats
    """(3, 4): to the rectified frame, which has x right, y down and z forward."""
    projection: Floats
    """(3, 4): from there to pixels."""
    image_size: tuple[int, int] = USUAL_IMAGE_SIZE
    """Width and height."""
    all_round: bool = False
    """Whether objects outside the image are labelled too, so that nothing is cut to it."""

    @classmethod
    def from_file(cls, path: Path, image: Path | None = None) -> Self:
        """From a calibration. Of the ``image``, if it exists, only the size is read."""
        rows = {line.replace(":", " ").split()[0].lower(): (number, line) for number, line in read_lines(path)}
        matrices = []
        for name, shape in _SHAPES.items():
            if name.lower() not in rows:
                raise InputError(f"{path}: there is no row for {name}")
            number, line = rows[name.lower()]
            with reading(path, f"a calibration, at row {number}"):
                matrices.append(np.array(line.replace(":", " ").split()[1:], dtype=np.float64).reshape(shape))
        projection, rectification, from_lidar = matrices
        if not abs(abs(np.linalg.det(rectification @ from_lidar[:, :3])) - 1) < 0.1:
            raise InputError(f"{path}: R0_rect and Tr_velo_to_cam must each hold a rotation")
        return cls(rectification @ from_lidar, projection, _image_size(image))

    def visible(self, sweep: NDArray[np.float32]) -> NDArray[np.float32]:
        """The rows of the LiDAR's ``sweep`` (N, 4) that fall where objects are labelled."""
        if self.all_round:
            return sweep
        u, v, depth = _applied(self.projection, _applied(self.from_lidar, sweep[:, :3].astype(np.float64))).T
        width, height = self.image_size
        return sweep.compress((u >= 0) & (u < width * depth) & (v >= 0) & (v < height * depth), axis=0)

    def sees(self, camera_boxes: Floats) -> NDArray[np.bool_]:
        """(K,): which of these `KittiObjects.camera_boxes` reach into the image."""
        in_front = camera_boxes[:, 5] + camera_boxes[:, 1:3].max(axis=1) / 2 > 0
        return np.asarray(_have_area(self._image_boxes(camera_boxes)) & in_front)

    def lidar_boxes(self, camera_boxes: Floats) -> Floats:
        """Our boxes (K, 7) from `KittiObjects.camera_boxes`."""
        sizes = camera_boxes[:, 2::-1]
        bottoms = np.linalg.solve(self.from_lidar[:, :3], (camera_boxes[:, 3:6] - self.from_lidar[:, 3]).T).T
        return np.column_stack([bottoms + sizes * [0, 0, 0.5], sizes, _other_heading(camera_boxes[:, 6])])

    def results(self, found: Detections) -> KittiObjects:
        """``found`` as the benchmark takes it: without boxes outside the image, where nothing is labelled."""
        boxes = found.boxes
        bottoms = _applied(self.from_lidar, boxes[:, :3] - boxes[:, 3:6] * [0, 0, 0.5])
        turn = _other_heading(boxes[:, 6])
        alpha = wrap_angle(torch.from_numpy(turn + np.arctan2(boxes[:, 1], boxes[:, 0]))).numpy()
        camera_boxes = np.column_stack([boxes[:, 5:2:-1], bottoms, turn])
        unknown = np.full((len(boxes), 2), -1)  # Truncation and occlusion.
        pixels = self._image_boxes(camera_boxes)
        table = np.column_stack([unknown, alpha, pixels, camera_boxes, found.scores])
        in_view = (_have_area(pixels) & (bottoms[:, 2] > 0)) | self.all_round
        return KittiObjects(np.array(found.names, dtype=np.str_)[in_view], table[in_view])

    def detections(self, results: KittiObjects) -> Detections:
        """The reverse of `results`."""
        return Detections.from_rows(self.lidar_boxes(results.camera_boxes), results.names.tolist(), results.scores)

    def _image_boxes(self, camera_boxes: Floats) -> Floats:
        # KITTI's boxes stand upright in the camera's frame, which is tilted a little from the LiDAR's.
        upright = corners(torch.from_numpy(LEVEL_CAMERA.lidar_boxes(camera_boxes))).numpy()
        projected = _applied(self.projection, _applied(LEVEL_CAMERA.from_lidar, upright))
        pixels = projected[..., :2] / projected[..., 2:].clip(min=_NEAREST_DEPTH)
        return np.hstack([pixels.min(axis=1), pixels.max(axis=1)]).clip(0, np.tile(self.image_size, 2) - 1)


LEVEL_CAMERA = Camera(np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0]]), np.eye(3, 4))
"""A camera that only renames the axes, which is enough for computing IoU."""


def _image_size(path: Path | None) -> tuple[int, int]:
    if path is None or not path.exists():
        return USUAL_IMAGE_SIZE
    from PIL import Image  # Only needed where there are images.

    with reading(path, "an image"), Image.open(path) as image:
        return image.size


def _have_area(pixels: Floats) -> NDArray[np.bool_]:
    return np.asarray((pixels[:, 2:] > pixels[:, :2]).all(axis=1))


def _applied(matrix: Floats, points: Floats) -> Floats:
    moved: Floats = points @ matrix[:, :3].T + matrix[:, 3]
    return moved


def _other_heading(angle: Floats) -> Floats:
    """Our yaw from KITTI's turn about y, and the reverse."""
    wrapped: Floats = wrap_angle(torch.from_numpy(-angle - math.pi / 2)).numpy()
    return wrapped
