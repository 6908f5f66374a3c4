import math

import pytest
import torch

from davnet.losses import InBoxAssigner, assign_points, centreness, foreground_loss
from tests.heads.handmade import cubes, proposals_of, targets_of

CUBE = targets_of(cubes([[0, 0, 0]]))


def test_centreness_is_measured_along_the_boxs_own_axes():
    box = torch.tensor([1, 1, 0, 4, 2, 2, math.pi / 2])
    points = torch.tensor([[1.0, 1, 0], [1, 2, 0], [1.5, 2, 0.5], [2.5, 3.5, 0]])
    assert centreness(points, box).tolist() == pytest.approx([1, (1 / 3) ** (1 / 3), 1 / 3, 0.01], rel=1e-5)


@pytest.mark.parametrize(("use", "present", "absent"), [("none", 1, 0), ("weight", 0.5, 0), ("target", 0.5, 0.5)])
def test_centreness_weighs_the_positive_term_or_is_the_label(use, present, absent):
    xyz = torch.tensor([[[7 / 18, 0, 0], [5, 0, 0]]])  # Centreness one half, then background.
    logits = torch.full((1, 2, 1), math.log(4))  # A probability of 0.8.
    expected = -present * math.log(0.8) - (absent + 1) * math.log(0.2)
    assert foreground_loss(logits, xyz, assign_points(xyz, CUBE), use).item() == pytest.approx(expected, rel=1e-5)


def test_without_boxes_all_is_background_and_the_gradient_finite():
    xyz, logits = torch.zeros(1, 3, 3), torch.zeros(1, 3, 2, requires_grad=True)
    foreground_loss(logits, xyz, assign_points(xyz, targets_of([]), margin=1), "target").backward()
    assert (logits.grad > 0).all()


def test_an_anchor_just_outside_a_box_is_ignored():
    assignment = InBoxAssigner(0.1)(proposals_of(cubes([[[0.4, 0, 0], [0.55, 0, 0], [0.7, 0, 0]]])), CUBE)
    assert (assignment.positive.tolist(), assignment.negative.tolist()) == ([[1, 0, 0]], [[0, 0, 1]])
