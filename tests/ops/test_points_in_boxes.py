import math

import pytest
import shapely
import torch

from davnet import ops
from davnet.structures.boxes import corners
from tests.ops.inputs import CLOUDS, aligned_boxes, footprint, random_boxes, uniform


@pytest.mark.parametrize("cloud", CLOUDS)
def test_membership_equals_the_reference(native, cloud):
    native.assert_matches_reference(ops.points_in_boxes, cloud(331), torch.stack([random_boxes(9), aligned_boxes(9)]))


def test_rounding_at_the_corners_equals_the_reference(native):
    boxes = random_boxes(40)
    native.assert_matches_reference(ops.points_in_boxes, corners(boxes).flatten(0, 1), boxes)


def test_membership_matches_shapely(backend):
    points, boxes = uniform(500)[0], random_boxes(9)
    inside = backend.run(ops.points_in_boxes, points, boxes)
    assert inside.any()
    for box, found in zip(boxes, inside.T, strict=True):
        over = torch.from_numpy(shapely.contains_xy(footprint(box), points[:, :2].numpy()))
        assert torch.equal(found, over & ((points[:, 2] - box[2]).abs() <= box[5] / 2))


def test_yaw_runs_counter_clockwise(backend):
    points, box = torch.tensor([[1.0, 1, 0], [1, -1, 0]]), torch.tensor([[0, 0, 0, 4, 1, 1, math.pi / 4]])
    assert backend.run(ops.points_in_boxes, points, box).tolist() == [[True], [False]]


def test_faces_belong_to_the_box(backend):
    points, box = torch.tensor([[1.0, 2, 3], [-1, 0, 0], [0, 0, 3.001]]), torch.tensor([[0.0, 0, 0, 2, 4, 6, 0]])
    assert backend.run(ops.points_in_boxes, points, box).tolist() == [[True], [True], [False]]


def test_a_box_with_a_nan_holds_nothing(backend):
    boxes = torch.tensor([0.0, 0, 0, 9, 9, 9, 0]).repeat(7, 1).fill_diagonal_(math.nan)
    assert not backend.run(ops.points_in_boxes, uniform(20)[0], boxes).any()


def test_padding_does_not_hold_the_origin(backend):
    assert not backend.run(ops.points_in_boxes, torch.zeros(1, 3), torch.zeros(1, 7)).any()


@pytest.mark.parametrize(("scenes", "points", "boxes"), [(0, 3, 2), (2, 0, 2), (2, 3, 0)])
def test_empty_inputs_give_an_empty_table(backend, scenes, points, boxes):
    inside = backend.run(ops.points_in_boxes, torch.rand(scenes, points, 3), random_boxes(scenes, boxes))
    assert (inside.shape, inside.dtype) == ((scenes, points, boxes), torch.bool)
