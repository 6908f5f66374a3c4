from dataclasses import replace

import torch

from davnet import ops
from davnet.layers import BallPooling, SetAbstraction
from davnet.samplers import FarthestPointSampler, Sampler, Selection
from tests.heads.handmade import random_points


class LastPoints(Sampler):
    def forward(self, points, count):
        scenes, available = points.source.shape
        return Selection(torch.arange(available - count, available).expand(scenes, count))


def stage(sampler, count):
    return SetAbstraction(sampler, count, BallPooling(8, radius=0.4, neighbours=4, widths=[8]))


def test_kept_points_remember_their_place_in_the_input_through_any_sampler():
    points = random_points()
    kept = stage(LastPoints(), 5)(stage(FarthestPointSampler(), 20)(points))
    assert torch.equal(kept.source, ops.farthest_point_sample(points.xyz, 20)[:, 15:])
    assert torch.equal(kept.xyz, points.xyz[torch.arange(2)[:, None], kept.source])


def test_only_farthest_point_sampling_marks_its_points_as_ordered():
    ordered = stage(FarthestPointSampler(), 20)(random_points())
    assert ordered.farthest
    assert not stage(LastPoints(), 5)(ordered).farthest


def test_points_chosen_by_other_positions_keep_their_own_and_are_not_ordered():
    points = random_points()
    elsewhere = replace(points, xyz=torch.rand(2, 64, 3))
    kept = stage(FarthestPointSampler(), 10)(points, choose_from=elsewhere)
    chosen = ops.farthest_point_sample(elsewhere.xyz, 10)
    assert torch.equal(kept.xyz, points.xyz[torch.arange(2)[:, None], chosen])
    assert not kept.farthest
