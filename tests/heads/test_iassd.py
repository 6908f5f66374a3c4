import math
from dataclasses import replace

import pytest
import torch

from davnet import losses, ops
from davnet.heads import IASSDHeadConfig
from davnet.layers import PoolingConfig
from davnet.structures import Votes
from tests.heads.handmade import all_positive, random_boxes, random_points, targets_of
from tests.tiny import TASK

CONFIG = IASSDHeadConfig(pooling=PoolingConfig(radius=0.5, neighbours=4, widths=(16,)), widths=(16,))


def head_and_output(task=TASK, move=0.0):
    seeds, head = random_points(count=6), CONFIG.build(8, task)
    return head, head(Votes(seeds, seeds.xyz + move, seeds.features))


def test_the_box_code_is_the_published_one():
    head, output = head_and_output()
    output = replace(
        output,
        class_logits=torch.tensor([-1.0, 0.0]).expand(2, 6, 2),
        offsets=torch.tensor([1, 0, 1, math.log(2), 0, 0]).expand(2, 6, 6),
        heading_logits=torch.eye(12)[7].expand(2, 6, 12),
        heading_residuals=torch.full((2, 6, 12, 1), 0.5),
    )
    found = head.decode(output)
    x, y, z = output.centres.xyz[0, 0].tolist()
    expected = [x + math.hypot(1.2, 0.8), y, z + 0.7, 2.4, 0.8, 0.7, -math.pi + 7.75 * math.pi / 6]
    assert found.boxes[0, 0].tolist() == pytest.approx(expected, abs=1e-5)
    torch.testing.assert_close(found.confidence[..., None] * found.class_probabilities, output.class_logits.sigmoid())


def test_minimising_the_loss_gives_the_labelled_boxes():
    head, output = head_and_output()
    wanted = random_boxes(2, 6)
    fields = ("offsets", "heading_logits", "heading_residuals")
    free = {name: torch.zeros_like(getattr(output, name), requires_grad=True) for name in fields}
    output = replace(output, class_logits=torch.tensor([1.0, 0.0]).expand(2, 6, 2), **free)
    optimiser = torch.optim.Adam(free.values(), 0.03)
    for _ in range(250):
        optimiser.zero_grad()
        sum(head.loss(output, all_positive(wanted), targets_of([], [])).values()).backward()
        optimiser.step()
    assert ops.paired_box_iou_3d(head.decode(output).boxes, wanted).min() > 0.85


def test_votes_are_clamped():
    _, output = head_and_output(move=50.0)
    assert output.centres.xyz.amax(dim=(0, 1)).floor().tolist() == [3, 3, 2]


def test_without_headings_there_is_no_yaw_and_no_heading_loss():
    head, output = head_and_output(TASK.replace(oriented=False))
    assert not head.decode(output).boxes[..., 6].any()
    assert set(head.loss(output, all_positive(random_boxes(2, 6)), targets_of([], []))) == {
        "classification",
        "box",
        "corner",
    }


def test_the_corner_loss_forgives_a_half_turn_but_not_a_shift():
    boxes, everywhere = random_boxes(1, 5), torch.ones(1, 5, dtype=torch.bool)
    assert losses.corner_loss(boxes + torch.eye(7)[6] * math.pi, boxes, everywhere) < 1e-9
    assert losses.corner_loss(boxes + torch.eye(7)[2] * 3, boxes, everywhere) == pytest.approx(2.5)
