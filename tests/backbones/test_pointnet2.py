from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from davnet.backbones import PointNet2, PointNet2Config
from davnet.layers import BallPooling, FeaturePropagation, SetAbstraction
from davnet.samplers import FarthestPointSampler
from tests.heads.handmade import random_points
from tests.tiny import TASK, stage


@pytest.fixture
def backbone():
    stages = [
        SetAbstraction(FarthestPointSampler(), 32, BallPooling(8, 0.3, 8, [16])),
        SetAbstraction(FarthestPointSampler(), 8, BallPooling(16, 0.6, 8, [12])),
    ]
    return PointNet2(stages, [FeaturePropagation(12, 16, [10])])


def test_seed_features_do_not_depend_on_where_the_scene_is(backbone):
    points = random_points()
    shift = torch.tensor([1.0, -2.0, 0.5])
    here, there = backbone(points), backbone(replace(points, xyz=points.xyz + shift))
    assert_close(there.xyz, here.xyz + shift)
    assert_close(there.features, here.features, rtol=0, atol=1e-4)


def test_seeds_draw_on_the_coarsest_stage(backbone):
    backbone(random_points()).features.square().sum().backward()
    assert all(parameter.grad.any() for parameter in backbone.stages[-1].parameters())


@pytest.mark.parametrize(("steps_up", "count", "channels"), [(0, 8, 16), (1, 32, 10), (2, 64, 6)])
def test_each_step_up_gives_seeds_one_level_finer(steps_up, count, channels):
    config = PointNet2Config(stages=(stage(32, 0.3), stage(8, 0.6)), propagations=((10,), (6,))[:steps_up])
    backbone, points = config.build(8, TASK), random_points()
    seeds = backbone(points)
    assert seeds.features.shape == (2, count, channels)
    assert (config.seed_count(64), backbone.out_channels) == (count, channels)
    assert torch.equal(seeds.xyz, points.xyz[torch.arange(2)[:, None], seeds.source])


def test_the_default_has_the_size_of_votenets_backbone():
    config = PointNet2Config()
    assert sum(parameter.numel() for parameter in config.build(1, TASK).parameters()) == 641_920
    assert config.seed_count(20_000) == 1024
