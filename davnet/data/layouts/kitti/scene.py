"""One frame of a set in KITTI's layout."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from davnet.data.duplicates import deduplicate_file
from davnet.data.layouts.kitti.camera import LEVEL_CAMERA, Camera
from davnet.data.layouts.kitti.objects import KittiObjects
from davnet.data.layouts.kitti.sweeps import read_sweep
from davnet.data.origin import FileScene, LabelFile
from davnet.files import reading
from davnet.structures.scene import PointCloud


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
        super().__init__(self._visible_points, deduplicate_file(labels), id)

    @cached_property
    def camera(self) -> Camera:
        """The frame's calibration, read on first use."""
        return replace(Camera.from_file(self.files["calib"], self.files["image_2"]), all_round=self.all_round)

    def _visible_points(self) -> PointCloud:
        path = self.files["velodyne"]
        with reading(path, "a KITTI scan"):
            return PointCloud.from_array(read_sweep(path, self.camera), str(path))
