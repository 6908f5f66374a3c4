import math

import pytest
import torch

from davnet import ops
from tests.ops.inputs import CLOUDS, lattice, not_finite, uniform


def on_x_axis(*positions):
    return torch.tensor([[(x, 0.0, 0.0) for x in positions]])


@pytest.mark.parametrize("cloud", CLOUDS)
def test_picks_equal_the_reference(native, cloud):
    native.assert_matches_reference(ops.farthest_point_sample, cloud(1201), 50)


@pytest.mark.parametrize("cloud", CLOUDS)
def test_picks_from_a_large_scene_equal_the_reference(native_once, cloud):
    native_once.assert_matches_reference(ops.farthest_point_sample, cloud(8501), 30)


def test_ties_in_a_large_scene_do_not_depend_on_the_order_of_threads(native):
    native.assert_matches_reference(ops.farthest_point_sample, lattice(8501), 30)


def test_picks_from_a_scene_of_several_points_a_thread_equal_the_reference(native):
    native.assert_matches_reference(ops.farthest_point_sample, uniform(70_001)[:1], 60)
    native.assert_matches_reference(ops.farthest_point_sample, torch.rand(1, 2100, 5), 20)


@pytest.mark.parametrize("count", [1, 2, 7, 9, 33, 257])
def test_picking_every_point_equals_the_reference(native, count):
    native.assert_matches_reference(ops.farthest_point_sample, uniform(count), count)


@pytest.mark.parametrize("channels", [3, 4, 19])
def test_each_pick_is_the_farthest_from_those_before_it(backend, channels):
    points = torch.rand(1, 300, channels, dtype=torch.float64)
    picks = backend.run(ops.farthest_point_sample, points, 30)[0]
    nearest_so_far = torch.cdist(points[0, picks], points[0]).cummin(dim=0).values
    assert picks.tolist() == [0, *nearest_so_far.argmax(dim=1)[:-1].tolist()]


@pytest.mark.parametrize("channels", [4, 35])
def test_exact_ties_among_features_equal_the_reference(native, channels):
    points = torch.randint(3, (2, 131, channels)).float()
    points[0, 0, -1], points[1, 5, 3] = math.nan, math.inf
    native.assert_matches_reference(ops.farthest_point_sample, points, 40)


def test_ties_go_to_the_lowest_index(backend):
    assert backend.run(ops.farthest_point_sample, on_x_axis(0, 1, -2, 2, -1), 5).tolist() == [[0, 2, 3, 1, 4]]


def test_picks_repeat_once_every_distinct_point_is_taken(backend):
    assert backend.run(ops.farthest_point_sample, on_x_axis(0, 0, 1, 1), 4).tolist() == [[0, 2, 0, 0]]


def test_points_that_are_not_finite_are_passed_over(backend):
    points = not_finite(100)
    picks = backend.run(ops.farthest_point_sample, points, 100)
    for scene, picked in zip(points, picks, strict=True):
        assert {0, *picked.tolist()} == {0, *scene.isfinite().all(dim=1).nonzero()[:, 0].tolist()}


def test_sampling_a_sample_gives_its_prefix(backend):
    points = uniform(500)
    sample = points.take_along_dim(backend.run(ops.farthest_point_sample, points, 64)[..., None], dim=1)
    assert backend.run(ops.farthest_point_sample, sample, 32).tolist() == [list(range(32))] * 2


@pytest.mark.parametrize(("scenes", "count", "k"), [(0, 5, 2), (2, 5, 0), (2, 0, 0)])
def test_empty_inputs_give_empty_picks(backend, scenes, count, k):
    assert backend.run(ops.farthest_point_sample, torch.rand(scenes, count, 3), k).shape == (scenes, k)
