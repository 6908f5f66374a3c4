"""NMS that keeps objects which really overlap, such as riders and their bicycles."""

from collections.abc import Sequence

import numpy as np
import torch

from davnet import ops
from davnet.inference.postprocessing import Postprocessing
from davnet.structures.names import class_key
from davnet.structures.scene import Floats, Scene

_LEEWAY = 0.15
"""Predicted boxes are rough, so they overlap more than their labels do."""
_SAME_BOX = 0.9
"""Boxes of one class that overlap more are one object, labelled twice."""
_BOXES_A_SLIP = 50
"""One box in this many may overlap by mistake. A threshold that kept it would let duplicates through everywhere."""
_BOXES_A_STRIP = 128


def keeping_labels(rules: Postprocessing, scenes: Sequence[Scene]) -> Postprocessing:
    """``rules``, loosened as far as it takes for the labels of ``scenes`` to pass NMS."""
    within, across = _overlaps(rules, scenes)
    across_limit = (rules.nms_iou_across_classes or 1) if rules.nms_within_class else rules.nms_iou
    if within <= rules.nms_iou and across <= across_limit:
        return rules
    if rules.nms_from_above or rules.nms_on_hulls:
        return keeping_labels(rules.replace(nms_from_above=False, nms_on_hulls=False), scenes)
    limit = rules.nms_iou if within <= rules.nms_iou else round(min(within + _LEEWAY, _SAME_BOX), 2)
    if across <= max(limit, across_limit) and not rules.nms_within_class:
        return rules.replace(nms_iou=limit)
    across_limit = max(limit, across_limit, round(min(across + _LEEWAY, 1), 2))
    return rules.replace(nms_iou=limit, nms_within_class=True, nms_iou_across_classes=across_limit)


def _overlaps(rules: Postprocessing, scenes: Sequence[Scene]) -> tuple[float, float]:
    """The largest IoU between labels of one class, and that between labels of two, as ``rules`` measure it."""
    by_class: dict[str, list[list[float]]] = {}
    for scene in scenes:
        for name, row in zip(scene.names, _largest_overlaps(rules, scene).tolist(), strict=True):
            by_class.setdefault(class_key(name), []).append(row)
    least_slips = int(sum(map(len, by_class.values())) >= _BOXES_A_SLIP)
    rows = [
        np.sort([[0, 0], *each], axis=0)[-1 - max(least_slips, len(each) // _BOXES_A_SLIP)]
        for each in by_class.values()
    ]
    within, across = np.max(rows, axis=0).tolist()
    return within, across


def _largest_overlaps(rules: Postprocessing, scene: Scene) -> Floats:
    """(K, 2): each box's largest IoU with one of its class, and with one of another."""
    classes = np.unique([class_key(name) for name in scene.names], return_inverse=True)[1]
    boxes, largest = torch.tensor(scene.boxes), np.zeros((len(classes), 2))
    compared, x, reach = rules.compared(boxes), scene.boxes[:, 0], scene.boxes[:, 3:5].sum(axis=1) / 2
    order = x.argsort()
    for start in range(0, len(order), _BOXES_A_STRIP):
        strip = order[start : start + _BOXES_A_STRIP]
        near = np.flatnonzero((x + reach >= (x - reach)[strip].min()) & (x - reach <= (x + reach)[strip].max()))
        rows, others = torch.from_numpy(strip), torch.from_numpy(near)
        iou, solid_iou = (ops.box_iou_3d(each[rows], each[others]).numpy() for each in (compared, boxes))
        same = classes[strip, None] == classes[near]
        # Within a class a pair counts once, since only one of the two would be lost.
        rivals = same & (strip[:, None] < near) & (solid_iou <= _SAME_BOX)
        largest[strip] = np.column_stack([(iou * rivals).max(axis=1), (iou * ~same).max(axis=1)])
    return largest
