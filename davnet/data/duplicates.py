"""Boxes of one class that coincide, as when rows were pasted twice. They are one object."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from davnet import ops
from davnet.scene import Floats, Scene

_SAME_BOX = 0.9
"""An IoU. Neighbours in real labels, such as stacked chairs, stay far below it."""


def are_duplicates(boxes: Floats, names: Sequence[str]) -> NDArray[np.bool_]:
    """(K,): which of the ``boxes`` repeat an earlier one."""
    repeats = np.zeros(len(boxes), bool)
    if len(boxes) > 1:
        classes = np.unique([name.casefold() for name in names], return_inverse=True)[1]
        earliest_first = -torch.arange(len(boxes), dtype=torch.float64)
        repeats[:] = True
        repeats[ops.nms_3d(torch.tensor(boxes), earliest_first, _SAME_BOX, torch.tensor(classes)).numpy()] = False
    return repeats


def without_duplicates(scene: Scene) -> Scene:
    """``scene`` itself if it has none."""
    kept = np.flatnonzero(~are_duplicates(scene.boxes, scene.names))
    if len(kept) == len(scene.names):
        return scene
    scene = copy.copy(scene)
    scene.boxes, scene.names = scene.boxes[kept], tuple(scene.names[i] for i in kept)
    return scene
