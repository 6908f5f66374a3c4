import itertools
import math
from dataclasses import replace

import torch
from torch import nn
from torch.testing import assert_close

from davnet.heads.dar import ScaleAdaptiveEncoder
from davnet.structures.boxes import join, rotate, split
from tests.heads.handmade import random_boxes, random_points


def encoder():
    return ScaleAdaptiveEncoder(seed_channels=8, node_channels=5, widths=[6])


def test_each_node_of_a_grid_filling_the_box_interpolates_its_three_nearest_seeds():
    module, seeds = encoder(), random_points(scenes=1)
    module.node_mlp = module.mlp = nn.Identity()
    described = module(seeds, torch.tensor([[[0.5, 0.4, 0.3, 0.9, 0.6, 0.3, math.pi / 2]]])).view(64, 5 + 6)

    in_box = torch.tensor(list(itertools.product([-1, -1 / 3, 1 / 3, 1], repeat=3))) * torch.tensor([0.45, 0.3, 0.15])
    nodes = torch.stack([0.5 - in_box[:, 1], 0.4 + in_box[:, 0], 0.3 + in_box[:, 2]], dim=1)
    distances, nearest = (nodes[:, None] - seeds.xyz[0]).norm(dim=-1).topk(3, largest=False)
    weights = (1 / distances) / (1 / distances).sum(dim=1, keepdim=True)
    assert_close(described[:, :5], module.narrow((seeds.features[0, nearest] * weights[..., None]).sum(dim=1)))
    assert_close(described[:, 5:8], in_box)


def test_turning_and_moving_the_scene_changes_nothing():
    module, seeds, boxes = encoder().eval(), random_points(), random_boxes(2, 5)
    turn, shift = torch.tensor(0.7), torch.tensor([1.0, -2.0, 0.5])
    centres, sizes, yaw = split(boxes)
    moved_seeds = replace(seeds, xyz=rotate(seeds.xyz, turn) + shift)
    assert_close(module(moved_seeds, join(rotate(centres, turn) + shift, sizes, yaw + turn)), module(seeds, boxes))


def test_seed_features_get_a_gradient_and_boxes_do_not():
    seeds = replace(random_points(), features=torch.randn(2, 64, 8, requires_grad=True))
    boxes = random_boxes(2, 5).requires_grad_()
    encoder()(seeds, boxes).square().sum().backward()
    assert seeds.features.grad.any()
    assert boxes.grad is None


def test_a_node_learns_the_way_to_the_nearest_input_point_in_the_boxs_frame():
    module = ScaleAdaptiveEncoder(seed_channels=8, node_channels=5, widths=[6], grid=2, surface=True)
    module.node_mlp = module.mlp = nn.Identity()
    points = replace(random_points(scenes=1), xyz=torch.tensor([[[1.0, -1.5, -1], [50, 50, 50]]]))
    described = module(random_points(scenes=1), torch.tensor([[[0, 0, 0, 4, 2, 2, math.pi / 2]]]), points)
    # The first node is at (1, -2, -1). The point is half a metre along the box from it, and a cell is two long.
    assert_close(described.view(8, -1)[0, -3:], torch.tensor([math.tanh(0.25), 0, 0]))
