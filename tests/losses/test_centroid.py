import pytest
import torch

from davnet.losses import ContextualCentroidLoss
from davnet.structures import PointSet, Votes
from tests.heads.handmade import cubes, targets_of

TWO_CUBES = targets_of(cubes([[0, 0, 0], [10, 0, 0]]))


def terms(loss, seeds, votes, targets=TWO_CUBES):
    """Seeds and votes lie along x."""
    seeds, votes = (torch.nn.functional.pad(torch.tensor(each)[None, :, None], (0, 2)) for each in (seeds, votes))
    points = PointSet.from_input(seeds)
    return {name: term.item() for name, term in loss(Votes(points, votes, points.features), points, targets).items()}


def test_each_box_weighs_the_same_and_its_votes_are_pulled_together():
    found = terms(ContextualCentroidLoss(), seeds=[0.1, 0.2, 10.0, 5.0], votes=[1.0, 3.0, 14.0, 99.0])
    assert found == pytest.approx({"vote": (2 + 4) / 2, "vote_pull": (1 + 0) / 2})


def test_balanced_by_class_every_seed_of_a_class_weighs_the_same():
    found = terms(ContextualCentroidLoss(pull=0, classes=2), seeds=[0.1, 0.2, 10.0], votes=[1.0, 3.0, 14.0])
    assert found == pytest.approx({"vote": (1 + 3 + 4) / 3})


@pytest.mark.parametrize(("margin", "expected"), [(0, 0), (0.3, 2)])
def test_the_margin_takes_in_the_surroundings(margin, expected):
    assert terms(ContextualCentroidLoss(margin=margin), seeds=[0.7], votes=[2.0])["vote"] == expected


def test_padding_attracts_no_vote():
    assert terms(ContextualCentroidLoss(margin=1), [0.0], [2.0], targets_of([])) == {"vote": 0, "vote_pull": 0}


@pytest.mark.parametrize(("instances", "expected"), [([2, 2, 0, -1], 0), ([-1, -1, -1, -1], 0), ([2, 2, 0, 0], 0.25)])
def test_instance_labels_say_which_box_a_seed_votes_for(instances, expected):
    # The second seed is nearer to the other centre, and the last lies in both boxes.
    targets = targets_of(cubes([[0, 0, 0], [0.6, 0, 0]]), instances=torch.tensor([instances]))
    found = terms(ContextualCentroidLoss(pull=0), [-0.4, 0.45, 0.9, 0.2], [0.0, 0.0, 0.6, 1.6], targets)
    assert found["vote"] == pytest.approx(expected)


def test_an_instance_without_a_box_votes_for_no_other():
    targets = targets_of(cubes([[0, 0, 0]]), instances=torch.tensor([[0, 1]]))
    assert terms(ContextualCentroidLoss(pull=0), [0.1, 3.0], [0.0, 3.0], targets)["vote"] == 0
