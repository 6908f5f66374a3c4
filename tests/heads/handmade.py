"""The structures that heads and losses take, from the few values that a test cares about."""

import torch

from davnet.structures import Assignment, PointSet, Proposals, Targets


def random_points(count=64, channels=8, scenes=2):
    return PointSet.from_input(torch.rand(scenes, count, 3 + channels))


def random_boxes(*shape):
    return torch.cat([torch.randn(*shape, 3), 0.5 + torch.rand(*shape, 3), 6 * torch.rand(*shape, 1) - 3], dim=-1)


def cubes(centres):
    centres = torch.as_tensor(centres, dtype=torch.float32)
    return torch.cat([centres, torch.ones_like(centres), torch.zeros_like(centres[..., :1])], dim=-1)


def proposals_of(boxes, **fields):
    boxes = torch.as_tensor(boxes, dtype=torch.float32)
    shape = boxes.shape[:2]
    defaults = {
        "confidence": torch.rand(shape),
        "class_probabilities": torch.rand(*shape, 2).softmax(dim=-1),
        "anchors": boxes[..., :3],
        "size_priors": torch.ones(*shape, 3),
        "features": torch.randn(*shape, 8),
    }
    return Proposals(boxes=boxes, **defaults | fields)


def targets_of(*scenes, instances=None):
    """Each scene is a list of boxes, all of class 0."""
    most = max(1, *map(len, scenes))
    boxes, labels = torch.zeros(len(scenes), most, 7), torch.full((len(scenes), most), -1)
    for i, scene in enumerate(scenes):
        boxes[i, : len(scene)] = torch.as_tensor(scene, dtype=torch.float32).view(-1, 7)
        labels[i, : len(scene)] = 0
    return Targets(boxes, labels, instances)


def all_positive(boxes, label=0):
    everywhere = torch.ones(boxes.shape[:2], dtype=torch.bool)
    return Assignment(boxes, torch.full(boxes.shape[:2], label), positive=everywhere, negative=~everywhere)
