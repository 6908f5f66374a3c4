import math

import pytest
import torch
from torch.testing import assert_close

from davnet.losses import distribution_focal_loss

POSITIONS = torch.tensor([[-1.0, -0.5, 0.0, 0.5, 1.0]])
PROBABILITIES = [0.05, 0.1, 0.15, 0.3, 0.4]


@pytest.mark.parametrize(
    ("wanted", "weights"),
    [
        pytest.param(0.1, [0, 0, 0.8, 0.2, 0], id="between two"),
        pytest.param(-0.5, [0, 1, 0, 0, 0], id="on one"),
        pytest.param(1.0, [0, 0, 0, 0, 1], id="on the last"),
        pytest.param(7.0, [0, 0, 0, 0, 1], id="above the range"),
        pytest.param(-7.0, [1, 0, 0, 0, 0], id="below the range"),
    ],
)
def test_the_two_neighbouring_positions_share_a_weight_of_one(wanted, weights):
    logits = torch.tensor([[[PROBABILITIES]]]).log()
    loss = distribution_focal_loss(logits, POSITIONS, torch.tensor([[[wanted]]]), torch.tensor([[True]]))
    assert loss.item() == pytest.approx(-sum(w * math.log(p) for w, p in zip(weights, PROBABILITIES, strict=True)))


def test_each_variable_has_its_own_range_and_masked_proposals_learn_nothing():
    positions = torch.tensor([[-1.0, 0.0, 1.0], [-1.0, 0.5, 2.0]])
    logits = torch.zeros(1, 2, 2, 3, requires_grad=True)
    distribution_focal_loss(logits, positions, torch.full((1, 2, 2), 0.75), torch.tensor([[True, False]])).backward()
    shares = torch.tensor([[0, 0.25, 0.75], [0, 5 / 6, 1 / 6]])
    assert_close(logits.grad[0, 0], (1 / 3 - shares) / 2)
    assert not logits.grad[0, 1].any()
