import math
from dataclasses import replace

import pytest
import torch

from davnet import Postprocessing, losses
from davnet.heads import DenseHeadConfig
from davnet.heads.dense import decode_boxes
from davnet.losses import NearestPointsAssignerConfig
from davnet.structures import Assignment, PointSet, Targets
from tests.tiny import TASK

CHAIR, TABLE = 0, 1


def test_a_code_gives_the_box_that_tr3ds_formulas_do():
    code = torch.tensor([1, 2, 3, math.log(1), math.log(2), math.log(4), math.log(2), 0])
    expected = [11, 12, 13, 1, 2, 6, math.pi / 4]  # The sides add up to 1 + 2, and dy is twice dx.
    assert decode_boxes(code, torch.full((3,), 10.0)).tolist() == pytest.approx(expected)
    assert decode_boxes(code[:6], torch.zeros(3), scale=2).tolist() == pytest.approx([2, 4, 6, 2, 4, 8, 0])


def assigned(xs, centres, labels, **fields):
    seeds = PointSet.from_input(torch.tensor([[[x, 0.0, 0, 0] for x in xs]]))
    seeds = replace(seeds, **{name: torch.tensor([each]) for name, each in fields.items()})
    head = DenseHeadConfig().build(1, TASK)
    targets = Targets(torch.tensor([[[x, 0.0, 0, 1, 1, 1, 0] for x in centres]]), torch.tensor([labels]))
    found = NearestPointsAssignerConfig(count=2).build(TASK)(head.decode(head(seeds)), targets)
    return torch.where(found.positive, found.labels, torch.where(found.negative, -1, -2))[0].tolist()


def test_each_box_takes_its_nearest_anchors_but_none_that_is_nearer_to_another():
    assert assigned([0, 0.1, 0.3, 5, 9], [0, 6], [CHAIR, TABLE]) == [CHAIR, CHAIR, -1, TABLE, TABLE]
    assert assigned([0, 0.1, 0.9], [0, 1], [CHAIR, TABLE]) == [CHAIR, CHAIR, TABLE]
    assert assigned([0, 1], [0], [-1]) == [-1, -1]


def test_a_large_class_takes_the_coarse_level_and_padding_is_ignored():
    assert assigned([0, 1, 2, 3], [0], [TABLE], levels=[0, 0, 1, 1]) == [-1, -1, TABLE, TABLE]
    assert assigned([0, 1, 2, 3], [3], [CHAIR], levels=[0, 0, 1, 1]) == [CHAIR, CHAIR, -1, -1]
    assert assigned([0, 1, 0], [0], [CHAIR], real=[True, True, False]) == [CHAIR, CHAIR, -2]


def test_the_focal_loss_is_the_papers_formula():
    flags = torch.tensor([[[True, False, False]], [[False, True, False]]])  # Positive, negative and ignored.
    assignment = Assignment(torch.zeros(1, 3, 7), torch.zeros(1, 3, dtype=torch.long), *flags)
    logits = torch.tensor([[[0.8], [0.4], [0.9]]]).logit()
    expected = -0.25 * 0.2**2 * math.log(0.8) - 0.75 * 0.4**2 * math.log(0.6)
    assert losses.focal_loss(logits, assignment).item() == pytest.approx(expected)


def test_the_distance_iou_loss_of_two_cubes_one_above_the_other():
    low, high = torch.tensor([[0, 0, 0, 2, 2, 2, 0.0], [0, 0, 1, 2, 2, 2, math.pi / 2]])
    assert losses.distance_iou_loss(low, high).item() == pytest.approx(1 - 1 / 3 + 1 / (4 + 4 + 9))
    assert losses.distance_iou_loss(low, high, as_published=True).item() == pytest.approx(1 - 1 / 3)


def test_nms_on_each_class_keeps_a_box_for_its_second_class():
    boxes, scores = torch.tensor([[0, 0, 0, 1, 1, 1, 0.0]] * 2), torch.tensor([[0.9, 0.005], [0.8, 0.3]])
    rows, kept, labels = Postprocessing(min_confidence=0.01, nms_each_class=True).rank(boxes, torch.ones(2), scores)
    assert (rows.tolist(), labels.tolist(), kept.tolist()) == ([0, 1], [0, 1], pytest.approx([0.9, 0.3]))
