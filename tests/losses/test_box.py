import math

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from davnet import losses
from davnet.structures import Assignment
from tests.heads.handmade import cubes, targets_of


def test_classification_is_a_mean_over_the_masked_proposals_of_the_whole_batch():
    logits, labels = torch.randn(2, 3, 4), torch.randint(4, (2, 3))
    mask = torch.tensor([[True, True, True], [False, True, False]])
    assert_close(losses.classification_loss(logits, labels, mask), cross_entropy(logits[mask], labels[mask]))


@pytest.mark.parametrize(("beta", "expected"), [(1.0, (0.125 + 2.5) / 2), (0.1, (0.45 + 2.95) / 2)])
def test_regression_is_smooth_l1_averaged_over_the_values(beta, expected):
    values, mask = torch.tensor([[[0.5, -3.0], [99.0, 99.0]]]), torch.tensor([[True, False]])
    assert losses.regression_loss(values, torch.zeros_like(values), mask, beta).item() == pytest.approx(expected)


def test_objectness_weighs_objects_four_to_one_and_divides_by_those_not_ignored():
    logits = torch.tensor([[[0.25, 0.75]] * 3]).log()
    positive, negative = torch.tensor([[True, False, False]]), torch.tensor([[False, True, False]])
    assignment = Assignment(torch.zeros(1, 3, 7), torch.zeros(1, 3).long(), positive, negative)
    expected = -(0.8 * math.log(0.75) + 0.2 * math.log(0.25)) / 2
    assert losses.objectness_loss(logits, assignment).item() == pytest.approx(expected)


def test_centre_loss_goes_from_positives_to_boxes_and_from_boxes_to_any_proposal():
    centres = torch.tensor([[[1.0, 0, 0], [9, 0, 0]], [[0, 0, 0], [0, 0, 0]]])
    targets = targets_of(cubes([[3, 0, 0], [10, 0, 0]]), cubes([[0, 5, 0]]))
    positive = torch.tensor([[True, False], [True, False]])
    assert losses.centre_loss(centres, targets, positive).item() == pytest.approx((4 + 25) / 2 + (4 + 1 + 25) / 3)
    assert losses.centre_loss(centres, targets, positive, reach=3).item() == pytest.approx(29 / 2 + (4 + 1 + 9) / 3)


def test_centre_loss_without_boxes_is_zero_with_zero_gradient():
    centres = torch.randn(2, 4, 3, requires_grad=True)
    loss = losses.centre_loss(centres, targets_of([], []), torch.zeros(2, 4, dtype=torch.bool))
    loss.backward()
    assert loss == 0
    assert (centres.grad == 0).all()
