import math

import pytest
import torch
from torch.testing import assert_close

from davnet import ops
from davnet.heads.dar import ClusterOffsets, ProposalOffsets, ResidualOffsets
from tests.heads.handmade import proposals_of, random_boxes

every_code = pytest.mark.parametrize(
    "code", [ResidualOffsets(), ClusterOffsets(), ProposalOffsets()], ids=["residual", "cluster", "proposal"]
)


def assert_round_trip(code, boxes, proposals):
    decoded = code.decode(code.encode(boxes, proposals), proposals)
    overlap = ops.paired_box_iou_3d(decoded.double(), boxes.double())
    assert_close(overlap, torch.ones_like(overlap), rtol=0, atol=1e-4)


@every_code
def test_decoding_the_offsets_gives_the_same_solid(code):
    proposals = proposals_of(
        random_boxes(2, 200), anchors=torch.randn(2, 200, 3), size_priors=1 + torch.rand(2, 200, 3)
    )
    assert_round_trip(code, random_boxes(2, 200), proposals)


@every_code
def test_turns_exactly_on_a_fold_give_the_same_solid(code):
    boxes = torch.tensor([[[0, 0, 0, 4, 1, 1, eighths * math.pi / 4] for eighths in range(-8, 9)]])
    assert_round_trip(code, boxes, proposals_of([[[0, 0, 0, 2, 2, 1, 0]] * 17]))


@every_code
def test_a_box_turned_by_half_a_circle_has_the_same_offsets(code):
    boxes, proposals = random_boxes(1, 50), proposals_of(random_boxes(1, 50))
    turned = boxes + torch.tensor([0, 0, 0, 0, 0, 0, math.pi])
    assert_close(code.encode(turned, proposals), code.encode(boxes, proposals))


def test_cluster_offsets_are_in_units_of_the_prior_with_one_unit_for_x_and_y():
    anchors, priors = torch.ones(1, 1, 3), torch.tensor([[[1.0, 2.0, 0.5]]])
    proposals = proposals_of([[[9, 9, 9, 9, 9, 9, 3.0]]], anchors=anchors, size_priors=priors)
    offsets = ClusterOffsets().encode(torch.tensor([[[2, 0, 1.1, 1.5, 1, 0.5, -3.0]]]), proposals)
    assert_close(offsets[0, 0], torch.tensor([0.5, -0.5, 0.2, 0.5, -0.5, 0, (math.tau - 6) / math.pi]))


def test_proposal_offsets_follow_its_axes_and_exchange_the_sides_of_a_crosswise_box():
    proposals = proposals_of([[[1, 1, 1, 4, 2, 1, math.pi / 2]]])
    offsets = ProposalOffsets().encode(torch.tensor([[[0, 2, 1.1, 2, 8, 1, 0.1]]]), proposals)
    assert_close(offsets[0, 0], torch.tensor([0.25, 0.5, 0.1, math.log(2), 0, 0, 0.1]))


def test_residual_offsets_start_from_the_proposal_and_are_in_units_of_the_prior():
    proposals = proposals_of([[[1, 1, 1, 4, 2, 1, 0.0]]], size_priors=torch.tensor([[[1.0, 2.0, 0.5]]]))
    offsets = ResidualOffsets().encode(torch.tensor([[[2, 0, 1.1, 4.5, 1, 1, 0.1]]]), proposals)
    assert_close(offsets[0, 0], torch.tensor([0.5, -0.5, 0.2, 0.5, -0.5, 0, 0.1 / math.pi]))
