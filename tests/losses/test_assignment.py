from dataclasses import replace

import torch

from davnet.losses import DistanceAssigner
from tests.heads.handmade import cubes, proposals_of, targets_of

assign = DistanceAssigner(positive_within=0.3, negative_beyond=0.6)


def test_near_anchors_are_positive_far_ones_negative_and_the_rest_ignored():
    anchors = torch.tensor([[[x, 0, 0] for x in (0.29, 0.31, 0.59, 0.61, 2.9)]])
    targets = replace(targets_of(cubes([[0, 0, 0], [3, 0, 0]])), labels=torch.tensor([[4, 2]]))
    assignment = assign(proposals_of(cubes(anchors + 100), anchors=anchors), targets)
    assert assignment.positive.tolist() == [[True, False, False, False, True]]
    assert assignment.negative.tolist() == [[False, False, False, True, False]]
    assert assignment.labels[assignment.positive].tolist() == [4, 2]
    assert torch.equal(assignment.boxes[assignment.positive], targets.boxes[0])


def test_three_hundred_boxes_all_get_targets_and_padding_is_background():
    crowd = cubes(torch.cartesian_prod(torch.arange(20.0), torch.arange(15.0), torch.zeros(1)))
    assignment = assign(proposals_of(crowd.expand(2, -1, -1)), targets_of(crowd, cubes([[5, 5, 0]])))
    assert assignment.positive[0].all()
    assert torch.equal(assignment.boxes[0], crowd)
    assert crowd[assignment.positive[1], :3].tolist() == [[5, 5, 0]]
    assert assignment.negative[1, 0], "the proposal at the origin sits on the padding"


def test_a_scene_without_boxes_is_all_background_with_usable_labels():
    assignment = assign(proposals_of(cubes([[[0, 0, 0], [1, 1, 1]]])), targets_of([]))
    assert assignment.negative.all()
    assert not assignment.positive.any()
    assert (assignment.labels >= 0).all()
    assert assignment.boxes.isfinite().all()
