"""Finding room for boxes in a scan."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from davnet import ops
from davnet.data.geometry import inside
from davnet.data.transforms.pasting.ground import columns
from davnet.structures.scene import Floats


def place(boxes: Floats, taken: Floats, grounded: NDArray[np.bool_], may_stack: Sequence[bool]) -> dict[int, Floats]:
    """The centre of each of ``boxes`` that finds a place, in turn, among those ``taken`` and the earlier ones.

    Seen from above it overlaps none of them, or else it stands on the highest, which must not be slender.
    """
    every = np.vstack([boxes, taken])
    overlaps = ops.box_iou_bev(torch.tensor(boxes), torch.tensor(every)).numpy() > 0
    centred_over = inside(boxes[:, :3], columns(every))
    standing = list(range(len(boxes), len(every)))
    for i in range(len(boxes)):
        top = max((j for j in standing if overlaps[i, j]), key=lambda j: every[j, 2] + every[j, 5] / 2, default=None)
        if top is None:
            standing += [i] * bool(grounded[i])
        elif may_stack[i] and centred_over[i, top] and every[top, 5] < 1.2 * every[top, 3:5].min():
            every[i, 2] = every[top, 2] + (every[top, 5] + every[i, 5]) / 2
            standing.append(i)
    return {i: every[i, :3] for i in standing[len(taken) :]}


def stands_on_another(boxes: Floats) -> NDArray[np.bool_]:
    """(K,): which of a scene's boxes have their bottom at about the top of one that they are centred over."""
    bottoms, tops = boxes[:, 2] - boxes[:, 5] / 2, boxes[:, 2] + boxes[:, 5] / 2
    resting = np.abs(bottoms[:, None] - tops) < 0.3 * boxes[:, 5]
    return np.asarray((inside(boxes[:, :3], columns(boxes)) & resting).any(axis=1))
