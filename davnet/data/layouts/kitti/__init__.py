"""KITTI's object detection layout, read as it is downloaded."""

from davnet.data.layouts.kitti.camera import Camera
from davnet.data.layouts.kitti.objects import KittiObjects
from davnet.data.layouts.kitti.scene import KittiScene
from davnet.structures.task import ObjectClass, Task

__all__ = ["OTHER_CLASSES", "TASK", "Camera", "KittiObjects", "KittiScene"]

_SIZES = {"Car": (3.9, 1.6, 1.56), "Pedestrian": (0.8, 0.6, 1.73), "Cyclist": (1.76, 0.6, 1.73)}
TASK = Task(classes=tuple(ObjectClass(name=name, size=size) for name, size in _SIZES.items()))

OTHER_CLASSES = ("Van", "Truck", "Person_sitting", "Tram", "Misc")
"""Labelled, but no part of the benchmark."""
