import math

import pytest
import torch

from davnet import ops
from davnet.ops.cuda.points import MOST_NEIGHBOURS
from tests.ops.inputs import CLOUDS, lattice, uniform

ORIGIN = torch.zeros(1, 1, 3)


def scipy_tree(points):
    from scipy.spatial import KDTree  # Here, since the GPU check runs the other tests without SciPy.

    return KDTree(points)


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("radius", [0.3, 0.5])
def test_balls_equal_the_reference(native, cloud, radius):
    native.assert_matches_reference(ops.ball_query, cloud(1001), cloud(37), radius, 19)


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("k", [1, 3, 7, 17, MOST_NEIGHBOURS])
def test_nearest_neighbours_equal_the_reference(native, cloud, k):
    native.assert_matches_reference(ops.knn, cloud(601), cloud(37), k)


@pytest.mark.parametrize("count", [1, 7, 33, 129])
def test_asking_for_every_point_equals_the_reference(native, count):
    native.assert_matches_reference(ops.knn, lattice(count), lattice(5), min(count, MOST_NEIGHBOURS))
    for radius in (0.0, 1.0, 1e30, math.inf):
        native.assert_matches_reference(ops.ball_query, lattice(count), lattice(5), radius, count + 2)


@pytest.mark.parametrize("cloud", CLOUDS)
def test_many_nearest_neighbours_equal_the_reference(native_cpu, cloud):
    native_cpu.assert_matches_reference(ops.knn, cloud(601), cloud(37), 41)
    native_cpu.assert_matches_reference(ops.knn, cloud(129), cloud(5), 129)


def test_balls_hold_the_first_points_that_scipy_finds(backend):
    points, centres = uniform(1000), uniform(40) * 1.3
    found = backend.run(ops.ball_query, points, centres, 0.3, 12)
    for scene in range(2):
        balls = scipy_tree(points[scene]).query_ball_point(centres[scene], 0.3, return_sorted=True)
        assert min(map(len, balls)) == 0 < 12 < max(map(len, balls))
        assert found[scene].tolist() == [(ball + [-1] * 12)[:12] for ball in balls]


@pytest.mark.parametrize("k", [5, MOST_NEIGHBOURS + 1])  # A GPU leaves the second to the reference.
def test_nearest_neighbours_are_those_that_scipy_finds(backend, k):
    points, queries = uniform(1000), uniform(40) * 1.3
    distances, indices = backend.run(ops.knn, points, queries, k)
    for scene in range(2):
        expected_distances, expected_indices = scipy_tree(points[scene]).query(queries[scene], k)
        assert indices[scene].tolist() == expected_indices.tolist()
        assert distances[scene].numpy() == pytest.approx(expected_distances, abs=1e-6)


def test_a_point_on_the_sphere_is_outside_the_ball(backend):
    points = torch.tensor([[[0.5, 0, 0], [0.49, 0, 0], [0, 0, 0]]])
    assert backend.run(ops.ball_query, points, ORIGIN, 0.5, 3).tolist() == [[[1, 2, -1]]]


def test_equally_near_points_keep_their_order_and_those_not_finite_come_last(backend):
    points = torch.tensor([[[math.nan, 0, 0], [0, 2, 0], [1, 0, 0], [0, math.inf, 0], [0, 0, -1]]])
    distances, indices = backend.run(ops.knn, points, ORIGIN, 5)
    assert indices.tolist() == [[[2, 4, 1, 0, 3]]]
    assert distances.tolist() == [[[1, 1, 2, math.inf, math.inf]]]


@pytest.mark.parametrize(("scenes", "count", "centres"), [(0, 5, 2), (2, 0, 3), (2, 5, 0)])
def test_empty_inputs_give_empty_balls(backend, scenes, count, centres):
    found = backend.run(ops.ball_query, torch.rand(scenes, count, 3), torch.rand(scenes, centres, 3), 1.0, 4)
    assert torch.equal(found, torch.full((scenes, centres, 4), -1))


@pytest.mark.parametrize(("scenes", "queries"), [(0, 2), (2, 0)])
def test_no_queries_give_no_neighbours(backend, scenes, queries):
    distances, indices = backend.run(ops.knn, torch.rand(scenes, 5, 3), torch.rand(scenes, queries, 3), 3)
    assert distances.shape == indices.shape == (scenes, queries, 3)


def test_distances_pass_gradcheck(backend):
    backend.gradcheck(lambda points, queries: ops.knn(points, queries, 3)[0], uniform(8), uniform(4))


def test_a_query_on_a_point_has_a_finite_gradient(backend):
    points = backend.put(uniform(8)).requires_grad_()
    ops.knn(points, points, 3)[0].sum().backward()
    assert points.grad.isfinite().all()


def test_a_point_that_is_not_finite_spoils_no_gradient(backend):
    points = backend.put(torch.tensor([[[math.nan, 0, 0], [2, 0, 0], [0, math.inf, 0]]])).requires_grad_()
    query = backend.put(ORIGIN.clone()).requires_grad_()
    ops.knn(points, query, 3)[0][..., 0].sum().backward()
    assert query.grad.tolist() == [[[-1, 0, 0]]]
    assert points.grad.tolist() == [[[0, 0, 0], [1, 0, 0], [0, 0, 0]]]
