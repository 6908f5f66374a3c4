import math

import numpy as np
import pytest
import torch

from davnet import ops
from davnet.data import Augmentation
from davnet.structures import Targets
from davnet.structures.boxes import rotate

SCENES = 16
BOXES = torch.tensor([[1, 0.5, 0.2, 3, 0.8, 1, 0.6], [-1, -1, 0, 1, 2, 1.5, -2.5]]).expand(SCENES, -1, -1)
LINEAR = {"flip_x": True, "flip_y": True, "rotation": math.pi, "quarter_turns": True, "scale": (0.5, 2)}
EVERYTHING = LINEAR | {"translation": 0.5}


def drawn(**fields):
    return Augmentation(**fields).draw(SCENES, np.random.default_rng(0))


@pytest.mark.parametrize("fields", [*({name: value} for name, value in EVERYTHING.items()), EVERYTHING], ids=str)
def test_every_box_keeps_exactly_its_points(fields):
    points, transform = 4 * torch.rand(SCENES, 500, 3) - 2, drawn(**fields)
    before = ops.points_in_boxes(points, BOXES)
    assert before.any(dim=1).all()
    assert not torch.allclose(transform.points(points), points)
    assert torch.equal(ops.points_in_boxes(transform.points(points), transform.boxes(BOXES)), before)


def test_every_box_keeps_its_front():
    def fronts(boxes):
        return boxes[..., :3] + rotate(boxes[..., 3:6] * torch.tensor([0.5, 0, 0]), boxes[..., 6])

    transform = drawn(**EVERYTHING)
    torch.testing.assert_close(fronts(transform.boxes(BOXES)), transform.points(fronts(BOXES)))


def test_the_defaults_change_nothing():
    points = torch.rand(SCENES, 5, 4)
    assert torch.equal(drawn().points(points, 4), points)
    assert torch.equal(drawn().boxes(BOXES), BOXES)


def test_height_is_scaled_and_colour_is_not():
    moved = drawn(scale=(2, 2), rotation=1).points(torch.ones(SCENES, 1, 7), length_columns=4)
    assert moved[0, 0, 2:].tolist() == [2, 2, 1, 1, 1]


def test_boxes_without_yaw_stay_axis_aligned_around_their_points_and_padding_stays_zero():
    boxes = torch.tensor([[1, 0.5, 0.2, 3, 0.8, 1, 0], [0] * 7]).expand(SCENES, -1, -1)
    points, transform = 4 * torch.rand(SCENES, 500, 3) - 2, drawn(**EVERYTHING)
    moved = transform.targets(Targets(boxes, torch.tensor([0, -1]).expand(SCENES, -1)), oriented=False).boxes
    assert not moved[..., 6].any()
    assert not moved[:, 1].any()
    assert ops.points_in_boxes(transform.points(points), moved)[ops.points_in_boxes(points, boxes)].all()


def test_a_reversed_scale_range_is_refused():
    with pytest.raises(ValueError, match="smallest, largest"):
        Augmentation(scale=(1.2, 0.8))


def test_translation_shifts_each_axis_normally_and_changes_nothing_else():
    plain, shifted = (Augmentation(**LINEAR, translation=by).draw(900, np.random.default_rng(0)) for by in (0, 0.1))
    points = torch.rand(900, 2, 7)
    moves = shifted.points(points, 4, [4]) - plain.points(points, 4, [4])
    assert moves[:, 0, :3].std(dim=0).tolist() == pytest.approx([0.1] * 3, rel=0.1)
    torch.testing.assert_close(moves[:, 0], moves[:, 1])
    assert not moves[..., 3:].any()
