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
    ordered = FarthestPointSampler().keep(PointSet.from_input(xyz), 100)
    assert ordered.farthest is not None
    assert torch.equal(FarthestPointSampler()(ordered, 40).indices, ops.farthest_point_sample(ordered.xyz, 40))


@pytest.mark.parametrize("known", [None, torch.arange(5)[None]])
def test_asking_for_more_points_than_there_are_fails(known):
    points = PointSet.from_input(torch.rand(1, 5, 3), known)
    with pytest.raises(ValueError, match="number of points"):
        FarthestPointSampler()(points, 6)
