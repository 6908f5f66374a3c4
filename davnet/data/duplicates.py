"""Boxes of one class that coincide, as when rows were pasted twice. They are one object."""

import copy
import warnings
from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray

from davnet import ops
from davnet.data.layouts.listing import some_of
from davnet.data.origin import LabelFile, place_of
from davnet.structures.names import class_key
from davnet.structures.scene import Floats, Integers, Scene

_SAME_BOX = 0.9
"""An IoU. Neighbours in real labels, such as stacked chairs, stay far below it."""
_FEW_BOXES = 64


def are_duplicates(boxes: Floats, names: Sequence[str]) -> NDArray[np.bool_]:
    """(K,): which of the ``boxes`` repeat an earlier one."""
    numbers: dict[str, int] = {}
    classes = np.array([numbers.setdefault(class_key(name), len(numbers)) for name in names], dtype=np.int64)
    if len(numbers) == len(boxes) or (len(boxes) <= _FEW_BOXES and not _any_close(boxes, classes)):
        return np.zeros(len(boxes), dtype=bool)
    earliest_first = -torch.arange(len(boxes), dtype=torch.float64)
    return ~ops.nms_3d_mask(torch.tensor(boxes), earliest_first, _SAME_BOX, torch.from_numpy(classes)).numpy()


def _any_close(boxes: Floats, classes: Integers) -> bool:
    """A quick test that most scenes fail. Boxes that share nearly all their volume have nearly the same centre."""
    reach = (1 - _SAME_BOX) * np.sqrt(np.square(boxes[:, 3:6]).sum(axis=1))
    close = np.square(boxes[:, None, :3] - boxes[:, :3]).sum(axis=2) <= np.square(reach[:, None] + reach)
    return int(np.count_nonzero(close & (classes[:, None] == classes))) > len(boxes)


def deduplicate_file(labels: LabelFile) -> LabelFile:
    """``labels`` without the boxes that repeat an earlier one, which a warning names."""
    kept = ~are_duplicates(labels.boxes, labels.names)
    if kept.all():
        return labels
    warnings.warn(_message([labels.place(box) for box in np.flatnonzero(~kept).tolist()], 1), stacklevel=3)
    return LabelFile(labels.path, labels.boxes[kept], [*compress(labels.names, kept)], [*compress(labels.rows, kept)])


def deduplicate_scenes(scenes: Sequence[Scene]) -> list[Scene]:
    """`without_duplicates` for each scene, with one warning that names the boxes."""
    unique, places = [without_duplicates(scene) for scene in scenes], list[str]()
    for scene, kept in zip(scenes, unique, strict=True):
        if kept is not scene:
            places += [
                place_of(scene, box) for box in np.flatnonzero(are_duplicates(scene.boxes, scene.names)).tolist()
            ]
    if places:
        warnings.warn(_message(places, 5), stacklevel=3)
    return unique


def without_duplicates(scene: Scene) -> Scene:
    """``scene`` itself, or a copy without the boxes that repeat an earlier one."""
    kept = ~are_duplicates(scene.boxes, scene.names)
    if kept.all():
        return scene
    unique = copy.copy(scene)
    unique.boxes, unique.names = scene.boxes[kept], tuple(compress(scene.names, kept))
    return unique


def _message(places: list[str], most: int) -> str:
    return f"{len(places)} boxes duplicate an earlier one, and count once: {some_of(places, most)}"
