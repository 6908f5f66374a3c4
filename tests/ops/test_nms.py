import math

import pytest
import torch

from davnet import ops
from tests.ops.inputs import random_boxes, shapely_iou, turned_aligned_boxes


def cubes_at(*positions):
    return torch.tensor([(x, 0.0, 0, 1, 1, 1, 0) for x in positions])


def greedy(overlaps, scores, threshold, groups):
    kept = []
    for i in scores.argsort(descending=True).tolist():
        if not any(overlaps[j][i] > threshold and groups[j] == groups[i] for j in kept):
            kept.append(i)
    return kept


@pytest.mark.parametrize("group_count", [1, 3])
@pytest.mark.parametrize(("nms", "from_above"), [(ops.nms_3d, False), (ops.nms_bev, True)])
def test_kept_boxes_match_greedy_suppression_on_shapely(each_order, nms, from_above, group_count):
    boxes, scores, groups = random_boxes(70, spread=1.2), torch.rand(70), torch.randint(group_count, (70,))
    overlaps = shapely_iou(boxes, boxes, from_above).tolist()
    for threshold in (0.0, 0.1, 0.3):
        expected = greedy(overlaps, scores, threshold, groups.tolist())
        assert 1 < len(expected) < 70
        assert each_order.run(nms, boxes, scores, threshold, groups if group_count > 1 else None).tolist() == expected


def test_the_mask_marks_the_kept_boxes(backend):
    boxes, scores = random_boxes(70, spread=1.2), torch.rand(70)
    kept = backend.run(ops.nms_3d, boxes, scores, 0.1)
    assert backend.run(ops.nms_3d_mask, boxes, scores, 0.1).nonzero()[:, 0].tolist() == sorted(kept.tolist())


def test_boxes_of_mixed_sizes_with_tied_scores_equal_the_reference(native):
    boxes = random_boxes(151, spread=6)
    boxes[::20, 3:5] *= 8
    boxes[range(1, 8), range(7)] = math.nan
    boxes[range(11, 18), range(7)] = math.inf
    native.assert_matches_reference(ops.nms_3d, boxes, torch.randint(5, (151,)).float(), 0.01)


@pytest.mark.parametrize("threshold", [0.0, 0.25, 1 / 3, 0.5, 1.0])
def test_overlaps_within_rounding_of_the_threshold_equal_the_reference(native, threshold):
    boxes = turned_aligned_boxes(100)
    native.assert_matches_reference(ops.nms_3d, boxes, torch.rand(100), threshold)


def test_a_suppressed_box_suppresses_nothing(backend):
    assert backend.run(ops.nms_3d, cubes_at(0, 0.5, 1), torch.tensor([0.7, 0.8, 0.9]), 0.25).tolist() == [2, 0]


def test_an_overlap_equal_to_the_threshold_is_kept(backend):
    boxes, scores = torch.tensor([[0.0, 0, 0, 3, 1, 1, 0], [1, 0, 0, 3, 1, 1, 0]]), torch.ones(2)
    assert backend.run(ops.nms_3d, boxes, scores, 0.5).tolist() == [0, 1]
    assert backend.run(ops.nms_3d, boxes, scores, 0.499).tolist() == [0]


def test_equal_scores_keep_their_order_and_nan_ranks_last(backend):
    scores = torch.tensor([math.nan, 0.5, -1, 0.5, 0.5])
    assert backend.run(ops.nms_3d, cubes_at(0, 2, 4, 6, 2), scores, 0.25).tolist() == [1, 3, 2, 0]


@pytest.mark.parametrize("count", [0, 1])
def test_fewer_than_two_boxes_are_all_kept(backend, count):
    kept = backend.run(ops.nms_3d, random_boxes(count), torch.rand(count), 0.25)
    assert (kept.tolist(), kept.dtype) == (list(range(count)), torch.int64)
