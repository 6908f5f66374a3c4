"""Whether what DAVNet believes of its boxes is true: their IoU, and their uncertainty."""

import numpy as np
import torch
from scipy.stats import spearmanr

from davnet import ops
from davnet.structures.boxes import rotate


def measure_beliefs(detector, scenes):
    ranked, sides = [], []
    for scene in (scene for scene in scenes if scene.names):
        output = detector.infer(detector.preprocessing.sample(scene.scan, np.random.default_rng(0)).points[None])
        truth, boxes = torch.tensor(scene.boxes, dtype=torch.float32), detector.decode(output).boxes[0]
        real = ops.box_iou_3d(boxes, truth).amax(dim=1)
        ranked.append(torch.stack([real, output.proposals.confidence[0], output.refinement.iou[0]], dim=1)[real > 0.1])
        sides += _sides(scene, detector.predict(scene.scan).above(0.25))
    real, objectness, predicted = torch.cat(ranked).numpy().T
    seen, spread, error = np.reshape(sides, (-1, 3)).T
    return {
        "rank correlation with real IoU: objectness": spearmanr(real, objectness)[0],
        "rank correlation with real IoU: predicted IoU": spearmanr(real, predicted)[0],
        "deviation of a side seen from end to end, % of it": 100 * spread[seen > 0.9].mean(),
        "deviation of a side under 60% seen, % of it": 100 * spread[seen < 0.6].mean(),
        "error of a side seen from end to end, % of it": 100 * error[seen > 0.9].mean(),
        "error of a side under 60% seen, % of it": 100 * error[seen < 0.6].mean(),
        "sides within one deviation, %": 100 * (error <= spread).mean(),
    }


def _sides(scene, found):
    """For each found object's length and width: the share that its points span, its deviation and its error."""
    if not len(found):
        return []
    xyz, truth = torch.tensor(scene.scan.xyz), torch.tensor(scene.boxes)
    overlaps, nearest = ops.box_iou_3d(truth, torch.tensor(found.boxes)).max(dim=1)
    rows = []
    for box, inside, overlap, row in zip(truth, ops.points_in_boxes(xyz, truth).T, overlaps, nearest, strict=True):
        own = xyz[inside & (xyz[:, 2] > box[2] - 0.4 * box[5])]  # Without the floor.
        if overlap > 0.25 and len(own):
            spans = np.ptp(rotate(own - box[:3], -box[6])[:, :2].numpy(), axis=0)
            axes = [3, 4] if abs(np.cos(found.boxes[row, 6] - float(box[6]))) > 0.5**0.5 else [4, 3]
            sizes = box[3:5].numpy()
            rows += list(
                np.transpose([spans, found.uncertainty[row, axes], np.abs(found.boxes[row, axes] - sizes)])
                / sizes[:, None]
            )
    return rows
