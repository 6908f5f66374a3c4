from dataclasses import replace

import pytest
import torch

from davnet.losses import iou_prediction_loss
from tests.heads.handmade import cubes, targets_of


def test_every_proposal_learns_its_best_overlap_and_its_box_learns_nothing():
    boxes = cubes([[[0.5, 0, 0], [5, 0, 0], [9, 9, 9]]]).requires_grad_()
    predicted = torch.full((1, 3), 0.25, requires_grad=True)
    loss = iou_prediction_loss(predicted, boxes, targets_of(cubes([[0, 0, 0], [1.4, 0, 0], [5, 0, 0]])))
    loss.backward()
    assert loss.item() == pytest.approx(sum((0.25 - iou) ** 2 / 2 for iou in (1 / 3, 1, 0)) / 3)
    assert boxes.grad is None


def test_padding_overlaps_nothing_whatever_it_holds():
    boxes = cubes([[[0, 0, 0]]])
    assert iou_prediction_loss(torch.zeros(1, 1), boxes, replace(targets_of([]), boxes=boxes)) == 0
