from dataclasses import replace

import pytest
import torch

from davnet import ops
from davnet.samplers import FarthestPointSampler
from davnet.structures import PointSet


def test_each_pick_is_the_point_farthest_in_space_from_earlier_picks():
    points = torch.zeros(1, 5, 4)
    points[0, :, 0] = torch.tensor([0.0, 1.0, 10.0, 4.0, 8.0])
    points[0, 1, 3] = 1000  # A feature, which must not count.
    kept = FarthestPointSampler()(PointSet.from_input(points), 4)
    assert kept.indices.tolist() == [[0, 2, 3, 4]]
    assert kept.farthest_first


@pytest.mark.parametrize("on_a_lattice", [False, True], ids=["distinct distances", "ties"])
def test_the_prefix_of_an_ordered_set_is_what_sampling_it_again_gives(on_a_lattice):
    xyz = torch.randint(8, (2, 400, 3)).float() if on_a_lattice else torch.rand(2, 400, 3)
    ordered = PointSet.from_input(ops.group(xyz, ops.farthest_point_sample(xyz, 100)))
    sampler = FarthestPointSampler()
    assert torch.equal(sampler(replace(ordered, farthest_first=True), 40).indices, sampler(ordered, 40).indices)


@pytest.mark.parametrize("farthest_first", [False, True])
def test_asking_for_more_points_than_there_are_fails(farthest_first):
    points = replace(PointSet.from_input(torch.rand(1, 5, 3)), farthest_first=farthest_first)
    with pytest.raises(ValueError, match="number of points"):
        FarthestPointSampler()(points, 6)
