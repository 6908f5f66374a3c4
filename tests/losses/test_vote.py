import math

import pytest
import torch

from davnet.losses import NearestCentreLoss
from davnet.structures import PointSet, Votes
from tests.heads.handmade import cubes, targets_of


def vote_loss(seeds, votes, boxes, **settings):
    points = PointSet.from_input(torch.tensor([seeds], dtype=torch.float32))
    cast = Votes(points, torch.tensor([votes], dtype=torch.float32), points.features)
    return NearestCentreLoss(**settings)(cast, points, targets_of(boxes))["vote"].item()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 2.5), ({"weight": 10}, 25), ({"beta": 1}, 0.125 + 1.5), ({"beta": 1, "scale": 2}, 0.03125 + 0.5)],
)
def test_errors_are_summed_over_axes_and_averaged_over_seeds_on_objects(settings, expected):
    loss = vote_loss([[1.2, 0, 0], [5, 5, 5]], [[1.5, -2, 0], [9, 9, 9]], cubes([[1, 0, 0]]), **settings)
    assert loss == pytest.approx(expected)


def test_a_seed_may_vote_for_any_box_that_holds_it_but_no_other():
    boxes = cubes([[0, 0, 0], [0.6, 0, 0], [1, 0, 0]])
    assert vote_loss([[0.2, 0, 0]], [[1, 0, 0]], boxes) == pytest.approx(0.4)


@pytest.mark.parametrize(("yaw", "expected"), [(math.pi / 4, 2), (-math.pi / 4, 0)])
def test_ownership_follows_the_yaw(yaw, expected):
    assert vote_loss([[1, 1, 0]], [[1, 1, 0]], [[0, 0, 0, 4, 1, 1, yaw]]) == pytest.approx(expected)


@pytest.mark.parametrize(("margin", "expected"), [(0.05, 0), (0.15, 0.6)])
def test_the_margin_takes_in_seeds_just_outside(margin, expected):
    assert vote_loss([[0.6, 0, 0]], [[0.6, 0, 0]], cubes([[0, 0, 0]]), margin=margin) == pytest.approx(expected)


def test_padding_owns_no_seed():
    assert vote_loss([[0, 0, 0]], [[1, 1, 1]], [], margin=0.5) == 0


def test_labelled_points_vote_for_the_middle_of_their_instances_bounds():
    points = PointSet.from_input(torch.tensor([[[x, 0, 0] for x in (1.0, 2, 7, 50, -4, -2)]]))
    source = torch.tensor([[5, 3, 1]])
    seeds = PointSet(points.xyz[:, source[0]], torch.empty(1, 3, 0), source)
    targets = targets_of(cubes([[2, 0, 0]]), instances=torch.tensor([[0, 0, 0, -1, 5, 5]]))
    loss = NearestCentreLoss()(Votes(seeds, seeds.xyz, seeds.features), points, targets)["vote"]
    assert loss.item() == pytest.approx((1 + 2) / 2)
