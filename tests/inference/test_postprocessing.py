import math

import pytest
import torch

from davnet.inference.postprocessing import VOTENET_PROTOCOL, Postprocessing
from tests.heads.handmade import cubes

CHAIR, TABLE = [0.9, 0.1], [0.4, 0.6]


def select(settings, boxes, confidence, classes, xyz=None):
    """Which box, its score and its label, for each detection. By default each box holds five points."""
    xyz = boxes[:, :3].repeat(5, 1) if xyz is None else xyz
    found = settings.rank(boxes, settings.screen(boxes, torch.tensor(confidence), xyz), torch.tensor(classes))
    return [(row, round(score, 4), label) for row, score, label in zip(*(each.tolist() for each in found), strict=True)]


def test_confidence_decides_suppression_and_the_class_probability_joins_it_for_ranking():
    boxes = cubes([[0, 0, 0], [0.1, 0, 0], [5, 0, 0]])
    found = select(Postprocessing(), boxes, [0.8, 0.9, 0.7], [CHAIR, TABLE, CHAIR])
    assert found == [(2, 0.63, 0), (1, 0.54, 1)]


def test_the_benchmark_protocol_suppresses_within_a_class_and_copies_boxes_for_every_class():
    boxes = cubes([[0, 0, 0], [0.1, 0, 0], [0.2, 0, 0]])
    found = select(VOTENET_PROTOCOL, boxes, [0.8, 0.9, 0.7], [CHAIR, TABLE, CHAIR])
    assert found == [(0, 0.72, 0), (1, 0.54, 1), (1, 0.36, 0), (0, 0.08, 1)]


@pytest.mark.parametrize(("on_hulls", "kept"), [(False, [0, 1]), (True, [0])])
def test_turned_neighbours_clash_only_as_hulls(on_hulls, kept):
    boxes = torch.tensor([[0, 0, 0, 4, 0.5, 1, math.pi / 4], [0.5, -0.5, 0, 4, 0.5, 1, math.pi / 4]])
    found = select(Postprocessing(nms_on_hulls=on_hulls), boxes, [0.9, 0.8], [CHAIR, CHAIR])
    assert [index for index, _, _ in found] == kept


@pytest.mark.parametrize(("min_points", "kept"), [(0, [0]), (4, [0]), (5, [1]), (260, [1]), (261, [])])
def test_a_box_with_too_few_points_is_dropped_before_it_can_suppress(min_points, kept):
    xyz = torch.tensor([[0.0, 0, 0]] * 4 + [[0.6, 0, 0]] * 256)
    found = select(Postprocessing(min_points=min_points), cubes([[0, 0, 0], [0.2, 0, 0]]), [0.9, 0.8], [CHAIR] * 2, xyz)
    assert [index for index, _, _ in found] == kept


@pytest.mark.parametrize("settings", [Postprocessing(), VOTENET_PROTOCOL])
def test_nothing_confident_gives_no_detections(settings):
    assert select(settings, cubes([[0, 0, 0], [5, 0, 0]]), [0.04, math.nan], [CHAIR] * 2) == []
