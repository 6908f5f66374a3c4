import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from davnet import ops
from davnet.heads.dar import (
    DAR,
    ClusterOffsets,
    DistributionRegression,
    Distributions,
    ProposalOffsets,
    QualityEstimator,
    Refinement,
    Regressed,
    ScaleAdaptiveEncoder,
)
from tests.heads.handmade import all_positive, cubes, proposals_of, random_boxes, random_points, targets_of


def whole_module(code):
    regression = DistributionRegression(16 + 8, [32], [(-1, 1)] * 7, bins=8)
    return DAR(ScaleAdaptiveEncoder(8, 4, [16], grid=2), regression, QualityEstimator(16 + 8, 7), code)


def test_the_score_is_objectness_times_the_predicted_iou():
    proposals = proposals_of(random_boxes(1, 2), confidence=torch.tensor([[0.5, 0.8]]))
    refined = whole_module(ClusterOffsets()).decode(Refinement(proposals, None, torch.tensor([[0.4, 0.25]])))
    assert_close(refined.confidence, torch.tensor([[0.2, 0.2]]))
    assert torch.equal(refined.boxes, proposals.boxes)


def test_the_loss_clamps_its_targets_and_takes_the_iou_of_the_refined_box():
    proposals = proposals_of(cubes([[[0, 0, 0]]]))
    uniform = Distributions(torch.zeros(1, 1, 6, 5), torch.linspace(-1, 1, 5).expand(6, 5))
    offsets = torch.tensor([[[0.75, 0, 0, 0, 0, 0]]])
    refinement = Refinement(proposals, Regressed(offsets, uniform), iou=torch.tensor([[0.5]]))
    wanted = cubes([[[1.25, 0, 0]]])
    terms = whole_module(ClusterOffsets()).loss(refinement, all_positive(wanted), targets_of(wanted[0]))
    expected = {"refined_box": 0.25**2 / 2 / 6, "distribution_focal": 0.25 * math.log(5), "iou": (0.5 - 1 / 3) ** 2 / 2}
    assert {name: term.item() / 10 for name, term in terms.items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("code", [ClusterOffsets(), ProposalOffsets()], ids=["cluster", "proposal"])
def test_it_learns_to_correct_boxes_without_moving_the_first_stages(code):
    module, seeds, wanted = whole_module(code), random_points(), random_boxes(2, 4)
    first_stage = (wanted + torch.tensor([0.3, -0.2, 0.2, 0.3, -0.1, 0.2, 0.4])).requires_grad_()
    proposals = proposals_of(first_stage, features=torch.randn(2, 4, 8, requires_grad=True))
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        sum(module.loss(module(seeds, proposals), all_positive(wanted), targets_of(*wanted)).values()).backward()
        optimiser.step()

    refinement = module(seeds, proposals)
    overlap = ops.paired_box_iou_3d(module.decode(refinement).boxes, wanted)
    assert ops.paired_box_iou_3d(first_stage, wanted).max() < 0.5
    assert overlap.min() > 0.85
    assert_close(refinement.iou, overlap, rtol=0, atol=0.1)
    assert first_stage.grad is None
    assert proposals.features.grad.any()


def test_a_second_pass_refines_the_firsts_boxes_and_the_loss_is_their_mean():
    module, seeds, wanted = whole_module(ProposalOffsets()).eval(), random_points(scenes=1), random_boxes(1, 4)
    proposals = replace(proposals_of(random_boxes(1, 4)), features=torch.randn(1, 4, 8))
    first = module(seeds, proposals)
    second = module(seeds, replace(proposals, boxes=module.decode(first).boxes))
    module.passes = 2
    both = module(seeds, proposals)
    assert_close(module.decode(both).boxes, module.decode(second).boxes)
    assert_close(module.decode(both).confidence, proposals.confidence * second.iou)
    one, two, mean = (module.loss(each, all_positive(wanted), targets_of(*wanted)) for each in (first, second, both))
    assert_close(mean, {name: (one[name] + two[name]) / 2 for name in one})
