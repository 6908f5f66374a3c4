import math

import pytest
import torch

from davnet.structures import boxes
from tests.ops.inputs import footprint, random_boxes


def test_rotation_is_counter_clockwise_about_z():
    turned = boxes.rotate(torch.tensor([1.0, 2, 3]), torch.tensor([0, math.pi / 2, math.pi]))
    torch.testing.assert_close(turned, torch.tensor([[1.0, 2, 3], [-2, 1, 3], [-1, -2, 3]]))


@pytest.mark.parametrize("period", [math.tau, math.pi])
def test_wrapped_angles_are_equivalent_and_within_half_a_period(period):
    angles = torch.randn(500, dtype=torch.float64) * 20
    wrapped = boxes.wrap_angle(angles, period)
    turns = (angles - wrapped) / period
    assert wrapped.abs().max() <= period / 2
    torch.testing.assert_close(turns, turns.round())


def test_half_a_turn_wraps_to_the_lower_end():
    assert boxes.wrap_angle(torch.tensor([math.pi, -math.pi], dtype=torch.float64)).tolist() == [-math.pi] * 2


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_any_leading_dimensions_are_kept(shape):
    some = random_boxes(*shape)
    assert torch.equal(boxes.join(*boxes.split(some)), some)
    assert boxes.enlarge(some, 0.1).shape == boxes.axis_aligned_hull(some).shape == some.shape
    assert boxes.corners(some).shape == (*shape, 8, 3)


def test_enlarging_moves_every_face_by_the_margin():
    assert boxes.enlarge(torch.tensor([1.0, 2, 3, 4, 5, 6, 0.5]), 0.25).tolist() == [1, 2, 3, 4.5, 5.5, 6.5, 0.5]


def test_corners_start_at_the_bottom_front_left_and_run_counter_clockwise():
    facing_y = torch.tensor([10, 20, 1, 4, 2, 2, math.pi / 2])
    expected = torch.tensor([(x, y, z) for z in (0.0, 2.0) for x, y in ((9, 22), (9, 18), (11, 18), (11, 22))])
    torch.testing.assert_close(boxes.corners(facing_y), expected)


def test_the_hull_has_the_bounds_that_shapely_gives():
    some = random_boxes(20).double()
    for box, hull in zip(some, boxes.axis_aligned_hull(some), strict=True):
        assert footprint(hull).bounds == pytest.approx(footprint(box).bounds)
        assert hull[[2, 5, 6]].tolist() == [box[2], box[5], 0]
